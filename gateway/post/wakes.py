"""What the owner does with wake commands: add, remove, stop and resume them, and see what they did."""

import os
import re
from collections.abc import Sequence
from typing import Any

from gateway import clock
from gateway.errors import Invalid, NotFound, Refused
from gateway.mail import names
from gateway.post import trust, trusting, wake_pools, wake_reasons, wake_runs
from gateway.store import accounts, credentials, events, wake_log, wake_rules, wakes
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.wake_log import Line
from gateway.store.wake_rules import Rule

_MAX_TIMEOUT = 7 * 86400
_SENDER = re.compile(r"(?:[^\s@<>,]+@)?[\w-]+(?:\.[\w-]+)*")


def add(
    db: Database,
    account: Account,
    command: Sequence[str],
    *,
    preset: str | None = None,
    directory: str = "",
    pool: str | None = None,
    timeout: float | None = None,
    to_only: bool = False,
    least_trust: str = trust.CONTACT,
    automatic: Sequence[str] = (),
) -> Rule:
    """It wakes for mail from now on. One that replaces another keeps that one's queue, budgets and stop."""
    trusting.check_not_serving(db)
    if account.kind != accounts.AGENT:
        raise Refused(
            f"{account.address} is a person's account, and a woken program would get its rights. Wake an agent, "
            "or follow this mail with: agent-mail webhook add URL"
        )
    if not command or not command[0] or any("\0" in word for word in command):
        raise Invalid("Name the command to run after --, as in: agent-mail wake add research:lead -- ./on-mail.sh")
    if re.search("[\ud800-\udfff]", directory + "".join(command)):
        raise Invalid("The command or its folder is not valid UTF-8. Rename it, or call it from a script.")
    if timeout is not None and not 0 < timeout <= _MAX_TIMEOUT:
        raise Invalid(f"A time limit is more than 0 seconds and at most {_MAX_TIMEOUT}, which is a week.")
    if pool is None:
        _check_directory(db, directory, preset)
    else:
        pool = wake_pools.checked_name(pool)
    senders = [_checked_sender(sender) for sender in automatic]
    rule = Rule(account.id, list(command), preset, directory, pool, timeout, to_only, least_trust, senders)
    if old := wake_rules.of(db, account.id):
        rule = rule._replace(
            added_after=old.added_after, stopped=old.stopped, resumed_after=old.resumed_after, refilled=old.refilled
        )
        if (old.preset, old.directory) != (preset, directory):
            wake_rules.forget_conversations(db, account.id)
    else:
        rule = rule._replace(added_after=events.last_id(db))
        if not wake_rules.exist(db):
            events.set_cursor(db, wakes.CONSUMER, rule.added_after)
    wake_rules.put(db, rule)
    return rule


def get(db: Database, account: Account) -> Rule:
    if rule := wake_rules.of(db, account.id):
        return rule
    agent = names.identity(account.name)
    raise NotFound(f"{agent} has no wake command. Add one: agent-mail wake add {agent} -- COMMAND")


def stop(db: Database, account: Account) -> Rule:
    """End its worker and drop its queued wakes. Mail still arrives."""
    rule = get(db, account)._replace(stopped=True)
    wake_rules.put(db, rule)
    for wake in wakes.unfinished(db, account.id):
        if wake.state == wakes.QUEUED:
            wake_runs.drop(db, wake, wake_reasons.STOPPED)
        else:
            wakes.update(db, wake._replace(state=wakes.CLOSED))
    # Whoever runs it ends it on seeing this. Its row stays until then, so that a resume starts no second worker.
    for run in wake_log.running(db):
        if run.account_id == account.id:
            credentials.revoke(db, run.credential or 0)
    return rule


def resume(db: Database, account: Account) -> Rule:
    """New mail wakes it again, with full budgets."""
    rule = get(db, account)
    resumed_after = events.last_id(db) if rule.stopped else rule.resumed_after
    rule = rule._replace(stopped=False, resumed_after=resumed_after, refilled=clock.now())
    wake_rules.put(db, rule)
    wakes.forget_notices(db, account.id)
    return rule


def remove(db: Database, account: Account) -> None:
    """As stop, for good. The log stays."""
    stop(db, account)
    wake_rules.forget_conversations(db, account.id)
    wake_rules.delete(db, account.id)


def overview(db: Database, account: Account | None = None) -> list[dict[str, Any]]:
    """Each wake command, or one account's, with what it is doing."""
    queued, running = wakes.queued_counts(db), {run.account_id for run in wake_log.running(db)}
    shown = []
    for rule in [get(db, account)] if account else wake_rules.every(db):
        waiting = queued.get(rule.account_id, 0)
        busy = "running" if rule.account_id in running else "queued" if waiting else "idle"
        shown.append(
            {
                "account": _address(db, rule.account_id),
                "state": "stopped" if rule.stopped else busy,
                "queued": waiting,
                "command": rule.command,
                "preset": rule.preset,
                "directory": rule.directory,
                "pool": rule.pool,
                "timeout": rule.timeout or db.home.settings.wake.timeout_seconds,
                "to_only": bool(rule.to_only),
                "least_trust": rule.least_trust,
                "allow_automatic": rule.automatic,
            }
        )
    return shown


def log(db: Database, account: Account | None = None, limit: int = 50) -> list[dict[str, Any]]:
    """Runs and skips, newest first. The subject, the sender and the output are others' text."""
    return [_shown(db, line) for line in wake_log.newest(db, account.id if account else None, limit)]


def _shown(db: Database, line: Line) -> dict[str, Any]:
    first = wake_log.first_event(db, line)
    return {
        "id": line.id,
        "kind": "skip" if line.outcome == wake_log.SKIPPED else "wake",
        "time": clock.iso(line.time),
        "account": names.address(first.account),
        "outcome": line.outcome,
        "reason": line.reason,
        "events": [first.id] if line.wake is None else wakes.event_ids(db, line.wake),
        "thread_id": first.thread_id,
        "from": first.from_address,
        "subject": first.subject,
        "trust": first.trust,
        "attempt": line.attempt,
        "worker": line.machine or None,
        "seconds": None if line.ended is None else round((line.ended - line.time) / 1e6, 3),
        "exit_code": line.exit_code,
        "output": line.output or "",
    }


def _address(db: Database, account_id: int) -> str:
    account = accounts.by_id(db, account_id)
    return account.address if account else ""


def _check_directory(db: Database, directory: str, preset: str | None) -> None:
    if not os.path.isdir(directory):
        raise Invalid(f"{directory} is not a folder. Give --dir the folder in which the agent works.")
    folder = os.path.realpath(directory)
    if preset and os.path.commonpath([folder, os.path.realpath(db.home.root)]) == folder:
        raise Refused(
            f"{directory} holds the gateway's home, so a model working there could read every credential. "
            "Give --dir the agent's own folder."
        )


def _checked_sender(text: str) -> str:
    """An address or a domain, as `wake_reasons` compares them. An identity stands for its local address."""
    sender = text.strip().lower().removeprefix("@")
    if ":" in sender and (name := names.local_name(sender)):
        sender = names.address(name)
    if not _SENDER.fullmatch(sender) or ("@" not in sender and "." not in sender and sender != names.DOMAIN):
        raise Invalid(
            f"{text[:100]!r} is no sender. Give an address such as ci@localhost, or a domain such as github.com."
        )
    return sender
