import socket
from contextlib import ExitStack

import pytest

from gateway.store import accounts, entries, mailboxes, messages
from tests.support.served import TIMEOUT


class Wire:
    """SMTP as raw bytes, for what smtplib will not send."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT)
        self.file = self.socket.makefile("rb")
        self.greeting = self.reply()

    def reply(self):
        """The reply's last line, or "" once the server has closed."""
        while (line := self.file.readline())[3:4] == b"-":
            pass
        return line.decode().rstrip()

    def say(self, data):
        self.socket.sendall(data)
        return self.reply()

    def begin(self, to, sender="app@example.org"):
        for line in ("EHLO client.test", f"MAIL FROM:<{sender}>", f"RCPT TO:<{to}@localhost>"):
            assert self.say(line.encode() + b"\r\n").startswith("250")
        return self

    def close(self):
        self.file.close()
        self.socket.close()


@pytest.fixture
def wire():
    with ExitStack() as stack:

        def connect(site):
            stack.callback((connection := Wire(site.ports.smtp)).close)
            return connection

        yield connect


@pytest.fixture
def stored():
    """The (entry, message, bytes) of each message in an account's folder."""

    def read(site, name, folder="INBOX"):
        with site.db() as db:
            mailbox = mailboxes.by_name(db, accounts.by_name(db, name).id, folder)
            found = [
                (e, messages.by_id(db, e.message)) for e in entries.by_uids(db, mailbox.id, range(mailbox.uidnext))
            ]
            return [(entry, message, messages.raw(db, message)) for entry, message in found]

    return read
