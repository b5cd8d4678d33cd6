"""What a folder holds, for an import to compare with."""

from gateway.store.database import Database


def by_header_id(db: Database, mailbox_id: int) -> dict[str, list[int]]:
    """The messages under each Message-ID, or under "" if they have none."""
    found: dict[str, list[int]] = {}
    sql = "SELECT m.header_id, m.id FROM entries e CROSS JOIN messages m ON m.id = e.message WHERE e.mailbox_id = ?"
    for header_id, message in db.execute(sql, (mailbox_id,)):
        found.setdefault(header_id, []).append(message)
    return found
