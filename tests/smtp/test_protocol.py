"""The SMTP door on the wire. One server serves all; each test has accounts of its own."""

import base64
import itertools
import random
import re
import smtplib
import socket
from contextlib import suppress

import pytest

from tests.support.served import mail

_numbers = itertools.count()


@pytest.fixture
def account(shared):
    def add():
        shared.add(name := f"user{next(_numbers)}")
        return name

    return add


def test_extensions_are_offered(shared):
    with shared.smtp() as client:
        assert client.esmtp_features == {
            "size": "52428800",
            "auth": " PLAIN LOGIN",
            **dict.fromkeys(["8bitmime", "smtputf8", "starttls", "pipelining", "chunking", "enhancedstatuscodes"], ""),
        }


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN"])
@pytest.mark.parametrize("tls", ["none", "starttls", "implicit"])
def test_only_the_right_password_signs_in(shared, account, stored, mechanism, tls):
    name = account()
    if tls == "implicit":
        client = smtplib.SMTP_SSL("localhost", shared.ports.smtps, context=shared.tls())
    else:
        client = shared.smtp()
    with client:
        if tls == "starttls":
            client.starttls(context=shared.tls())
        client.ehlo()
        assert client.has_extn("starttls") == (tls == "none")
        method = getattr(client, f"auth_{mechanism.lower()}")
        client.user, client.password = name, "wrong"
        with pytest.raises(smtplib.SMTPAuthenticationError) as refusal:
            client.auth(mechanism, method)
        assert refusal.value.smtp_code == 535
        assert client.mail(f"{name}@localhost")[0] == 530
        client.user, client.password = f"{name.upper()}@LocalHost", shared.password(name)
        client.auth(mechanism, method, initial_response_ok=False)
        client.send_message(mail(f"{name}@localhost", f"{name}@localhost"))
    [(_, message, raw)] = stored(shared, name)
    assert (message.trust, message.sender) == ("local", name)
    assert (b"with ESMTPA " if tls == "none" else b"with ESMTPSA ") in raw


def test_one_accounts_credential_does_not_open_another(shared, account):
    with shared.smtp() as client, pytest.raises(smtplib.SMTPAuthenticationError):
        client.login(account(), shared.password(account()))


def test_auth_login_uses_the_wording_that_outlook_needs(shared, wire):
    client = wire(shared)
    client.say(b"EHLO client.test\r\n")
    assert client.say(b"auth login\r\n") == "334 VXNlcm5hbWU6"
    assert client.say(b"*\r\n").startswith("501 5.7.0")


def test_mail_takes_the_auth_parameter(shared, wire):
    client = wire(shared)
    client.say(b"EHLO client.test\r\n")
    assert client.say(b"MAIL FROM:<a@example.com> SIZE=1459 AUTH=<>\r\n") == "250 2.1.0 OK"


def test_starttls_forgets_the_sign_in_and_what_was_sent_behind_it(shared, account, wire):
    name, client = account(), wire(shared)
    client.say(b"EHLO client.test\r\n")
    plain = base64.b64encode(f"\0{name}\0{shared.password(name)}".encode())
    assert client.say(b"AUTH PLAIN %s\r\n" % plain).startswith("235")
    assert client.say(b"STARTTLS\r\nNOOP\r\n").startswith("220")
    with shared.tls().wrap_socket(client.socket, server_hostname="localhost") as secure, secure.makefile("rb") as file:
        secure.sendall(f"HELO client.test\r\nMAIL FROM:<{name}@localhost>\r\nSTARTTLS\r\n".encode())
        assert file.readline() == b"250 localhost\r\n"
        assert file.readline().startswith(b"530 5.7.0")
        assert file.readline().startswith(b"503 5.5.1")


def test_a_failed_handshake_ends_only_that_connection(shared, wire):
    client = wire(shared)
    client.say(b"STARTTLS\r\n")
    client.socket.sendall(b"this is no handshake\r\n")
    with suppress(ConnectionError):
        client.file.read()
    assert wire(shared).greeting.startswith("220 localhost")


