"""Checks of the home and the store."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from gateway import clock
from gateway.doctor.findings import FAILED, OK, WARNING, Finding, some
from gateway.home import Home
from gateway.store import backups, census, checks, gauges
from gateway.store.database import Database

_MB = 1024 * 1024
_BACKUP_DAYS = 30


def privacy(home: Home) -> Iterator[Finding]:
    root = Path(home.root)
    if os.name != "posix" or not root.exists():
        return
    quoted = shlex.quote(home.root)
    paths = [root, *root.glob("*"), *root.glob("credentials/*"), *root.glob("certs/*")]
    # A link may lead to a file that is only read, as one to config.toml does.
    if barred := [str(p) for p in paths if p.exists() and p.name != "config.toml" and not os.access(p, os.W_OK)]:
        cure = f"Run this as the server's user. If that is you: chown -R $(id -u) {quoted}; chmod -R u+w {quoted}"
        yield Finding("home", FAILED, f"You cannot write to {some(barred)}.", cure)
    elif root.stat().st_mode & 0o077:
        yield Finding("home", FAILED, "Other users can enter the home.", f"chmod -R go= {quoted}")
    else:
        yield Finding("home", OK, "Only its owner can enter it.")


def disk(home: Home) -> Iterator[Finding]:
    if os.path.isdir(home.root):
        free, least = shutil.disk_usage(home.root).free, 2 * home.settings.limits.message_bytes
        detail = f"Mail takes {sum(gauges.disk_bytes(home).values()) / _MB:,.1f} MB, and {free // _MB:,} MB are free."
        if free > 10 * least:
            yield Finding("disk", OK, detail)
        else:
            cure = "Free some space, or delete mail and run: agent-mail compact"
            yield Finding("disk", FAILED if free < least else WARNING, detail, cure)


def store(db: Database) -> Iterator[Finding]:
    if faults := checks.faults(db):
        cure = "Save what can be read with `agent-mail export`, then: agent-mail restore FILE --replace"
        yield Finding("store", FAILED, f"{some(faults)}.", cure)
    else:
        yield Finding("store", OK, f"It is sound. Messages: {census.message_count(db):,}.")


def backup(db: Database) -> Iterator[Finding]:
    made = backups.last_made(db)
    detail = f"The last was made on {clock.iso(made)[:10]}." if made else "None has been made."
    if (made or 0) > clock.after(-_BACKUP_DAYS * 86400) or not census.message_count(db):
        yield Finding("backup", OK, detail)
    else:
        yield Finding("backup", WARNING, detail, "agent-mail backup FOLDER")
