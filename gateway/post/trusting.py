"""The rules of `--trust-loopback`, for test suites: a sender on true loopback is who it says it is."""

from gateway.errors import Conflict, Invalid, NotFound, SignInNeeded
from gateway.mail import names
from gateway.post import accounts, credentials
from gateway.store import accounts as stored
from gateway.store import relays, serving, wake_rules
from gateway.store.accounts import Account
from gateway.store.database import Database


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


def ensure_account(db: Database, name: str) -> Account:
    """It gets a credential, so that the test can read its mail over IMAP."""
    if account := accounts.find(db, name):
        return account
    try:
        account = accounts.add(db, name, stored.TEST)
    except (Invalid, Conflict) as error:
        raise NotFound(str(error)) from None
    credentials.generate_password(db, account)
    return account