def test_the_bytes_are_kept_under_our_trace(shared, account, stored):
    name = account()
    raw = (
        b"subject:  odd \xe9\r\n\tfolded\r\nDATE: whenever\r\nMessage-Id: <a@b>\r\n\r\n"
        + b"x" * 300_000
        + b"\r\n.\r\n..\r\n\x00\xff\rend\r\n"
    )
    with shared.smtp() as client:
        client.sendmail("app@example.org", f"{name}@localhost", raw)
    [(_, message, kept)] = stored(shared, name)
    assert kept.endswith(raw)
    assert re.fullmatch(
        rb"Return-Path: <app@example.org>\r\nReceived: from client.test \(\[127.0.0.1\]\)\r\n"
        rb"\tby localhost \(agent-mail\) with ESMTP id %s;\r\n\t\w{3}, \d\d \w{3} \d{4} [\d:]{8} \+0000\r\n"
        % message.uuid.encode(),
        kept.removesuffix(raw),
    )
    assert (message.trust, message.size) == ("anonymous", len(kept))


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_lf_line_ends_and_a_bom_give_the_same_mail(shared, account, stored, start):
    name = account()
    with shared.smtp() as client:
        client.sendmail("app@example.org", f"{name}@localhost", start + b"Subject: Hi\n\n.one\ntwo")
    [(_, message, raw)] = stored(shared, name)
    assert raw.endswith(b"\r\nSubject: Hi\r\n\r\n.one\r\ntwo\r\n")
    assert message.subject == "Hi"
    assert f"Message-ID: {message.header_id}\r\n".encode() in raw
    assert b"\r\nDate: " in raw


def test_bcc_is_shown_to_no_recipient(shared, account, stored):
    sender, to, cc, hidden = account(), account(), account(), account()
    raw = f"From: {sender}@localhost\r\nTo: {to}@localhost\r\nBCC: Them\r\n <{hidden}@localhost>\r\n"
    with shared.smtp(sender) as client:
        recipients = [f"{name}@localhost" for name in (to, cc, hidden)]
        client.sendmail(f"{sender}@localhost", recipients, f"{raw}Cc: {cc}+x@localhost\r\n\r\nBcc: stays\r\n")
    for name, role in ((to, "to"), (cc, "cc"), (hidden, "bcc")):
        [(entry, _, kept)] = stored(shared, name)
        assert (entry.role, entry.bcc) == (role, "")
        assert f"{hidden}@".encode() not in kept
        assert kept.endswith(b"Bcc: stays\r\n")
    [(entry, _, _)] = stored(shared, sender, "Sent")
    assert entry.bcc == f"{hidden}@localhost"


def test_every_form_of_an_address_reaches_its_account_once(shared, account, stored):
    shared.add("research:lead")
    forms = ["research.lead@localhost", "Research.LEAD+any+thing@LOCALHOST", '"research:lead"@localhost']
    with shared.smtp() as client:
        assert client.sendmail("app@example.org", forms, "Subject: x\r\n\r\n") == {}
    assert len(stored(shared, "research.lead")) == 1


def test_an_unknown_recipient_is_named_and_the_rest_get_theirs(shared, account, stored):
    name = account()
    with shared.smtp() as client:
        refused = client.sendmail("app@example.org", ["nobody@localhost", f"{name}@localhost"], "Subject: x\r\n\r\n")
    [(code, text)] = refused.values()
    assert code == 550
    assert text.startswith(b"5.1.1 No such account: nobody@localhost")
    assert len(stored(shared, name)) == 1


@pytest.mark.parametrize("signed_in", [True, False])
def test_an_outside_recipient_without_a_relay_is_told_how_to_link_one(shared, account, signed_in):
    name = account()
    with shared.smtp(name if signed_in else None) as client:
        client.mail(f"{name}@localhost" if signed_in else "app@example.org")
        code, text = client.rcpt("someone@example.com")
    assert code == 550
    assert b"agent-mail relay add" in text


