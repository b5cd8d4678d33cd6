"""Reading a mailbox whose server may refuse a message, answer without it, or hang up over it."""

import asyncio
import time
from collections.abc import Sequence
from typing import Literal

from relay import folders, imapwire
from relay.failures import Action, Failure
from relay.imap import HEADER_LIMIT, Imap
from relay.imapwire import Response
from relay.keys import Keys
from relay.office import IDENTITY_FIELDS

# Keeps a command with scattered UIDs under the 8,192 bytes that every server should take (RFC 7162 §4).
MAX_UIDS = 700
_TRIES = 2
_MAX_WITHHELD = 20
_CLOCK_SKEW = 3600


class Session:
    """Use with `async with`. UIDs given to it are those of the folder last opened."""

    imap: Imap

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._open: tuple[str, int] | None = None
        self._folders: Sequence[imapwire.Folder] = ()

    async def __aenter__(self) -> "Session":
        self.imap = await self._keys.sign_in(Imap.open)
        return self

    async def __aexit__(self, *error: object) -> None:
        self.imap.close()

    async def find(self, use: Literal["junk", "sent"]) -> str | None:
        """Many servers make these folders on first use, so one that is missing is asked for again."""
        if not folders.find(self._folders, use):
            self._folders = await self.imap.folders()
        return folders.find(self._folders, use)

    async def open(self, folder: str) -> int:
        """Returns the folder's UIDVALIDITY."""
        self._open = folder, await self.imap.examine(folder)
        return self._open[1]

    async def open_special(self, use: Literal["junk", "sent"]) -> int | None:
        """None if there is no such folder, or it cannot be opened just now. Then no folder is open."""
        folder = await self.find(use)
        try:
            return await self.open(folder) if folder else None
        except Failure as failure:
            if failure.concerns_account or not self.imap.connected:
                raise
            self._folders = ()
            return None

    async def reopen(self, folder: tuple[str, int] | None) -> None:
        """Go back to a folder, as `opened` gave it, in the middle of work on its UIDs."""
        if folder and await self.open(folder[0]) != folder[1]:
            raise Failure(Action.RETRY, "The provider renumbered the folder", "The relay reads it again.")

    @property
    def opened(self) -> tuple[str, int] | None:
        return self._open

    async def fetch(
        self, uids: Sequence[int], section: str, items: str = "", limit: int = HEADER_LIMIT
    ) -> tuple[dict[int, Response], dict[int, str]]:
        """What came, and why not for each message that is still there and was withheld at every try."""
        found: dict[int, Response] = {}
        withheld: dict[int, str] = {}

        async def attempt(some: Sequence[int]) -> str:
            try:
                await self.imap.fetch(some, section, found, items, limit)
            except Failure as failure:
                await self._recover(failure)
                return str(failure)
            finally:
                if not section:  # An empty message has no routing fields, so this one is not really empty.
                    for uid in some:
                        if uid in found and not found[uid].literal:
                            del found[uid]
            return "The provider answered without the message"

        pending = list(uids)
        while pending:
            await attempt(pending)
            if pending := [uid for uid in pending if uid not in found]:
                listed = set(await self.imap.search(f"UID {imapwire.uid_set(pending)}"))
                pending = [uid for uid in pending if uid in listed]
            if not pending:
                break
            # The first that is missing may be what ended the command, so it gets its tries alone.
            suspect = pending.pop(0)
            for _ in range(_TRIES):
                await asyncio.sleep(self._keys.timing.again)
                why = await attempt([suspect])
                if suspect in found:
                    break
            else:
                withheld[suspect] = why
                if len(withheld) > _MAX_WITHHELD and not found:  # The trouble is the server's, not a message's.
                    raise Failure(Action.RETRY, why, "It should pass by itself.")
        return found, withheld

    async def sent_since(self, moment: float, known: dict[int, bytes]) -> bool:
        """Open the Sent folder, and add the identity fields of what was filed since. False if some are unknown."""
        if await self.open_special("sent") is None:
            return False
        start = min(moment, time.time()) - _CLOCK_SKEW
        uids = [uid for uid in await self.imap.search(imapwire.since(start)) if uid not in known]
        complete = True
        for first in range(0, len(uids), MAX_UIDS):
            found, withheld = await self.fetch(uids[first : first + MAX_UIDS], f"HEADER.FIELDS ({IDENTITY_FIELDS})")
            known.update((uid, response.literal or b"") for uid, response in found.items())
            complete = complete and not withheld
        return complete

    async def _recover(self, failure: Failure) -> None:
        """Make the connection work again after one message's trouble. Raises if the trouble is wider than that."""
        if failure.concerns_account:
            raise failure
        if not self.imap.connected:
            self.imap = await self._keys.sign_in(Imap.open)
            await self.reopen(self._open)
