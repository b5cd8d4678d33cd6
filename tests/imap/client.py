"""A client that shows a conversation as it is on the wire."""

import re
import socket
from itertools import count

from tests.support.served import TIMEOUT

_TOKEN = re.compile(rb'\s*(?:([()])|"((?:[^"\\]|\\.)*)"|~?\{(\d+)\}\r\n|((?:[^\s()\[]|\[[^\]]*\])+))')


class Client:
    """Text is Latin-1, so that any byte can be written. A response comes with its literals, and without its CRLF."""

    def __init__(self, port, tls=None):
        self._tags = count(1)
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT)
        self._file = self.socket.makefile("rb")
        if tls:
            self.secure(tls)
        self.greeting = self.response()
        self.reply = ""

    def secure(self, tls):
        self._file.close()
        self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self._file = self.socket.makefile("rb")

    def close(self):
        self._file.close()
        self.socket.close()

    def send(self, text):
        self.socket.sendall(text if isinstance(text, bytes) else text.encode("latin-1"))

    def response(self):
        """Empty once the server has closed the connection."""
        pieces = [self._file.readline()]
        while literal := re.search(rb"\{(\d+)\}\r\n\Z", pieces[-1]):
            pieces += [self._file.read(int(literal[1])), self._file.readline()]
        return b"".join(pieces).decode("latin-1").removesuffix("\r\n")

    def until(self, tag):
        """The responses before the tagged one, which is left in `reply` without its tag."""
        untagged = []
        while not (line := self.response()).startswith(tag + " "):
            assert line, f"closed after {untagged}"
            untagged.append(line)
        self.reply = line[len(tag) + 1 :]
        return untagged

    def run(self, command):
        tag = f"t{next(self._tags)}"
        self.send(f"{tag} {command}\r\n")
        return self.until(tag)

    def ok(self, command):
        untagged = self.run(command)
        assert self.reply.startswith("OK "), self.reply
        return untagged

    def refusal(self, command):
        """Such as "BAD" or "NO [TRYCREATE]"."""
        self.run(command)
        return re.match(r"\w+( \[[^ \]]+\]?)?", self.reply)[0]

    def append(self, *messages, to="INBOX", flags=""):
        return self.ok(f"APPEND {to}" + "".join(f" {flags}{' ' * bool(flags)}{literal(raw)}" for raw in messages))

    def fetch(self, what):
        """Each message's items, parsed."""
        lists = [
            parse(line)[3]
            for line in self.ok(what if what.startswith("UID") else f"FETCH {what}")
            if " FETCH (" in line
        ]
        return [dict(zip(items[::2], items[1::2], strict=True)) for items in lists]

    def search(self, criteria):
        (line,) = [line for line in self.ok(f"SEARCH {criteria}") if line.startswith("* SEARCH")]
        return [int(number) for number in line.split()[2:]]

    def idle(self):
        self.send("idle IDLE\r\n")
        assert self.response().startswith("+ ")


def literal(data):
    """Text is sent as UTF-8."""
    data = data.encode() if isinstance(data, str) else data
    return f"{{{len(data)}+}}\r\n{data.decode('latin-1')}"


def note(subject="Hello", body="Hi.", header=""):
    return f"From: Ann <ann@example.com>\r\nSubject: {subject}\r\n{header}\r\n{body}\r\n"


def parse(response):
    """Nested lists, in which atoms are str, strings are bytes and NIL is None."""
    data, position, stack = response.encode("latin-1"), 0, [[]]
    while token := _TOKEN.match(data, position):
        bracket, quoted, size, atom = token.groups()
        position = token.end() + int(size or 0)
        if bracket == b"(":
            stack.append([])
        elif bracket:
            inner = stack.pop()
            stack[-1].append(inner)
        elif atom:
            stack[-1].append(None if atom == b"NIL" else atom.decode("latin-1"))
        else:
            stack[-1].append(data[token.end() : position] if size else re.sub(rb"\\(.)", rb"\1", quoted))
    (whole,) = stack
    return whole
