"""How far a message may be believed. Decided once, where it enters, and stored beside it: no header can claim it."""

from gateway.store import accounts
from gateway.store.accounts import Account

LEVELS = STRANGER, ANONYMOUS, CONTACT, LOCAL, OWNER = "stranger", "anonymous", "contact", "local", "owner"
# Mail that is known to come from who it says. Only this wakes an agent by default; doors mark all other mail.
VERIFIED = (CONTACT, LOCAL, OWNER)
UNVERIFIED = (STRANGER, ANONYMOUS)


def of_account(account: Account) -> str:
    """Trust follows the sending account, whichever credential was used."""
    return OWNER if account.kind == accounts.OWNER else LOCAL


def lowest(*levels: str) -> str:
    return min(levels, key=LEVELS.index)
