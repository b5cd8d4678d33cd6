"""Contact policies: who may write to an agent that registered over MCP. Every other account is open to all."""

from __future__ import annotations

from gateway.errors import Refused
from gateway.mail import names
from gateway.store import accounts, policies
from gateway.store.accounts import Account
from gateway.store.database import Database


def check(db: Database, sender: Account | None, recipient: Account) -> None:
    if refusal := _refusal(db, sender, recipient):
        raise Refused(refusal)


def allows(db: Database, sender: Account | None, recipient: Account) -> bool:
    return not _refusal(db, sender, recipient)


def _refusal(db: Database, sender: Account | None, recipient: Account) -> str:
    """Why this sender may not write to this recipient and what to do about it, or ""."""
    registered = policies.has_one(db, recipient.id) and policies.of_account(db, recipient.id)
    if not registered or (sender and (sender.id == recipient.id or sender.kind == accounts.OWNER)):
        return ""
    project_id, policy = registered
    guarded = policy in (policies.CONTACTS_ONLY, policies.BLOCK_ALL)
    them = names.identity(recipient.name)
    if sender is None:
        return f"{them} takes mail from its contacts only. Sign in, and ask with request_contact." if guarded else ""

    from gateway.store import links

    link = links.between(db, sender.id, recipient.id)
    if link and link.status == links.ACCEPTED:
        return ""
    if policy == policies.BLOCK_ALL:
        return closed(recipient)
    own = policies.of_account(db, sender.id)
    if guarded:
        why = "takes mail from its contacts only"
    elif own and own[0] != project_id:
        why = "is in another project, so you need an accepted contact"
    elif link and link.status == links.DENIED and link.to_id == recipient.id and policy != policies.OPEN:
        why = "has declined contact with you"
    else:
        return ""
    if link and link.status == links.PENDING and link.to_id == recipient.id:
        return f"{them} {why}. Your request_contact is pending: wait until it answers with respond_contact."
    me = names.identity(sender.name)
    if link and link.status == links.PENDING:
        return f"{them} {why}. It has asked you: answer with respond_contact, or: agent-mail link accept {me} {them}"
    return f"{them} {why}. Ask with the request_contact tool, or: agent-mail link request {me} {them}"


def closed(recipient: Account) -> str:
    return (
        f"{names.identity(recipient.name)} takes no new contact (block_all), not even by request_contact. "
        f"Ask {names.address(names.OWNER)} to pass your message on."
    )