@pytest.mark.parametrize(
    "header",
    [
        "From: {}@localhost",
        "from :Someone <{}+tag@LOCALHOST>",
        "From: app@example.org, {}@localhost",
        "From: app@example.org\r\nFrom: {}@localhost",
        'From: "{}"@localhost.',
        "From: team: {}@localhost;",
        "From: {}",
        "Sender: {}@localhost",
    ],
)
def test_nobody_sends_as_another_account(shared, account, stored, header):
    victim, sender, to = account(), account(), account()
    for name, envelope, code in ((None, "app@example.org", 530), (sender, f"{sender}@localhost", 550)):
        with shared.smtp(name) as client:
            assert client.mail(f"{victim}@localhost")[0] == code
            with pytest.raises(smtplib.SMTPDataError) as refusal:
                client.sendmail(envelope, f"{to}@localhost", header.format(victim) + "\r\n\r\nHi\r\n")
            assert refusal.value.smtp_code == code
    assert stored(shared, to) == []


def test_the_owner_has_owner_trust_and_no_header_claims_it(shared, account, stored):
    name = account()
    shared.send("owner", f"{name}@localhost")
    shared.send(name, f"{name}@localhost", X_Agent_Mail_Trust="owner")
    assert [message.trust for _, message, _ in stored(shared, name)] == ["owner", "local"]


def test_a_replaced_credential_stops_an_open_connection(shared, account):
    name = account()
    with shared.smtp(name) as client:
        client.send_message(mail(f"{name}@localhost", f"{name}@localhost"))
        shared.ok("account", "password", name)
        assert client.mail(f"{name}@localhost")[0] == 530


def test_smtputf8(shared, account, stored):
    name = account()
    with shared.smtp() as client:
        client.send_message(mail("Zoë <zoë@example.org>", f"{name}@localhost", "Grüße"))
    [(_, message, raw)] = stored(shared, name)
    assert (message.from_name, message.from_address, message.subject) == ("Zoë", "zoë@example.org", "Grüße")
    assert b"with UTF8SMTP " in raw


def test_a_bounce_has_no_sender_and_is_automatic(shared, account, stored):
    name = account()
    with shared.smtp() as client:
        client.sendmail(
            "", f"{name}@localhost", mail("daemon@example.org", name, Date="x", Message_ID="<b@c>").as_string()
        )
    [(_, message, raw)] = stored(shared, name)
    assert raw.startswith(b"Return-Path: <>\r\n")
    assert message.automatic


def test_a_whole_session_in_one_write_and_a_half_close(shared, account, stored, wire):
    name, client = account(), wire(shared)
    one = f"MAIL FROM:<a@example.org>\r\nRCPT TO:<{name}@localhost>\r\nDATA\r\nSubject: x\r\n\r\nHi\r\n.\r\n"
    client.socket.sendall(f"EHLO client.test\r\n{one}{one}".encode())
    client.socket.shutdown(socket.SHUT_WR)
    assert [reply[:3] for reply in iter(client.reply, "")] == ["250", *["250", "250", "354", "250"] * 2]
    assert len(stored(shared, name)) == 2


@pytest.mark.parametrize("fake_end", [b"\n.\n", b"\n.\r\n", b"\r\n.\n", b"\r.\r", b"\r\n.\r", b"\r\n.\x00\r\n"])
def test_only_crlf_dot_crlf_ends_a_message(shared, account, stored, wire, fake_end):
    name = account()
    client = wire(shared).begin(name)
    client.say(b"DATA\r\n")
    smuggled = f"MAIL FROM:<b@example.org>\r\nRCPT TO:<{name}@localhost>\r\nDATA\r\nsecond\r\n".encode()
    assert client.say(b"Subject: x\r\n\r\nfirst" + fake_end + smuggled + b".\r\n").startswith("250")
    assert client.say(b"QUIT\r\n").startswith("221")
    [(_, _, raw)] = stored(shared, name)
    assert raw.endswith(smuggled)


