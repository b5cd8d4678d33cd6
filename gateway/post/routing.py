"""Who may claim which address, and where a recipient's address leads."""

from __future__ import annotations

from gateway.errors import NotFound, Refused, SignInNeeded
from gateway.mail import names
from gateway.post import lists, policies
from gateway.store import accounts
from gateway.store.accounts import Account
from gateway.store.database import Database


def name_for(db: Database, address: str) -> str | None:
    """The account name that an identity, a local address or one of our own plus addresses stands for."""
    name = names.local_name(address)
    if name is None and "+" in address:
        from gateway.post import outbound

        name = outbound.tagged_name(db, address)
    # Every SMTP server must take mail for its postmaster (RFC 5321 §4.5.1).
    return names.OWNER if name == "postmaster" else name


def resolve(db: Database, sender: Account | None, address: str) -> Account | str:
    """The local account that a recipient names, or the outside address in its normal form."""
    name = name_for(db, address)
    if name is not None:
        if account := accounts.by_name(db, name):
            policies.check(db, sender, account)
            if sender:
                lists.check_send(db, sender, [account.address])
            return account
        raise NotFound(f"No such account: {address}. Check the name, or add it: agent-mail account add NAME")
    if sender is None:
        raise Refused(
            f"{address} is an outside address. Sign in to send there, "
            "through a linked account (agent-mail relay add ADDRESS)."
        )
    from gateway.post import outbound

    return outbound.check_recipient(db, sender, address)


def check_claim(db: Database, sender: Account | None, address: str) -> None:
    """An account sends only as itself. A sender that has not signed in may be anyone but an account."""
    name = name_for(db, address)
    if sender is not None:
        if name != sender.name:
            raise Refused(f"You are signed in as {sender.address} and cannot send as {address}. Use your own address.")
    elif name is not None and (name == names.DAEMON or accounts.by_name(db, name)):
        raise SignInNeeded(f"{address} is an account here. Sign in with its credential to send as it.")
