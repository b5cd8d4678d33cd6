"""/metrics, in Prometheus's text format, for the owner. All is read when asked for, so it costs mail nothing."""

import asyncio
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway import __version__
from gateway.errors import NotFound, Refused
from gateway.post import credentials, trust
from gateway.post import relays as linked
from gateway.post.office import Office
from gateway.store import backups, events, gauges, outbox, relays, wake_log, wakes, webhooks
from gateway.store.database import Database
from gateway.web import signin

_TYPES = (events.RECEIVED, events.SENT, events.HELD, events.BOUNCED, events.THROTTLED)
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def create(office: Office) -> ASGIApp:
    return _Metrics(office)


class _Metrics:
    def __init__(self, office: Office) -> None:
        self._office = office
        self._started = os.path.getmtime(office.home.path("server.json"))
        self._events = Counter({(kind, level): 0 for kind in _TYPES for level in trust.LEVELS})
        self._counted: int | None = None
        self._counting = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != "/metrics" or scope["method"] not in ("GET", "HEAD"):
            raise NotFound("Ask for metrics with GET /metrics.")
        if not credentials.is_owner(await signin.bearer(self._office, scope)):
            raise Refused("Only the owner may read metrics. Use the key in the home's credentials/owner.")
        async with self._counting:
            text = await self._office.store.read(lambda db: "".join([*self._of_server(db), *_of_store(db)]))
        await Response(text, media_type=_CONTENT_TYPE)(scope, receive, send)

    def _of_server(self, db: Database) -> Iterator[str]:
        if self._counted is None:
            self._counted = gauges.last_event_before(db, int(self._started * 1e6))
        new, self._counted = gauges.events_after(db, self._counted)
        self._events.update(new)
        yield _family("agent_mail_build_info", "The release.", {__version__: 1}, "version")
        yield _family("agent_mail_events_total", "Events since the server started.", self._events, "type", "trust")
        yield _family("agent_mail_connections", "Open connections, over all doors.", self._office.access.connections)
        yield _family("process_start_time_seconds", "When the server started.", self._started)
        yield _family("process_cpu_seconds_total", "Its user and system time.", time.process_time())
        with suppress(OSError):  # Only Linux has these.
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            yield _family("process_resident_memory_bytes", "Its memory.", pages * os.sysconf("SC_PAGE_SIZE"))
            yield _family("process_open_fds", "Its open files.", len(os.listdir("/proc/self/fd")))


def _of_store(db: Database) -> Iterator[str]:
    sums, hooks = gauges.folder_sums(db), webhooks.every(db)
    sides = ("inbound", "outbound")
    up = {(row["address"], side): int(row[side] == relays.OK) for row in linked.status(db) for side in sides}
    queued = gauges.oldest_queued(db)
    for name, text, values, *labels in (
        ("accounts", "Accounts.", gauges.accounts_by_kind(db), "kind"),
        ("messages", "Messages in folders.", {name: total for name, total, _ in sums}, "folder"),
        ("unread_messages", "Unread messages.", {name: unread for name, _, unread in sums}, "folder"),
        ("outbox_messages", "Outside mail that waits.", outbox.counts(db), "state"),
        ("outbox_oldest_seconds", "The age of the oldest queued mail.", time.time() - queued / 1e6 if queued else 0),
        ("relay_up", "1 if this side of a relay works.", up, "relay", "side"),
        ("wakes_queued", "Wakes that wait.", sum(wakes.queued_counts(db).values())),
        ("wakes_running", "Workers at work.", wake_log.running_count(db)),
        ("webhook_retries", "Events to post again.", {h.uuid: webhooks.health(db, h.id).retrying for h in hooks}, "id"),
        ("unindexed_messages", "Messages that the search index lacks, up to 100,000.", gauges.unindexed(db)),
        ("store_bytes", "Disk space in use.", gauges.disk_bytes(db.home), "part"),
        ("disk_free_bytes", "Free space on the home's disk.", shutil.disk_usage(db.home.root).free),
        ("last_backup_timestamp_seconds", "When the last backup was made, or 0.", (backups.last_made(db) or 0) / 1e6),
    ):
        yield _family(f"agent_mail_{name}", text, values, *labels)


def _family(name: str, text: str, values: float | Mapping[Any, float], *labels: str) -> str:
    """With labels, `values` has their value, or a tuple of them, as its keys."""
    lines = [f"# HELP {name} {text}", f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"]
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        words = (word.replace("\\", "\\\\").replace('"', '\\"') for word in (key if isinstance(key, tuple) else [key]))
        pairs = ",".join(f'{label}="{word}"' for label, word in zip(labels, words, strict=True))
        lines.append(f"{name}{{{pairs}}} {value}" if pairs else f"{name} {value}")
    return "\n".join(lines) + "\n"
