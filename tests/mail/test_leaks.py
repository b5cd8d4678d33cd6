import base64
import binascii
import gzip
import io
import random
import zipfile
from email import policy
from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.mail import leaks

# Put together here, so that no scanner takes this file for a leak.
BODY = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
TOKEN = "ghp_" + BODY


def message(body="Hello", subject="Notes", attach=None, **options):
    mail = EmailMessage(policy.SMTP)
    mail["Subject"] = subject
    mail.set_content(body, **options)
    if isinstance(attach, bytes):
        mail.add_attachment(attach, "application", "octet-stream", filename="data.bin")
    elif attach is not None:
        mail.add_attachment(attach)
    return mail


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("file", data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("-----BEGIN OPENSSH PRIVATE" + " KEY-----", "a private key"),
        ("-----BEGIN PGP PRIVATE" + " KEY BLOCK-----", "a private key"),
        ("AKIA" + "IOSFODNN7EXAMPLE", "an AWS access key"),
        ('{"log": "id:\\nAKIA' + 'IOSFODNN7EXAMPLE"}', "an AWS access key"),
        ("clé : " + TOKEN, "a GitHub token"),
        ("sk-ant-api03-" + BODY, "an Anthropic key"),
        ("sk-proj-" + BODY, "an OpenAI key"),
        ("AIza" + BODY, "a Google API key"),
        ("xoxb-" + "1234567890-" + BODY, "a Slack token"),
        ("sk_live_" + BODY, "a Stripe key"),
        ("am_" + BODY, "a credential of this gateway"),
        ("eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0." + BODY, "a JSON web token"),
        ("Authorization: Bearer " + BODY, "a bearer token"),
        ("postgres://app:" + "hunter2@db/app", "a password in a URL"),
        ("DB_PASSWORD=" + "tr0ub4dor&3", "a password or token"),
        ("The password is " + "tr0ub4dor3.", "a password or token"),
        (f'"aws_secret_access_key": "{BODY}"', "a password or token"),
    ],
)
def test_kinds(text, kind):
    assert leaks.find(message(text).as_bytes()) == [f"{kind} in the body"]


@pytest.mark.parametrize(
    "text",
    [
        "Reset your password at https://example.org/reset. The token is valid for 24 hours.",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, id 550e8400-e29b-41d4-a716-446655440000",
        "password = os.environ['DB_PASSWORD']; token = base64encode(data); secret = oauth2.secret",
        "api_key: ${API_KEY_2}\npassword: <your-password>\nmax_tokens=100000000",
        "task-" + BODY + " and team_" + BODY,
        "postgres://user:password@host/db http://localhost:8080/a@b",
        "-----BEGIN PUBLIC KEY-----\n-----BEGIN CERTIFICATE-----",
    ],
)
def test_ordinary_talk_is_let_through(text):
    assert leaks.find(message(text).as_bytes()) == []


def test_a_picture_is_let_through():
    assert leaks.find(message(attach=random.Random(1).randbytes(2 << 20)).as_bytes()) == []


@pytest.mark.parametrize(
    ("mail", "place"),
    [
        (message(subject=f"é {TOKEN} é" * 2), "the subject"),
        (message(TOKEN, cte="base64"), "the body"),
        (message("é" * 11 + " " + TOKEN, cte="quoted-printable"), "the body"),
        (message(TOKEN, charset="utf-16", cte="base64"), "the body"),
        (message(TOKEN, charset="cp500", cte="base64"), "the body"),
        (message(f"<p>ghp&#95;<b>{BODY[:9]}</b>{BODY[9:]}</p>", subtype="html"), "the body"),
        (message(f"<!-- {TOKEN} -->", subtype="html"), "the body"),
        (message(f"ghp_ \n{BODY}", params={"format": "flowed", "delsp": "yes"}), "the body"),
        (message(attach=b"\xff\x00" + TOKEN.encode()), "attachment 1"),
        (message(attach=TOKEN.encode("utf-16")), "attachment 1"),
        (message(attach=zipped(gzip.compress(TOKEN.encode()))), "attachment 1"),
        (message(attach=zipped(f"<?xml ?><w:p><w:t>ghp_</w:t><w:t>{BODY}</w:t></w:p>")), "attachment 1"),
        (message(attach=message(attach=TOKEN.encode())), "attachment 1"),
    ],
)
def test_however_it_is_encoded(mail, place):
    assert leaks.find(mail.as_bytes()) == [f"a GitHub token in {place}"]


@pytest.mark.parametrize(
    "raw",
    [
        b"X-Note: %s\r\n\r\n" % TOKEN.encode(),
        b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nhi\r\n--b--\r\n" + TOKEN.encode(),
        b"Content-Transfer-Encoding: x-uuencode\r\n\r\nbegin 644 a\r\n" + binascii.b2a_uu(TOKEN.encode()) + b"end\r\n",
        b"Content-Type: message/rfc822\r\nContent-Transfer-Encoding: base64\r\n\r\n"
        + base64.b64encode(message(TOKEN, cte="base64").as_bytes()),
        b"Content-Disposition: attachment; filename*0=ghp_; filename*1=%s\r\n\r\n" % BODY.encode(),
    ],
)
def test_odd_corners(raw):
    (finding,) = leaks.find(raw)
    assert finding.startswith("a GitHub token in ") and BODY not in finding


def test_what_cannot_be_opened_is_a_finding(monkeypatch):
    monkeypatch.setattr(leaks, "_MAX_UNPACKED", 1000)
    nested = b"Content-Type: message/rfc822\r\n\r\n" * 60
    for raw in (message(attach=zipped(bytes(2000))).as_bytes(), message(attach=b"PK\3\4 cut").as_bytes(), nested):
        assert leaks.find(raw) == ["something that cannot be checked in attachment 1"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.binary(), st.binary())
def test_any_bytes_around_it(before, after):
    raw = message(attach=b"x" + before + TOKEN.encode() + after).as_bytes()
    assert "a GitHub token in attachment 1" in leaks.find(raw)
