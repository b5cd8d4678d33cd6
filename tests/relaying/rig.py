"""A gateway linked to a provider double, with the relay's waits cut short."""

import asyncio
import itertools
import smtplib
import threading
from email import policy

import httpx

from gateway import Gateway
from gateway.post import contact_book, holds
from gateway.post import relays as linked
from gateway.relaying import linking
from gateway.store import events, outbox
from relay import oauth, providers
from relay.account import Account, Endpoint, Secret
from tests.doubles.oauthd import CLIENT_ID, CLIENT_SECRET
from tests.support.served import Site, eventually, mail

FRIEND = "friend@example.org"
QUICK = {
    "reconnect": 0.01,
    "reconnect_at_most": 0.05,
    "throttled": 0.01,
    "over_quota": 0.05,
    "again": 0.01,
    "retry": 0.01,
    "retry_at_most": 0.05,
    "hold": 0.1,
    "sent_copy": 0.2,
}
_serial = itertools.count(1)


def letter(sender, to, subject="Hello", body="Hi.\n", **headers):
    headers.setdefault("Message_ID", f"<{next(_serial)}@example.org>")
    return mail(sender, to, subject, body, **headers).as_bytes(policy=policy.SMTP)


def browse(provider, url):
    """The person at the browser."""
    with httpx.Client(verify=account_at(provider).tls, trust_env=False) as browser:
        back = browser.get(url).headers["Location"]
        return browser.get(back.replace("//localhost", "//127.0.0.1"))


def account_at(provider, family=None):
    family = family or provider.family
    known = providers.by_domain(provider.address.rpartition("@")[2])
    return Account(
        provider.address,
        provider.address,
        known if known and known.family == family else providers.for_custom_domain(family),
        Endpoint.parse(provider.url("imaps"), "imap"),
        Endpoint.parse(provider.url(provider.submission), "smtp"),
        provider.ca_file.read_text(),
    )


async def granted(provider):
    account, base = account_at(provider), provider.url("https")
    if provider.family == "outlook":
        return await oauth.by_device_code(account, oauth.Client.microsoft(CLIENT_ID, "", base), lambda *shown: None)
    client = oauth.Client.google(CLIENT_ID, CLIENT_SECRET, f"{base}/auth", f"{base}/token")
    return await oauth.by_browser(
        account, client, lambda url: threading.Thread(target=browse, args=(provider, url)).start()
    )


class Rig:
    """It has the agents bob and carol, and FRIEND as a contact."""

    def __init__(self, home, provider):
        self.provider = provider
        self.site = Site(home).add("bob", "carol")
        self.timing = dict(QUICK)
        self.gateway = None
        self.write(contact_book.add, "Friend", FRIEND)

    def link(self, provider=None, *, token=False, family=None, authserv_id=""):
        provider = provider or self.provider

        async def link(db):
            use_token = token or provider.family == "outlook"
            secret = await granted(provider) if use_token else Secret(password=provider.password)
            await linking.link(db, account_at(provider, family), secret, authserv_id, False, True)

        with self.site.db() as db:
            asyncio.run(link(db))
        return self

    def start(self, **settings):
        settings = {f"relay.{key}": value for key, value in ({"poll_seconds": 0.2} | settings).items()}
        if size := settings.pop("relay.message_bytes", None):
            settings["limits.message_bytes"] = size
        self.gateway = Gateway(self.site.home, settings=settings).__enter__()
        return self

    def stop(self):
        gateway, self.gateway = self.gateway, None
        if gateway:
            gateway.__exit__()

    def write(self, function, *args, **options):
        with self.site.db() as db, db.transaction():
            return function(db, *args, **options)

    def read(self, function, *args, **options):
        with self.site.db() as db:
            return function(db, *args, **options)

    # Inbound

    def arrive(self, subject="Hello", tag="bob", sender=FRIEND, *, headers=None, **filing):
        """Mail for a tag, or for the owner with no tag, that really is from its sender unless `signed_by` says not."""
        to = self.provider.tagged(tag) if tag else self.provider.address
        filing.setdefault("signed_by", sender.rstrip(">").rpartition("@")[2])
        return self.provider.receive(letter(sender, to, subject, **(headers or {})), to, **filing)

    def events(self, kind="received", name="bob"):
        """Of INBOX, where they are received ones."""
        return [
            event
            for event in self.read(events.after, 0, -1)
            if (event.type, event.account) == (f"message.{kind}", name) and event.folder != "Junk"
        ]

    def caught_up(self):
        """Returns once all that is in the provider's inbox has been dealt with."""
        mark = f"mark {next(_serial)}"
        self.arrive(mark, "owner", f"mark@{mark.replace(' ', '')}.example.com")
        eventually(lambda: mark in [event.subject for event in self.events(name="owner")])
        return self

    def subjects(self, name="bob", folder="INBOX"):
        return [str(message["Subject"]) for message in self.gateway.messages(name, folder)]

    def trust(self):
        return {event.subject: event.trust for event in self.caught_up().events()}

    def status(self):
        return self.read(linked.status)[0]

    def until(self, side, state):
        return eventually(lambda: (status := self.status())[side] == state and status)

    # Outbound

    def send(self, to=FRIEND, subject="Hello", body="Hi.\n", sender="bob", **headers):
        return self.submit(mail(f"{sender}@localhost", to, subject, body, **headers), sender)

    def submit(self, message, sender="bob"):
        with smtplib.SMTP("127.0.0.1", self.gateway.ports.smtp) as client:
            client.login(sender, self.site.password(sender))
            return client.send_message(message)

    def outbox(self):
        return self.read(lambda db: [holds.public(db, item) for item in outbox.listed(db)])

    def settled(self):
        """The newest outbox item, once nothing is queued."""
        return eventually(lambda: (items := self.outbox()) and all(i["state"] != "queued" for i in items) and items[-1])

    def sent(self, *args, **options):
        """Send, and return the message as its recipients get it."""
        self.send(*args, **options)
        assert self.settled()["state"] == "sent"
        return self.provider.outgoing[-1]
