import email
from email import policy

import pytest

from gateway.mail import outward, plus


def rewritten(header, known=()):
    raw = header.replace("\n", "\r\n").encode() + b"\r\n\r\nAsk bob@localhost\r\n"
    out = outward.rewrite(raw, "me@gmail.com", "lab.bob", "lab:bob", "<1@x>", lambda id: dict(known).get(id, id))
    head, _, body = out.partition(b"\r\n\r\n")
    assert body == b"Ask bob@localhost\r\n" and b"@localhost" not in head.lower()
    return email.message_from_bytes(out, policy=policy.default)


def test_it_comes_from_the_linked_account_under_the_agents_name():
    mail = rewritten("Return-Path: <lab.bob@localhost>\nFrom: The Boss <lab.bob@localhost>\nReply-To: x@example.net")
    assert mail.items() == [
        ("From", '"lab:bob" <me@gmail.com>'),
        ("Reply-To", '"lab:bob" <me+lab.bob@gmail.com>'),
        ("Message-ID", "<1@x>"),
    ]


@pytest.mark.parametrize(
    "written", ["carol@localhost", '"carol"@LOCALHOST', "carol", "team: carol+x@localhost;", "carol @ localhost"]
)
def test_local_recipients_get_their_plus_address(written):
    mail = rewritten(f"Cc: Zoë <z@example.org>, {written}")
    assert [(one.display_name, one.addr_spec) for one in mail["Cc"].addresses] == [
        ("Zoë", "z@example.org"),
        ("", "me+carol@gmail.com"),
    ]


def test_no_other_field_names_localhost_either():
    mail = rewritten(
        "Subject: =?utf-8?b?w6kgY2Fyb2xAbG9jYWxob3N0?=\nDisposition-Notification-To: <bob@localhost>\n"
        "References: <a@localhost>\n <b@localhost> <c@example.org>\nX-Agent-Mail-Refs: /home/me\nBcc: x@example.net",
        {"<b@localhost>": "<b@outlook.com>"},
    )
    assert mail["Subject"] == "é me+carol@gmail.com"
    assert mail["Disposition-Notification-To"] == "<me+bob@gmail.com>"
    assert mail["References"].split() == ["<a@invalid>", "<b@outlook.com>", "<c@example.org>"]
    assert "Bcc" not in mail and "X-Agent-Mail-Refs" not in mail


def test_a_lone_cr_starts_no_field():
    assert rewritten("Subject: a\rFrom: boss@example.org").get_all("From") == ['"lab:bob" <me@gmail.com>']


@pytest.mark.parametrize(
    ("linked", "address", "tag"),
    [
        ("first.last@gmail.com", "FirstLast+Lab.Bob@googlemail.com", "lab.bob"),
        ("first.last@example.org", "firstlast+bob@example.org", None),
        ("me@example.org", "me+bob+more@example.org", "bob"),
        ("me@example.org", "me@example.org", ""),
        ("me@example.org", "some+bob@example.org", None),
        ("me@example.org", "me+bob@example.org.example.net", None),
    ],
)
def test_tags(linked, address, tag):
    assert plus.tag(linked, address) == tag
