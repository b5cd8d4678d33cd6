"""Linking and unlinking outside accounts, and how each is doing."""

from __future__ import annotations

import re

from gateway import clock
from gateway.errors import Invalid, NotFound
from gateway.lean import TYPE_CHECKING
from gateway.mail import plus
from gateway.post import holds, notices, trusting
from gateway.store import outbox, relays, serving
from gateway.store.database import Database
from gateway.store.relays import Health, Relay

if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_WORST_FIRST = (relays.STOPPED, relays.PAUSED, relays.RETRYING, "offline", "starting", relays.OK)


def find(db: Database, address: str) -> Relay | None:
    wanted = plus.canonical(address.strip())
    return next((relay for relay in relays.every(db) if plus.canonical(relay.address) == wanted), None)


def get(db: Database, address: str | None) -> Relay:
    """With no address, the only one."""
    linked = relays.every(db)
    if not linked:
        raise NotFound("No relay is linked. Link one: agent-mail relay add ADDRESS")
    if relay := find(db, address) if address else linked[0] if len(linked) == 1 else None:
        return relay
    choice = f"Name one of: {', '.join(relay.address for relay in linked)}"
    raise NotFound(f"{address} is not linked. {choice}") if address else Invalid(f"Several are linked. {choice}")


def checked_authserv_id(provider: str, given: str | None, old: Relay | None) -> str:
    """None keeps the old one, and "" takes it away."""
    if given is None:
        return old.authserv_id if old else ""
    if given and provider != "generic":
        raise Invalid(f"The verdicts of a {provider} account are known already. Leave --authserv-id out.")
    if not re.fullmatch(r"[\w.-]*", given := given.strip().rstrip(";").lower()):
        raise Invalid("An authserv-id is the first word of Authentication-Results, such as mx.example.org. Give that.")
    return given


def link(db: Database, relay: Relay, cursors: Mapping[str, str]) -> Relay:
    """Linking an address again keeps its place and its queue, so mail that came while it was signed out is taken."""
    trusting.check_not_serving(db)
    if old := find(db, relay.address):
        relay = Relay(old.id, *relay[1:9], old.revision, relay.is_default or old.is_default, *old[11:])
    relay = resume(db, relay)
    for folder, position in cursors.items():
        if not relays.cursor(db, relay.id, folder):
            relays.set_cursor(db, relay.id, folder, position)
    return relay


def resume(db: Database, relay: Relay) -> Relay:
    """Save it, and have it try everything again now."""
    relay, now = relays.save(db, relay), clock.now()
    for item in _queued(db, relay):
        outbox.save(db, item._replace(due=min(item.due, now)))
    return relay


def unlink(db: Database, address: str | None) -> Relay:
    """What it had yet to send is held: whether that may leave from another address is for the owner to say."""
    relay = get(db, address)
    for item in _queued(db, relay):
        holds.set_aside(db, item.id, f"The relay {relay.address} was removed")
    relays.delete(db, relay.id)
    return relay


def report(db: Database, relay: Relay, side: str, state: str, error: str = "", cure: str = "") -> None:
    """The owner is mailed when a side stops or pauses, once until it has been well again."""
    if not relays.is_current(db, relay):
        return
    old = relays.health(db, relay.id).get(side, Health("", "", "", None))
    relays.set_health(
        db, relay.id, side, Health(state, error, cure, clock.now()) if error else old._replace(state=state)
    )
    if state in (relays.STOPPED, relays.PAUSED) and state != old.state:
        what = f"{'Receiving' if side == 'inbound' else 'Sending'} through {relay.address} has {state}"
        notices.to_owner(db, what, f"{what}.\n\n{error}\n\n{cure}\n")


def status(db: Database) -> list[dict[str, Any]]:
    """One row for each relay, with nothing secret in it. The default one is first."""
    running = serving.running(db.home) is not None
    return [_status(db, relay, running, not number) for number, relay in enumerate(relays.every(db))]


def _status(db: Database, relay: Relay, running: bool, is_default: bool) -> dict[str, Any]:
    health = relays.health(db, relay.id)
    # Sending is tried only when there is mail, and its sign-in was checked when the account was linked.
    sides = {"inbound": "starting", "outbound": relays.OK} | {side: now.state for side, now in health.items()}
    if not running:
        sides = {side: state if state == relays.STOPPED else "offline" for side, state in sides.items()}
    troubles = [now for now in health.values() if now.error_time]
    last = max(troubles, key=lambda now: (now.state != relays.OK, now.error_time), default=None)
    return {
        "address": relay.address,
        "provider": relay.provider,
        "state": min(sides.values(), key=_WORST_FIRST.index),
        **sides,
        "default": is_default,
        "imap": relay.imap,
        "smtp": relay.smtp,
        "authserv_id": relay.authserv_id or None,
        "last_received": _time(relay.last_received),
        "last_sent": _time(relay.last_sent),
        "queue": outbox.counts(db, relay.id),
        "last_error": last and {"time": _time(last.error_time), "error": last.error, "cure": last.cure},
    }


def _time(moment: int | None) -> str | None:
    return clock.iso(moment) if moment else None


def _queued(db: Database, relay: Relay) -> list[outbox.Item]:
    return [item for item in outbox.listed(db, [outbox.QUEUED]) if item.relay == relay.id]
