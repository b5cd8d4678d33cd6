"""What both doubles have: a mailbox, a clock that tests can move, faults on demand, and three servers on one thread."""

import asyncio
import datetime
import email
import ipaddress
import itertools
import re
import ssl
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.doubles.imapd import ImapSession
from tests.doubles.oauthd import OAuth
from tests.doubles.smtpd import SmtpSession


@dataclass
class Stored:
    uid: int
    raw: bytes
    arrived: float
    flags: set = field(default_factory=set)
    # How a FETCH of its body goes wrong: "no", "empty" or "drop".
    poison: str | None = None
    body_fetches: int = 0


@dataclass
class Folder:
    name: str
    flag: str = ""
    uidvalidity: int = 7
    uidnext: int = 1
    messages: list = field(default_factory=list)


@dataclass
class Sent:
    """A message as its recipients get it."""

    sender: str
    recipients: list
    raw: bytes

    def __getitem__(self, name):
        return email.message_from_bytes(self.raw)[name]


def field_of(raw, name):
    return email.message_from_bytes(raw)[name]


def replace_field(raw, name, value):
    head, blank, body = raw.partition(b"\r\n\r\n")
    head = re.sub(rb"(?im)^%s:.*\r\n(?:[ \t].*\r\n)*" % name.encode(), b"", head + b"\r\n")
    return head + (f"{name}: {value}\r\n".encode() if value else b"") + blank[2:] + body


