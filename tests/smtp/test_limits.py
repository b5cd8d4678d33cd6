import smtplib

import pytest

from tests.support.served import eventually

HEAD = b"Subject: x\r\n\r\n"


@pytest.fixture(scope="module")
def small(shared):
    shared.stop()
    (shared.home / "config.toml").write_text(
        "[limits]\nmessage_bytes = 2000\nheader_bytes = 500\nrecipients = 3\nconnections = 4\n"
    )
    return shared.add("bob").start()


def of_size(size):
    return HEAD + b"x" * (size - len(HEAD) - 2) + b"\r\n"


@pytest.mark.parametrize(("size", "reply"), [(2000, "250"), (2001, "552 5.3.4"), (300_000, "552 5.3.4")])
def test_message_size_by_data_and_by_bdat(small, wire, size, reply):
    client = wire(small).begin("bob")
    client.say(b"DATA\r\n")
    assert client.say(of_size(size) + b".\r\n").startswith(reply)
    assert client.begin("bob").say(b"BDAT %d LAST\r\n" % size + of_size(size)).startswith(reply)
    assert client.say(b"MAIL FROM:<a@example.org> SIZE=%d\r\n" % size).startswith(reply)


def test_header_size(small):
    with small.smtp() as client:
        client.sendmail("a@example.org", "bob@localhost", b"Subject: " + b"x" * 487 + b"\r\n\r\n")
        with pytest.raises(smtplib.SMTPDataError, match=r"552.*limits\.header_bytes"):
            client.sendmail("a@example.org", "bob@localhost", b"Subject: " + b"x" * 488 + b"\r\n\r\n")


def test_too_many_recipients_is_temporary_so_the_client_sends_the_rest_apart(small):
    with small.smtp() as client:
        refused = client.sendmail("a@example.org", [f"bob+{n}@localhost" for n in range(4)], HEAD)
    assert {address: code for address, (code, _) in refused.items()} == {"bob+3@localhost": 452}


def test_connections(small, wire):
    clients = [eventually(lambda: (client := wire(small)).greeting.startswith("220") and client) for _ in range(4)]
    assert wire(small).greeting.startswith("421 4.7.0 Too many connections")
    clients[0].close()
    assert eventually(lambda: wire(small).greeting.startswith("220"))
