"""What every agent's command starts and ends with: the store, who is acting, and what to do next."""

from __future__ import annotations

from gateway.cli import ending, output
from gateway.errors import GatewayError, Invalid
from gateway.home import Home
from gateway.lean import TYPE_CHECKING
from gateway.mail import names
from gateway.store import database, imports, mailboxes, watches
from gateway.store.accounts import Account
from gateway.store.database import Database

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any


class Store:
    """The store, with whatever agent-mail-cli's mailbox has gained."""

    def __enter__(self) -> Database:
        self._db = database.connect(Home())
        try:
            take_in(self._db)
        except BaseException:
            self._db.close()
            raise
        return self._db

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        ending.release(self._db)
        if error and (explained := self._db.explained(error)) is not error:
            raise explained from None


def take_in(db: Database) -> None:
    if imports.is_present() and imports.has_changed(db):
        from gateway.post import importing

        importing.run(db)


def advice(db: Database, agent: Account) -> dict[str, object]:
    """`reachable` and `next`, from the present state."""
    from gateway.store import overview  # `send` has no need of it.

    unread, unacked = overview.backlog(db, mailboxes.standard(db, agent.id, mailboxes.INBOX))
    armed, name = watches.is_armed(db, agent.id), names.identity(agent.name)
    steps = {f"read {name}": unread, f"ack {name} --all": unacked, f"watch {name}": not armed}
    return {"reachable": armed, "next": [f"agent-mail {step}" for step, due in steps.items() if due]}


def show_or_undo(db: Database, result: Callable[[], object], undo: Callable[[], object]) -> None:
    """For a change that has committed. If the caller cannot be told of it, it is taken back."""
    try:
        output.show(result())
    except BaseException as error:
        try:
            with db.transaction():
                undo()
        except GatewayError:
            raise Invalid(f"{error}. The mail stays marked; see it again with read --all.") from None
        raise


def fields(given: str | None, known: Sequence[str]) -> list[str]:
    """The names in a --fields value."""
    wanted = [name.strip() for name in (given or "").split(",") if name.strip()]
    if unknown := [name for name in wanted if name not in known]:
        raise Invalid(f"Unknown --fields: {', '.join(unknown)[:200]}. Choose from: {', '.join(known)}.")
    return wanted


def picked(row: dict[str, Any], wanted: Sequence[str]) -> dict[str, Any]:
    if not wanted:
        return row
    # The sender's words never come without their warning, nor a cut body without the way to the rest.
    theirs = ("subject", "body", "attachments", "recipient", "to", "cc")
    kept = ["warning"] * any(name in wanted for name in theirs) + ["more"] * ("body" in wanted)
    return {name: row.get(name) for name in wanted} | {name: row[name] for name in kept if name in row}
