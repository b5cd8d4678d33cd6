"""Wake commands, the conversations that presets resume, and the pools of workers on other machines."""

import json
from typing import Any, NamedTuple

from gateway.store import events
from gateway.store.database import Database
from gateway.store.events import Event

# Rung when a rule changes.
TOPIC = "wake-rules"


class Rule(NamedTuple):
    account_id: int
    command: list[str]
    preset: str | None
    directory: str
    pool: str | None
    timeout: float | None
    to_only: bool
    least_trust: str
    automatic: list[str]
    added_after: int = 0
    stopped: bool = False
    resumed_after: int = 0
    refilled: int = 0


def exist(db: Database) -> bool:
    return db.one("SELECT 1 FROM wake_rules LIMIT 1") is not None


def of(db: Database, account_id: int) -> Rule | None:
    row = db.one("SELECT * FROM wake_rules WHERE account_id = ?", account_id)
    return _rule(row) if row else None


def every(db: Database) -> list[Rule]:
    rows = db.execute("SELECT r.* FROM wake_rules r JOIN accounts a ON a.id = r.account_id ORDER BY a.name")
    return list(map(_rule, rows))


def put(db: Database, rule: Rule) -> None:
    row = (rule.account_id, json.dumps(rule.command), *rule[2:8], json.dumps(rule.automatic), *rule[9:])
    db.execute("INSERT OR REPLACE INTO wake_rules VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    db.touched.add(TOPIC)


def delete(db: Database, account_id: int) -> None:
    db.execute("DELETE FROM wake_rules WHERE account_id = ?", (account_id,))
    db.touched.add(TOPIC)


def arrivals(db: Database, after: int, until: int, limit: int) -> list[tuple[int, Event]]:
    """In this range of events, the mail for accounts that had a wake command by then, each with the account's id."""
    rows = db.execute(
        "SELECT a.id, e.* FROM events e CROSS JOIN accounts a ON a.name = e.account"
        " CROSS JOIN wake_rules r ON r.account_id = a.id"
        " WHERE e.id > ? AND e.id <= ? AND e.type IN (?, ?) AND e.id > r.added_after ORDER BY e.id LIMIT ?",
        (after, until, events.RECEIVED, events.THROTTLED, limit),
    )
    return [(row[0], Event._make(row[1:])) for row in rows]


def conversation(db: Database, account_id: int, thread_id: str, machine: str) -> str | None:
    sql = "SELECT conversation FROM wake_conversations WHERE account_id = ? AND thread_id = ? AND machine = ?"
    found: str | None = db.value(sql, account_id, thread_id, machine)
    return found


def set_conversation(db: Database, account_id: int, thread_id: str, machine: str, conversation_id: str) -> None:
    sql = "INSERT OR REPLACE INTO wake_conversations VALUES (?, ?, ?, ?)"
    db.execute(sql, (account_id, thread_id, machine, conversation_id))


def forget_conversations(db: Database, account_id: int, thread_id: str | None = None) -> None:
    sql = "DELETE FROM wake_conversations WHERE account_id = ? AND thread_id = coalesce(?, thread_id)"
    db.execute(sql, (account_id, thread_id))


def pool_credential(db: Database, pool: str) -> int | None:
    credential_id: int | None = db.value("SELECT credential FROM wake_pools WHERE name = ?", pool)
    return credential_id


def set_pool_credential(db: Database, pool: str, credential_id: int) -> None:
    db.execute("INSERT OR REPLACE INTO wake_pools VALUES (?, ?)", (pool, credential_id))


def _rule(row: tuple[Any, ...]) -> Rule:
    return Rule._make((row[0], json.loads(row[1]), *row[2:8], json.loads(row[8]), *row[9:]))
