"""A client for each door. Each returns once its letter is accepted, or raises Declined or one of CUT_OFF."""

import imaplib
import json
import smtplib
import subprocess
from email import policy
from typing import NamedTuple

import httpx

from tests.relaying.rig import FRIEND
from tests.reliability.whole import READER, SENDER
from tests.support.served import COMMAND, TIMEOUT, mail

CUT_OFF = (OSError, imaplib.IMAP4.abort, httpx.TransportError)


class Declined(Exception):
    """The door said that it took nothing."""

    def __init__(self, words, temporary):
        super().__init__(words)
        self.temporary = temporary


class Letter(NamedTuple):
    door: str
    number: int

    @property
    def subject(self):
        return f"{self.door} {self.number}"

    @property
    def text(self):
        """Every eleventh is large enough to live in a file."""
        line = f"This is {self.subject}, and each of its lines says so.\n"
        return line * ((300_000 if self.number % 11 == 4 else 1500) // len(line))

    @property
    def goes_out(self):
        return self.number % 3 == 0 and self.door not in ("append", "relay")

    @property
    def to(self):
        return [f"{READER}@localhost", *([FRIEND] if self.goes_out else [])]

    def raw(self, sender, to):
        headers = {"Message_ID": f"<{self.door}.{self.number}@example.org>", "References": "<thread@example.org>"}
        return mail(sender, ", ".join(to), self.subject, self.text, **headers).as_bytes(policy=policy.SMTP)


class Doors:
    NAMES = ("smtp", "append", "command", "mcp", "http", "relay")
    # These take an idempotency key, so their clients may try a letter again.
    KEYED = ("command", "http")

    def __init__(self, whole):
        self.whole, self.site = whole, whole.site
        self.on_command = lambda process: None

    def send(self, letter):
        getattr(self, letter.door)(letter)

    def smtp(self, letter):
        sender = f"{SENDER}@localhost"
        try:
            client = self.site.smtp(SENDER)
            try:
                assert not client.sendmail(sender, letter.to, letter.raw(sender, letter.to))
            finally:
                client.close()
        except smtplib.SMTPResponseException as error:
            raise Declined(error, 400 <= error.smtp_code < 500) from None
        except smtplib.SMTPRecipientsRefused as error:
            raise Declined(error, all(code < 500 for code, _ in error.recipients.values())) from None

    def append(self, letter):
        client = self.site.imap(READER)
        with client.sock, client.file:
            status, (words,) = client.append("INBOX", None, None, letter.raw(f"{READER}@localhost", letter.to))
        if status != "OK":
            raise Declined(words, b"[UNAVAILABLE]" in words)

    def command(self, letter):
        attachment = self.whole.folder / "attachment.txt"
        attachment.write_text(letter.text)
        words = ["send", "--from", SENDER.replace(".", ":"), "--subject", letter.subject, "--thread-id", "one"]
        words += [
            "--body",
            "Its lines are attached.",
            "--attach",
            attachment,
            "--idempotency-key",
            f"command-{letter.number}",
        ]
        words += [word for address in letter.to for word in ("--to", address)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        with subprocess.Popen([*COMMAND, *words], env=self.site.env, text=True, **pipes) as process:
            self.on_command(process)
            _, errors = process.communicate(timeout=TIMEOUT)
        if process.returncode < 0:
            raise ConnectionError("killed")
        if process.returncode:
            raise Declined(errors, _names_the_cure(errors) and "error" in json.loads(errors))

    def mcp(self, letter):
        arguments = {"to": letter.to, "subject": letter.subject, "body_md": letter.text, "thread_id": "one"}
        answer = self.whole.tool(SENDER, "send_message", **arguments)
        if not answer.is_success or answer.json()["result"]["isError"]:
            raise Declined(answer.text, _names_the_cure(answer.text))

    def http(self, letter):
        body = {"to": letter.to, "subject": letter.subject, "text": letter.text}
        body["headers"] = {"References": "<thread@example.org>"}
        path, key = f"/v0/inboxes/{SENDER}@localhost/messages/send", {"Idempotency-Key": f"http-{letter.number}"}
        answer = self.whole.request(SENDER, "POST", path, key, json=body)
        if not answer.is_success:
            raise Declined(answer.text, answer.status_code == 503)

    def relay(self, letter):
        """Once the provider has it, it is the gateway's to fetch."""
        to = self.whole.provider.tagged(READER)
        self.whole.provider.receive(letter.raw(FRIEND, [to]), to, signed_by="example.org")


def _names_the_cure(words):
    return "disk space" in words or "busy" in words
