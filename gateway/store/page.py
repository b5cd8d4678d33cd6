"""The little that only the web page asks of the store."""

from gateway.store import accounts
from gateway.store.database import Database

# The kind of credential that the page's links and sessions are.
KIND = "page"


def end_sessions(db: Database) -> None:
    db.execute("DELETE FROM credentials WHERE kind = ?", (KIND,))
    db.touched.add(accounts.TOPIC)


def stamp(db: Database) -> int:
    """For one connection, a number that changes whenever another has committed."""
    version: int = db.value("PRAGMA data_version")
    return version