class Provider:
    password = "abcdefghijklmnop"
    uid_step = 3  # UIDs have gaps.
    split_reads = False
    sent_copy = True
    idle = offers_starttls = True
    max_recipients = 100

    def __init__(self, directory, address, folders):
        self.address = address
        self.folders = {role: Folder(*folder) for role, folder in folders.items()}
        self.outgoing = []
        self.commands = []  # (protocol, line)
        self.sessions = set()
        self.oauth = OAuth(self)
        self.ports = {}
        self._faults = []
        self._offset = 0
        self._serial = itertools.count(1)
        self.ca_file, self.tls = _certificate(Path(directory))

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), daemon=True)
        self._thread.start()
        assert started.wait(30)
        return self

    def __exit__(self, *error):
        self.loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(30)

    async def _serve(self, started):
        self.loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        servers = {
            "imaps": (lambda reader, writer: self._session(ImapSession(self, reader, writer, tls=True)), self.tls),
            "imap": (lambda reader, writer: self._session(ImapSession(self, reader, writer, tls=False)), None),
            "smtps": (lambda reader, writer: self._session(SmtpSession(self, reader, writer, tls=True)), self.tls),
            "smtp": (lambda reader, writer: self._session(SmtpSession(self, reader, writer, tls=False)), None),
            "https": (self.oauth.serve, self.tls),
        }
        listening = []
        for scheme, (handler, tls) in servers.items():
            listening.append(await asyncio.start_server(handler, "127.0.0.1", 0, ssl=tls, limit=1 << 27))
            self.ports[scheme] = listening[-1].sockets[0].getsockname()[1]
        started.set()
        await self._stop.wait()
        for server in listening:
            server.close()

    async def _session(self, session):
        self.sessions.add(session)
        try:
            await session.run()
        except (OSError, EOFError, asyncio.CancelledError):
            pass
        finally:
            self.sessions.discard(session)
            session.writer.transport.abort()

    def url(self, scheme):
        return f"{scheme}://127.0.0.1:{self.ports[scheme]}"

    def tagged(self, tag):
        return self.address.replace("@", f"+{tag}@")

    def now(self):
        return time.time() + self._offset

    def advance(self, seconds):
        """Tokens run out, IDLE connections die without a word, and the day's quota comes back."""
        self._offset += seconds
        self.each_imap_session(ImapSession.clock_moved)

    def each_imap_session(self, action):
        """Returns when it has been done."""

        async def do():
            for session in list(self.sessions):
                if isinstance(session, ImapSession):
                    action(session)

        if threading.current_thread() is self._thread:
            self.loop.create_task(do())
        else:
            asyncio.run_coroutine_threadsafe(do(), self.loop).result(30)

    def drop_connections(self):
        self.each_imap_session(lambda session: session.writer.transport.abort())

    def say_bye(self, text):
        self.each_imap_session(lambda session: session.bye(text))

    def fail(self, protocol, pattern, reply, times=1):
        """Answer so to the next commands that match. CONNECT counts as one, and so does END, SMTP's final dot.

        A reply of "drop" hangs up. At END, "keep and drop" takes the message first.
        """
        self._faults.append([protocol, pattern, reply, times])

    def heal(self):
        self._faults.clear()

    def fault_for(self, protocol, line):
        self.commands.append((protocol, line))
        for fault in self._faults:
            if fault[0] == protocol and fault[3] and re.match(fault[1], line, re.IGNORECASE):
                fault[3] -= 1
                return fault[2]
        return None

    def count(self, protocol, pattern):
        return sum(1 for spoken, line in list(self.commands) if spoken == protocol and re.match(pattern, line))

    def signed_in(self, kind):
        return sum(1 for session in list(self.sessions) if isinstance(session, kind) and session.signed_in)

    def file(self, role, raw, arrived=None, poison=None, announce=True):
        """Put these very bytes in a folder."""
        folder = self.folders[role]
        message = Stored(folder.uidnext, raw, arrived or self.now(), poison=poison)
        folder.uidnext += self.uid_step
        folder.messages.append(message)
        if announce:
            self.each_imap_session(ImapSession.folder_grew)
        return message

    def move(self, message, source, target):
        self.folders[source].messages.remove(message)
        return self.file(target, message.raw, message.arrived)

    def renumber(self, role="inbox"):
        old = self.folders[role]
        messages = [replace(message, uid=uid) for uid, message in enumerate(old.messages, 1)]
        # A new folder, so that a session that has the old one open never sees UIDs change.
        self.folders[role] = Folder(old.name, old.flag, old.uidvalidity + 1, len(messages) + 1, messages)
        self.drop_connections()

    def receive(self, raw, to, *, signed_by=None, folder="inbox", **filing):
        """Mail from outside for the envelope recipient `to`. `signed_by` is the domain that it is really from."""
        assert self.owns(to), to
        claimed = re.findall(r"@([\w.-]+)", str(field_of(raw, "From") or ""))
        trace = self.trace(to, signed_by or "spoofer.example.net", claimed[-1].lower() if claimed else "")
        received = f"Received: from out.example.net by mx id {next(self._serial)}\r\n"
        return self.file(folder, (received + trace).encode() + raw, **filing)

    def submit(self, raw, recipients):
        """What the provider does with a message from its signed-in user. Returns it as sent."""
        raw = self.rewritten(raw)
        sent = Sent(self.address, recipients, replace_field(raw, "Bcc", None))
        if self.sent_copy:
            self.file("sent", raw)
        self.outgoing.append(sent)
        if own := [recipient for recipient in recipients if self.owns(recipient)]:
            self.file("inbox", self.self_trace(own[0]).encode() + sent.raw)
        return sent

    def report(self, sent, recipient, *, action="failed", in_reply_to=True, headers_only=False):
        """A delivery report (RFC 3464) about a message that was sent. It goes to the account, with no tag."""
        status = "5.1.1" if action == "failed" else "4.4.1"
        original = sent.raw.partition(b"\r\n\r\n")[0] + b"\r\n" if headers_only else sent.raw
        raw = (
            f"Return-Path: <>\r\n{self.report_fields(sent, recipient, action)}To: {self.address}\r\n"
            f"Message-ID: <report-{next(self._serial)}@mx.example.net>\r\nAuto-Submitted: auto-replied\r\n"
            + (f"In-Reply-To: {sent['Message-ID']}\r\n" if in_reply_to else "")
            + 'Content-Type: multipart/report; boundary="r"; report-type=delivery-status\r\n\r\n'
            '--r\r\nContent-Type: multipart/alternative; boundary="a"\r\n\r\n'
            f"--a\r\nContent-Type: text/plain\r\n\r\nDelivery to {recipient} has {action}.\r\n--a--\r\n"
            "--r\r\nContent-Type: message/delivery-status\r\n\r\nReporting-MTA: dns; mx.example.net\r\n\r\n"
            f"Final-Recipient: rfc822; {recipient}\r\nAction: {action}\r\nStatus: {status}\r\n"
            f"Diagnostic-Code: smtp; {status[0]}50 {status} No luck\r\n\r\n"
            f"--r\r\nContent-Type: {'text/rfc822-headers' if headers_only else 'message/rfc822'}\r\n\r\n"
        )
        return self.file("inbox", raw.encode() + original + b"\r\n--r--\r\n")

    def auto_reply(self, sent, recipient):
        """An out-of-office answer. It goes to the envelope sender, with no tag."""
        raw = (
            f"From: {recipient}\r\nTo: {self.address}\r\nIn-Reply-To: {sent['Message-ID']}\r\n"
            f"Message-ID: <away-{next(self._serial)}@example.org>\r\n{self.auto_reply_fields(sent)}\r\nI am away.\r\n"
        )
        return self.receive(raw.encode(), self.address, signed_by=recipient.rpartition("@")[2])


def _certificate(directory):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "provider double")])
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    directory.mkdir(parents=True, exist_ok=True)
    public, private = directory / "provider.pem", directory / "provider.key"
    pem = serialization.Encoding.PEM
    public.write_bytes(certificate.public_bytes(pem))
    private.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, private)
    return public, context
