"""Makes a new store, and brings an older one to this release's format."""

import os
import sqlite3
import time
from pathlib import Path

from gateway import ids
from gateway.errors import Conflict
from gateway.mail import names
from gateway.store import accounts, database, serving
from gateway.store.database import Database

# STEPS[n] is the SQL that turns format n into format n + 1. schema/ always holds the newest format whole.
STEPS: dict[int, str] = {}


def bring_up_to_date(db: Database) -> None:
    if not db.value("PRAGMA user_version"):
        db.when_free("PRAGMA auto_vacuum = INCREMENTAL")
        db.when_free("PRAGMA journal_mode = WAL")
    with db.transaction():
        # Read under the lock: of several first uses at once, only one does the work.
        version = db.value("PRAGMA user_version")
        if version > database.VERSION:
            raise Conflict(
                f"The store in {db.home.root} has format {version}, and this release reads up to {database.VERSION}. "
                "Upgrade agent-mail-gateway."
            )
        if version == 0:
            _create(db)
        elif version < database.VERSION:
            if serving.running(db.home):
                raise Conflict("The store needs upgrading, but an older server is using it. Stop that server first.")
            for step in range(version, database.VERSION):
                _run(db, STEPS[step])
        db.execute(f"PRAGMA user_version = {database.VERSION}")


def _create(db: Database) -> None:
    for script in sorted((Path(__file__).parent / "schema").glob("*.sql")):
        _run(db, script.read_text(encoding="utf-8"))
    # UIDVALIDITY starts from the clock, so that a client can tell a rebuilt store from the old one.
    facts = {"uidvalidity": int(time.time()), "salt": os.urandom(16), "store_id": ids.new_uuid()}
    db.executemany("INSERT INTO facts VALUES (?, ?)", facts.items())
    accounts.create(db, names.OWNER, accounts.OWNER, accounts.ADDED)


def _run(db: Database, script: str) -> None:
    """executescript would commit first, and so give up the lock."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
    db.execute(statement)
