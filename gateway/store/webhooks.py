"""Webhooks, each with its own place in the event log and its own retries."""

import json
from typing import Any, NamedTuple

from gateway.store.database import Database
from gateway.store.events import Event

TOPIC = "webhooks"


class Webhook(NamedTuple):
    id: int
    uuid: str
    url: str
    secret: str
    enabled: bool
    event_types: list[str]  # empty for all
    accounts: list[str] | None
    headers: dict[str, str]
    client_id: str | None
    created: int
    updated: int


class Health(NamedTuple):
    last_success: int | None
    last_error: str
    given_up: int
    retrying: int


_SELECT = f"SELECT {', '.join(Webhook._fields)} FROM webhooks"


def add(db: Database, webhook: Webhook, cursor: int) -> Webhook:
    columns = ", ".join(Webhook._fields[1:])
    sql = f"INSERT INTO webhooks ({columns}, cursor) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id"
    db.touched.add(TOPIC)
    values = (webhook.uuid, webhook.url, webhook.secret, *_options(webhook), webhook.client_id)
    return webhook._replace(id=db.value(sql, *values, webhook.created, webhook.updated, cursor))


def update(db: Database, webhook: Webhook) -> None:
    db.execute(
        "UPDATE webhooks SET enabled = ?, event_types = ?, accounts = ?, headers = ?, updated = ? WHERE id = ?",
        (*_options(webhook), webhook.updated, webhook.id),
    )
    db.touched.add(TOPIC)


def delete(db: Database, webhook_id: int) -> None:
    db.execute("DELETE FROM webhooks WHERE id = ?", (webhook_id,))
    db.touched.add(TOPIC)


def every(db: Database) -> list[Webhook]:
    return [_webhook(row) for row in db.execute(f"{_SELECT} ORDER BY id")]


def version(db: Database) -> str:
    """Differs after any webhook is added, changed or removed."""
    return db.value("SELECT group_concat(updated) FROM webhooks") or ""


def by_uuid(db: Database, uuid: str) -> Webhook | None:
    row = db.one(f"{_SELECT} WHERE uuid = ?", uuid)
    return _webhook(row) if row else None


def by_client_id(db: Database, client_id: str) -> Webhook | None:
    row = db.one(f"{_SELECT} WHERE client_id = ?", client_id)
    return _webhook(row) if row else None


def cursor(db: Database, webhook_id: int) -> int | None:
    """None once the webhook is removed."""
    event_id: int | None = db.value("SELECT cursor FROM webhooks WHERE id = ?", webhook_id)
    return event_id


def advance(db: Database, webhook_id: int, event_id: int) -> None:
    db.execute("UPDATE webhooks SET cursor = max(cursor, ?) WHERE id = ?", (event_id, webhook_id))


def note_success(db: Database, webhook_id: int, time: int) -> None:
    db.execute("UPDATE webhooks SET last_success = ?, last_error = '' WHERE id = ?", (time, webhook_id))


def note_failure(db: Database, webhook_id: int, error: str, given_up: bool) -> None:
    sql = "UPDATE webhooks SET last_error = ?, given_up = given_up + ? WHERE id = ?"
    db.execute(sql, (error, given_up, webhook_id))


def health(db: Database, webhook_id: int) -> Health:
    retrying = "SELECT count(*) FROM webhook_retries WHERE webhook = id"
    return Health(
        *db.one(f"SELECT last_success, last_error, given_up, ({retrying}) FROM webhooks WHERE id = ?", webhook_id)
    )


def set_retry(db: Database, webhook_id: int, event_id: int, failures: int, due: int) -> None:
    db.execute("INSERT OR REPLACE INTO webhook_retries VALUES (?, ?, ?, ?)", (webhook_id, event_id, failures, due))


def drop_retry(db: Database, webhook_id: int, event_id: int) -> None:
    db.execute("DELETE FROM webhook_retries WHERE webhook = ? AND event = ?", (webhook_id, event_id))


def due_retries(db: Database, webhook_id: int, now: int, limit: int) -> list[tuple[Event, int]]:
    """Each event with how often it has failed."""
    rows = db.execute(
        "SELECT e.*, r.failures FROM webhook_retries r CROSS JOIN events e ON e.id = r.event"
        " WHERE r.webhook = ? AND r.due <= ? ORDER BY r.due LIMIT ?",
        (webhook_id, now, limit),
    )
    return [(Event._make(row[:-1]), row[-1]) for row in rows]


def next_retry(db: Database, webhook_id: int) -> int | None:
    due: int | None = db.value("SELECT min(due) FROM webhook_retries WHERE webhook = ?", webhook_id)
    return due


def _options(webhook: Webhook) -> tuple[object, ...]:
    return (webhook.enabled, *map(json.dumps, (webhook.event_types, webhook.accounts, webhook.headers)))


def _webhook(row: tuple[Any, ...]) -> Webhook:
    return Webhook._make((*row[:4], bool(row[4]), *map(json.loads, row[5:8]), *row[8:]))
