"""The rules for mail that leaves the machine. `send` asks here about every outside address."""

from __future__ import annotations

from gateway.errors import Refused
from gateway.lean import TYPE_CHECKING
from gateway.post.letters import Letter
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.messages import Message

if TYPE_CHECKING:
    from collections.abc import Sequence


def tagged_name(db: Database, address: str) -> str | None:
    """The account name in a linked account's plus address, or None for any other address."""
    return None


def check_recipient(db: Database, sender: Account, address: str) -> str:
    """The address in its normal form, if this sender may queue mail to it."""
    raise Refused(f"{address} is an outside address, and no relay is linked. Link one: agent-mail relay add ADDRESS")


def screen(letter: Letter) -> Sequence[str]:
    """The secrets found in a letter, by kind. It needs no store, so it runs before the transaction."""
    return ()


def queue(db: Database, message: Message, sender: Account, addresses: Sequence[str], secrets: Sequence[str]) -> str:
    """Put a message in the outbox. Returns why it is held, or "" if it will go out."""
    raise NotImplementedError
