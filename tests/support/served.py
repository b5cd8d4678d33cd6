"""A real `agent-mail serve` process, and real clients for it."""

import imaplib
import json
import os
import signal
import smtplib
import ssl
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from email.message import EmailMessage
from pathlib import Path

from gateway.home import Home
from gateway.post import accounts, credentials
from gateway.store import accounts as stored_accounts
from gateway.store import database, events
from gateway.store.serving import Ports

COMMAND = [sys.executable, "-m", "gateway"]
FREE_PORTS = [f"--{door}-port=0" for door in Ports._fields]
TIMEOUT = 60


class Site:
    """A home, with or without a server on it."""

    def __init__(self, home, command=COMMAND):
        self.home = Path(home)
        self.command = command
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("AGENT_MAIL_")}
        self.env |= {"AGENT_MAIL_HOME": str(home), "AGENT_MAIL_RELAY_CHECK_MX": "false"}
        self.log_file = self.home.with_name(self.home.name + ".log")
        self.process = self.ports = None

    # The command

    def run(self, *args, stdin="", env=None):
        """The finished process, whatever its exit code."""
        command, env = [*self.command, *map(str, args)], self.env | (env or {})
        return subprocess.run(command, input=stdin, env=env, capture_output=True, encoding="utf-8", timeout=TIMEOUT)

    def ok(self, *args, **options):
        """The JSON that a command printed."""
        done = self.run(*args, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def error(self, *args, code=1, **options):
        """The text of the error that a command gave."""
        done = self.run(*args, **options)
        assert (done.returncode, done.stdout) == (code, ""), done.stdout + done.stderr
        return json.loads(done.stderr)["error"]

    # The server

    def start(self, *flags, env=None, **popen):
        with self.log_file.open("ab") as log:
            command, env = [*self.command, "serve", *FREE_PORTS, *flags], self.env | (env or {})
            self.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log, **popen)
        ready = json.loads(self.process.stdout.readline() or "{}")
        assert ready.pop("ready", False), self.log
        self.ports = Ports(**ready)
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        process, self.process = self.process, None
        if process is None:
            return None
        with process:
            process.send_signal(how)
            try:
                return process.wait(TIMEOUT)
            finally:
                process.kill()

    @property
    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.ports.http}"

    # The store

    @contextmanager
    def db(self):
        with closing(database.connect(Home(self.home))) as db:
            yield db

    def add(self, *names, kind=stored_accounts.AGENT):
        with self.db() as db, db.transaction():
            for name in names:
                credentials.generate_password(db, accounts.add(db, name, stored_accounts.ADDED, kind))
        return self

    def password(self, name):
        return (self.home / "credentials" / name.replace(":", ".")).read_text().strip()

    def events(self, kind=None):
        with self.db() as db:
            return [event.public() for event in events.after(db, 0, -1) if kind in (None, event.type)]

    # Clients

    def tls(self):
        return ssl.create_default_context(cafile=self.home / "certs" / "ca.pem")

    def smtp(self, name=None):
        client = smtplib.SMTP("127.0.0.1", self.ports.smtp, local_hostname="client.test", timeout=TIMEOUT)
        client.ehlo()
        if name:
            client.login(name, self.password(name))
        return client

    def imap(self, name):
        client = imaplib.IMAP4("127.0.0.1", self.ports.imap, timeout=TIMEOUT)
        client.login(name, self.password(name))
        return client

    def send(self, sender, to, subject="Hello", body="Hi.\n", **headers):
        """Send over SMTP, signed in as `sender`. Returns the message."""
        message = mail(f"{sender.replace(':', '.')}@localhost", to, subject, body, **headers)
        with self.smtp(sender) as client:
            client.send_message(message)
        return message


def mail(sender, to, subject="Hello", body="Hi.\n", **headers):
    """Give other headers with underscores: In_Reply_To="<a@b>"."""
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, to, subject
    for name, value in headers.items():
        message[name.replace("_", "-")] = value
    message.set_content(body)
    return message


def eventually(check, seconds=TIMEOUT):
    """The first true result of `check`. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
