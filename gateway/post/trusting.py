"""The rules of `--trust-loopback`, for test suites: a sender on true loopback is who it says it is."""

from __future__ import annotations

from gateway.errors import Conflict, SignInNeeded
from gateway.lean import TYPE_CHECKING
from gateway.mail import names
from gateway.post import accounts, credentials, routing
from gateway.store import accounts as stored
from gateway.store import relays, serving, wake_rules
from gateway.store.database import Database

if TYPE_CHECKING:
    from gateway.post.send import Submission
    from gateway.store.live import LiveStore


def check_home(db: Database) -> None:
    """Any program on the machine could otherwise send real mail, or start an agent."""
    if relays.exists(db) or wake_rules.exist(db):
        raise Conflict(
            "--trust-loopback is for test homes, and this one has a relay or a wake command. "
            "Leave the flag out, or set AGENT_MAIL_HOME to another folder."
        )


def check_not_serving(db: Database) -> None:
    """Call before adding a relay or a wake command."""
    server = serving.running(db.home)
    if server and server.trust_loopback:
        raise Conflict("The running server trusts every local sender. Restart it without --trust-loopback first.")


def claimed_name(address: str) -> str | None:
    """The account that a sender says it is, or None if its address is not local."""
    name = names.local_name(address) if address else None
    if name in (names.OWNER, "postmaster", names.DAEMON):
        raise SignInNeeded(f"Nobody is trusted to be {address}. Sign in as the owner, or use another address.")
    return name


def would_create(db: Database, address: str) -> bool:
    """Whether this is a local address that has no account yet. Refuses one that could not have any."""
    name = routing.name_for(db, address)
    if name is None or stored.by_name(db, name):
        return False
    accounts.checked_new_name(name)
    return True


async def believed(store: LiveStore, submission: Submission, reverse_path: str) -> Submission:
    """The submission as from whom it says, once every local account that it names exists."""
    author = submission.letter.authors[0].address if submission.letter.authors else reverse_path
    name = None if submission.sender else claimed_name(author)
    for address in (*submission.recipients, *([name] if name else [])):
        if would_create(store.db, address):
            await store.write(_create, address)
    if submission.sender:
        return submission
    return submission._replace(sender=stored.by_name(store.db, name) if name else None, vouched=True)


def _create(db: Database, address: str) -> None:
    """With a credential, so that the test can read its mail over IMAP."""
    credentials.ensure_password(db, accounts.ensure(db, names.local_name(address) or "", stored.TEST))