def test_a_message_cut_short_is_not_stored(shared, account, stored, wire):
    name = account()
    client = wire(shared).begin(name)
    client.say(b"DATA\r\n")
    client.socket.sendall(b"Subject: x\r\n\r\nhalf\r\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert client.reply() == ""
    assert stored(shared, name) == []


def test_chunking(shared, account, stored, wire):
    name = account()
    client = wire(shared).begin(name)
    assert client.say(b"BDAT 11\r\nSubject: x\r").startswith("250")
    assert client.say(b"DATA\r\n").startswith("503")
    assert client.say(b"BDAT 11\r\n\n\r\n.\r\n..a\r\n").startswith("250")
    assert client.say(b"bdat 0 last\r\n").startswith("250 2.0.0 Stored")
    [(_, _, raw)] = stored(shared, name)
    assert raw.endswith(b"Subject: x\r\n\r\n.\r\n..a\r\n")


def test_a_refused_chunk_is_not_run_as_commands(shared, wire):
    client = wire(shared)
    assert client.say(b"BDAT 6 LAST\r\nQUIT\r\n").startswith("503")
    assert client.say(b"NOOP\r\n").startswith("250")
    assert client.say(b"BDAT many\r\nNOOP\r\n").startswith("501")
    assert client.reply() == ""


@pytest.mark.parametrize("method", ["GET", "POST", "put"])
def test_an_http_request_ends_the_connection(shared, account, stored, wire, method):
    name, client = account(), wire(shared)
    commands = f"HELO x\r\nMAIL FROM:<a@example.org>\r\nRCPT TO:<{name}@localhost>\r\nDATA\r\nHi\r\n.\r\n"
    assert client.say(f"{method} / HTTP/1.1\r\nHost: localhost\r\n\r\n{commands}".encode()).startswith("421")
    assert client.reply() == ""
    assert stored(shared, name) == []


@pytest.mark.parametrize(
    "line",
    [
        *(b"", b"WHAT", b"\xff\xfe", b"DATA", b"DATA now", b"RCPT TO:<a@localhost>", b"MAIL", b"MAIL FROM:"),
        *(b"MAIL FROM:<a@", b"MAIL FROM:<\xff@b>", b'MAIL FROM:<"', b"MAIL FROM:<a@[", b"MAIL FROM:" + b"(" * 3000),
        *(b"MAIL FROM:<a@b> WHAT=1", b"MAIL FROM:<a@b> SIZE=x", "MAIL FROM:<a@b> SIZE=²".encode()),
        *(b"AUTH", b"AUTH CRAM-MD5", b"AUTH PLAIN !", b"AUTH PLAIN AAAA", b"NOOP " + b"x" * 200_000),
    ],
    ids=lambda line: repr(line[:30]),
)
def test_a_bad_command_gets_an_enhanced_code_and_the_connection_goes_on(shared, wire, line):
    client = wire(shared)
    client.say(b"EHLO client.test\r\n")
    assert re.match(r"5\d\d 5\.\d\.\d+ \w", client.say(line + b"\r\n"))
    assert client.say(b"NOOP\r\n") == "250 2.0.0 OK"


def test_any_bytes_are_stored_and_can_be_fetched(shared, account):
    name, chance = account(), random.Random(5)
    bits = [b"From:", b"To:", b"Subject: =?x?B?", b"?=", b"Content-Type: multipart/mixed; boundary=", b"References: <"]
    bits += [b"\r\n", b"\r\n\r\n", b"\r", b" ", b"--", b'"', b"(", b"<", b">", b"@", b"\xff\xc3", b"=?utf-7?Q?+2AA-?="]
    sent = [
        b"\r\n",
        b" indented\r\n",
        b"no header at all\r\n",
        chance.randbytes(5000).translate(None, b"\n\0") + b"\r\n",
    ]
    sent += [b"".join(chance.choices(bits, k=25)) + b"\r\n" for _ in range(100)]
    with shared.smtp() as client:
        for raw in sent:
            client.sendmail("app@example.org", f"{name}@localhost", raw)
    with shared.imap(name) as imap:
        imap.select()
        assert imap.fetch("1:*", "(ENVELOPE BODYSTRUCTURE)")[0] == "OK"
        fetched = [item[1] for item in imap.fetch("1:*", "(BODY.PEEK[])")[1] if isinstance(item, tuple)]
    assert [raw[-len(given) :] for raw, given in zip(fetched, sent, strict=True)] == sent
