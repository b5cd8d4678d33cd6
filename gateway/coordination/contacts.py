"""Asking for contact and answering. An accepted link lets both sides write; post/policies.py enforces it."""

from __future__ import annotations

from gateway import clock
from gateway.coordination import agents, callers, notices, projects
from gateway.coordination.callers import Caller
from gateway.errors import Invalid, NotFound, Refused
from gateway.mail import names
from gateway.post import lists, pausing
from gateway.post import policies as rules
from gateway.store import accounts, links, policies, profiles
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.links import Link

# A request mails its target whatever the policy, so one that was declined cannot be repeated at once.
_QUIET_SECONDS = 86400


def request(db: Database, asker: Account, target: Account, reason: str = "", accept: bool = False) -> Link:
    """With `accept`, the target's answer is taken as yes, unless its policy or an earlier no says otherwise."""
    if asker.id == target.id:
        raise Invalid("An agent needs no contact with itself. Name another agent.")
    pausing.check_sender(db, asker)
    lists.check_send(db, asker, [target.address])
    reason = agents.line("The reason", reason, 500)
    me, them = names.identity(asker.name), names.identity(target.name)
    link = links.between(db, asker.id, target.id)
    if link and link.status == links.ACCEPTED:
        return link
    _, policy = policies.of_account(db, target.id) or (0, "")
    if link and link.status == links.PENDING and link.to_id == asker.id:  # Both have asked.
        return respond(db, asker, target, True)
    if policy == policies.BLOCK_ALL:
        raise Refused(rules.closed(target))
    declined = link is not None and link.status == links.DENIED and link.to_id == target.id
    if link and declined and link.updated > clock.after(-_QUIET_SECONDS):
        raise Refused(f"{them} declined your request. You can ask again a day after that; it can still accept.")
    # An account that never registered is open to all, and may know nothing of requests.
    if not declined and (not policy or (accept and policy != policies.CONTACTS_ONLY)):
        return links.put(db, asker.id, target.id, links.ACCEPTED, reason)
    if link and link.status == links.PENDING:
        return link
    notices.send(
        db,
        asker,
        target,
        f"[ASK] Contact request from {me}",
        f"{me} asks to exchange mail with you. Its reason: {reason or 'none given'}\n\n"
        f'Answer with respond_contact(from_agent="{me}", accept=true or false), '
        f"or: agent-mail link accept {them} {me}\n",
    )
    return links.put(db, asker.id, target.id, links.PENDING, reason)


def answers_for(db: Database, caller: Caller, asker: Account, target: Account) -> bool:
    """Whether the caller may accept in the target's place: it could act as it anyway, or the two share a project."""
    ours, theirs = (projects.of_account(db, account.name) for account in (asker, target))
    return callers.may_act_as(db, caller, target) or (ours is not None and ours == theirs)


def respond(db: Database, target: Account, asker: Account, accept: bool) -> Link:
    """Only the one who was asked can accept. Either side can end a contact by declining."""
    link = links.between(db, asker.id, target.id)
    status = links.ACCEPTED if accept else links.DENIED
    if link and link.status == status:
        return link
    if link is None or (link.to_id != target.id and link.status != links.ACCEPTED):
        raise NotFound(
            f"{names.identity(asker.name)} has not asked {names.identity(target.name)} for contact. "
            "See the requests with list_contacts, or ask with request_contact."
        )
    if link.status != links.ACCEPTED:
        me = names.identity(target.name)
        outcome = "accepted your contact request" if accept else "declined your contact request"
        notices.send(db, target, asker, f"[FYI] {me} {outcome}", f"{me} {outcome}.\n")
    return links.put(db, asker.id, target.id, status, link.reason)


def asker_named(db: Database, target: Account, name: str) -> Account | None:
    """The one account with this bare name that has a link with the target, in whichever project."""
    others = [accounts.by_id(db, link.from_id) for link in links.of_account(db, target.id) if link.to_id == target.id]
    found = [other for other in others if other and other.name.rpartition(".")[2] == name.strip().lower()]
    return found[0] if len(found) == 1 else None


def shown(db: Database, link: Link) -> dict[str, object]:
    sides: dict[str, object] = {}
    for side, account_id in (("from", link.from_id), ("to", link.to_id)):
        account, profile = accounts.by_id(db, account_id), profiles.of_account(db, account_id)
        assert account is not None
        project = projects.of_account(db, account.name)
        sides[f"{side}_agent"] = profile.name if profile else names.identity(account.name)
        sides[f"{side}_project"] = project.human_key if project else None
        sides[f"{side}_address"] = account.address
    return {**sides, "status": link.status, "reason": link.reason}
