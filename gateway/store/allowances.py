"""How much of each hourly allowance is used. Times are minutes since the epoch, by the provider's clock."""

from gateway.store.database import Database

HOUR = 60


def used(db: Database, keys: list[str], minute: int) -> tuple[float, ...]:
    # One minute ahead too, as a provider's servers do not file mail in exactly the order of its arrival.
    each = "(SELECT total(used) FROM allowances WHERE minute > ?1 AND minute <= ?2 AND key = ?)"
    return db.one(f"SELECT {', '.join([each] * len(keys))}", minute - HOUR, minute + 1, *keys) if keys else ()


def use(db: Database, keys: list[str], minute: int) -> None:
    sql = "INSERT INTO allowances VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET used = used + 1"
    db.executemany(sql, [(key, minute) for key in keys])


def starts_burst(db: Database, account_id: int, key: str, minute: int) -> bool:
    """Notes mail held back under this allowance. True if there was none in the hour before."""
    last = db.value("SELECT minute FROM bursts WHERE account_id = ? AND key = ?", account_id, key)
    if last != minute:
        db.execute("INSERT OR REPLACE INTO bursts VALUES (?, ?, ?)", (account_id, key, minute))
    return last is None or abs(minute - last) >= HOUR


def forget(db: Database, before: int) -> None:
    for table in ("allowances", "bursts"):
        db.execute(f"DELETE FROM {table} WHERE minute < ?", (before,))
