"""The broadcasts that an identity gets when the command first names it."""

from gateway.store.database import Database
from gateway.store.messages import COLUMNS, Message


def add(db: Database, message: Message) -> None:
    db.execute("INSERT INTO broadcasts VALUES (?)", (message.id,))


def kept(db: Database) -> list[Message]:
    """Those that some account still has, oldest first."""
    rows = db.execute(
        f"SELECT {COLUMNS} FROM broadcasts c CROSS JOIN messages m ON m.id = c.message"
        " WHERE EXISTS (SELECT 1 FROM entries WHERE message = m.id) ORDER BY c.message"
    )
    return list(map(Message._make, rows))
