"""Checks of what the gateway does with others: relays, wake commands, webhooks, NATS and Git."""

import asyncio
import os
import shutil
from collections.abc import Iterator

from gateway import clock
from gateway.doctor.findings import FAILED, OK, WARNING, Finding, of_error
from gateway.errors import GatewayError
from gateway.home import Home
from gateway.post import relays as linked
from gateway.post import wakes
from gateway.relaying import linking
from gateway.store import gauges, outbox, projects, relays, webhooks
from gateway.store.database import Database
from relay.failures import Failure
from relay.keys import Keys
from relay.session import Session
from relay.smtp import Smtp

_STUCK_SECONDS = 3600
_FAR_BEHIND = 1000


def relay(db: Database, online: bool) -> Iterator[Finding]:
    for row, status in zip(relays.every(db), linked.status(db), strict=True):
        try:
            keys = linking.keys_of(db, row)
        except GatewayError as error:
            yield of_error("relay", error)
            continue
        detail, trouble = f"{row.address} is {status['state']}.", status["last_error"]
        if online and (
            refusal := asyncio.run(_refusal(keys, sends=bool(row.last_sent or any(status["queue"].values()))))
        ):
            yield refusal
        elif trouble and status["state"] in (relays.STOPPED, relays.PAUSED, relays.RETRYING):
            level = FAILED if status["state"] == relays.STOPPED else WARNING
            cure = f"{trouble['cure']} To try again now: agent-mail relay resume {row.address}"
            yield Finding("relay", level, f"{detail} {trouble['error']}", cure.strip())
        else:
            yield Finding("relay", OK, detail + " Both sign-ins work." * online)


def waiting_mail(db: Database) -> Iterator[Finding]:
    counts = outbox.counts(db)
    if counts[outbox.HELD] or counts[outbox.UNKNOWN]:
        detail = f"Mail waits for you: {counts[outbox.HELD]} held, and {counts[outbox.UNKNOWN]} perhaps sent."
        yield Finding("outbox", WARNING, detail, "See it with `agent-mail outbox`, then approve or reject each.")
    if (since := gauges.oldest_queued(db)) and since < clock.after(-_STUCK_SECONDS):
        detail = f"Mail has been queued since {clock.iso(since)[:16]} UTC."
        yield Finding("outbox", WARNING, detail, "See why: agent-mail outbox --state queued")


def wake_commands(db: Database) -> Iterator[Finding]:
    for rule in wakes.overview(db):
        agent, program, folder = rule["account"], rule["command"][0], rule["directory"]
        again = f"agent-mail wake add {agent} -- COMMAND"
        if not rule["pool"] and not os.path.isdir(folder):
            yield Finding("wakes", FAILED, f"The folder of {agent}, {folder}, is gone.", f"Put it back, or: {again}")
        elif not rule["pool"] and not shutil.which(os.path.join(folder, program) if os.sep in program else program):
            cure = f"Install it and make it executable, or give its full path: {again}"
            yield Finding("wakes", FAILED, f"The program of {agent}, {program}, cannot be run.", cure)
        elif rule["state"] == "stopped":
            yield Finding("wakes", WARNING, f"{agent} is stopped.", f"agent-mail wake resume {agent}")
        else:
            yield Finding("wakes", OK, f"{agent} is {rule['state']}.")


def webhook_receivers(db: Database) -> Iterator[Finding]:
    """By id, as a URL may hold a key."""
    for hook in webhooks.every(db):
        health, cure = webhooks.health(db, hook.id), f"or remove it: agent-mail webhook remove {hook.uuid}"
        if health.last_error:
            yield Finding("webhooks", WARNING, f"{hook.uuid}: {health.last_error}", f"Mend its receiver, {cure}")
        elif not hook.enabled and gauges.behind(db, webhooks.cursor(db, hook.id)) > _FAR_BEHIND:
            detail = f"{hook.uuid} is disabled, and events are kept for it."
            yield Finding("webhooks", WARNING, detail, f"Enable it through the HTTP API, {cure}")
        else:
            yield Finding("webhooks", OK, f"{hook.uuid} has had no failure since its last success.")


def nats(home: Home, online: bool) -> Iterator[Finding]:
    if not home.settings.nats.url:
        return
    from gateway.dispatch import bus

    bus.check(home.settings.nats)
    if online and (fault := asyncio.run(bus.probe(home.settings.nats))):
        yield Finding("nats", FAILED, f"{fault}.", "Start nats-server with -js, or correct nats.url.")
    else:
        yield Finding("nats", OK, "JetStream answers." if online else "Its settings are well formed.")


def git_archive(db: Database) -> Iterator[Finding]:
    if db.home.settings.archive.enabled and projects.every(db) and not shutil.which("git"):
        yield Finding("archive", FAILED, "Git is not on PATH.", "Install it, or set archive.enabled to false.")


async def _refusal(keys: Keys, sends: bool) -> Finding | None:
    """An account that has never had mail to send may have been linked to receive only."""
    address, protocol, level = keys.account.address, "IMAP", FAILED
    try:
        async with Session(keys):
            protocol, level = "SMTP", FAILED if sends else WARNING
            await (await keys.sign_in(Smtp.open)).quit()
    except Failure as failure:
        cure = failure.cure or f"Sign in again: agent-mail relay add {address}"
        return Finding("relay", level, f"Signing in to {protocol} as {address} failed: {failure}", cure)
    return None
