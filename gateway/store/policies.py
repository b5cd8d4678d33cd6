"""The one look-up that contact policies add to every send. It is apart so that the command imports nothing else."""

from gateway.store.database import Database, remembered

POLICIES = OPEN, AUTO, CONTACTS_ONLY, BLOCK_ALL = "open", "auto", "contacts_only", "block_all"


@remembered
def has_one(db: Database, account_id: int) -> bool:
    return of_account(db, account_id) is not None


def of_account(db: Database, account_id: int) -> tuple[int, str] | None:
    """Its project's id and its policy, or None if it never registered."""
    found: tuple[int, str] | None = db.one(
        "SELECT project_id, contact_policy FROM profiles WHERE account_id = ?", account_id
    )
    return found
