"""`python -m tests.operations.make_store` writes this release's store to stores/, for every later release to open.

Its secrets open nothing: the relay's servers do not exist, and the one password is below.
"""

import tempfile
from pathlib import Path

from gateway import __version__
from gateway.post import relays, webhooks
from gateway.relaying import stored
from gateway.store.relays import Relay
from relay.account import Secret
from tests.support.served import Site

STORES = Path(__file__).with_name("stores")
PASSWORD = "the password of a sample store"
ATTACHMENT = bytes(range(256)) * 1200


def make(target):
    with tempfile.TemporaryDirectory() as work:
        site, attachment = Site(Path(work, "home")), Path(work, "data.bin")
        attachment.write_bytes(ATTACHMENT)
        with site.db() as db, db.transaction():
            servers = "imaps://mail.invalid:993", "smtps://mail.invalid:465"
            secret = stored.sealed(db, Secret(password=PASSWORD))
            relays.link(db, Relay(0, "me@example.org", "me", "generic", *servers, "", "", secret), {})
            webhooks.add(db, "https://hooks.invalid/mail")
        site.ok("account", "add", "team:bob", "--password-stdin", stdin=PASSWORD)
        site.ok("contacts", "add", "--name", "Friend", "--email", "friend@example.org")
        site.ok("wake", "add", "team:bob", "--dir", "/", "--", "true")

        def send(to, subject, *more):
            return site.ok("send", "--from", "team:alice", "--to", to, "--subject", subject, *more)["id"]

        first = send("team:bob", "Grüße", "--body", "A zebra", "--thread-id", "bd-1")
        site.ok("reply", "team:bob", first, "--body", "Thanks")
        site.ok("label", "team:bob", first, "--add", "to do")
        send("team:bob", "Large", "--attach", attachment)
        send("new@example.org", "Held")
        send("team:bob", "Draft", "--draft")
        site.ok("backup", target, "--compress")


if __name__ == "__main__":
    (path := STORES / f"{__version__}.zip").unlink(missing_ok=True)
    make(path)
    print(path)
