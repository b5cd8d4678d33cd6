"""Files saved mail in an account's folders.

A file proves nothing about who wrote what is in it, so all of it has a stranger's trust. It is not new mail, so there
is no event and no wake. What a folder has already is passed over, so an import that was stopped can be run again.
"""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

from gateway import clock
from gateway.errors import Invalid, NotFound, Refused
from gateway.mail import headers
from gateway.post import deliver, folders, letters, shelving, trust
from gateway.post.letters import Letter
from gateway.store import contents, database, entries, indexer, labels, mailboxes
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.transfer import mbox, saved, sources
from gateway.transfer.saved import Saved

DOOR = "import"

_BATCH_MESSAGES = 500
_BATCH_BYTES = 16_000_000
_LISTED_PROBLEMS = 100


class _Folder:
    """What a folder had before the import. Only messages with a Message-ID that comes up are read."""

    def __init__(self, db: Database, mailbox_id: int) -> None:
        self.id, self._db = mailbox_id, db
        self._unread = contents.by_header_id(db, mailbox_id)
        self._had: dict[str, Counter[bytes]] = {}

    def claim(self, letter: Letter) -> bool:
        """Whether it has this one. Each copy here stands for one in the file, so twins there both come in."""
        if found := self._unread.pop(letter.header_id, None):
            self._had[letter.header_id] = Counter(_digest(indexer.raw_of(self._db, one) or b"") for one in found)
        if (had := self._had.get(letter.header_id)) and had[digest := _digest(letter.raw)]:
            had[digest] -= 1
            return True
        return False


class Import:
    def __init__(self, db: Database, account: Account, into: str, mark_read: bool) -> None:
        self._db, self._account, self._into = db, account, sources.standard(into.strip("/"))
        self._flags = entries.SEEN if mark_read else 0
        self._folders: dict[str, _Folder] = {}
        self.imported: Counter[str] = Counter()
        self.already_there = self.failed = 0
        self.problems: list[str] = []

    def run(self, paths: list[Path], report: Callable[[str, int, int], None]) -> None:
        if self._into:
            self._folder(self._into)
        batch: list[tuple[str, Letter, Saved]] = []
        size = 0
        for prepared in self._prepared([one for path in paths for one in sources.under(path)], report):
            batch.append(prepared)
            size += len(prepared[1].raw)
            if len(batch) == _BATCH_MESSAGES or size > _BATCH_BYTES:
                self._file(batch)
                batch, size = [], 0
                time.sleep(2 * database.RETRY_SECONDS)  # Another writer's turn.
        self._file(batch)

    def _prepared(
        self, files: list[sources.Source], report: Callable[[str, int, int], None]
    ) -> Iterator[tuple[str, Letter, Saved]]:
        home, done, total = self._db.home, 0, sum(source.size for source in files)
        for source in files:
            for where, message, problem, share in sources.read(source, home.settings.limits.message_bytes):
                report("Importing", done + int(source.size * share), total)
                try:
                    if message is None:
                        raise Invalid(problem)
                    name = "/".join(filter(None, (self._into, message.folder or source.folder))) or mailboxes.INBOX
                    folder, letter = self._folder(name), letters.as_written(home, message.raw)
                except (Invalid, Refused) as error:
                    self.failed += 1
                    self.problems += [f"{where}: {error}"] * (self.failed <= _LISTED_PROBLEMS)
                    continue
                if folder.claim(letter):
                    self.already_there += 1
                    letters.discard(home, letter)
                else:
                    yield name, letter, message._replace(raw=b"")
            done += source.size

    def _folder(self, name: str) -> _Folder:
        if name not in self._folders:
            with self._db.transaction():
                try:
                    mailbox_id = folders.get_own(self._db, self._account, name).id
                except NotFound:
                    mailbox_id = folders.create(self._db, self._account, name)
            self._folders[name] = _Folder(self._db, mailbox_id)
        return self._folders[name]

    def _file(self, batch: list[tuple[str, Letter, Saved]]) -> None:
        db = self._db
        with db.transaction():
            for name in {name for name, _, _ in batch}:
                if not mailboxes.by_id(db, self._folders[name].id):
                    raise NotFound(f"The folder {name} was deleted during the import. Run it again.")
            for name, letter, state in batch:
                received = _received(letter, state)
                message = deliver.record(db, letter, trust.STRANGER, DOOR, created=received)
                entries.add(
                    db,
                    *(self._folders[name].id, message.id, message.size, entries.FILED),
                    flags=state.flags | self._flags,
                    keywords=_keywords(state),
                    received=received,
                )
        self.imported.update(name for name, _, _ in batch)


def _digest(raw: bytes) -> bytes:
    """Of what stays the same through an export in any format."""
    block, rest = saved.split(raw)
    return hashlib.sha256(headers.without(block, *mbox.STATE_FIELDS, b"bcc").rstrip() + rest.rstrip()).digest()


def _received(letter: Letter, state: Saved) -> int:
    seconds = state.received
    if seconds is None:
        with suppress(ValueError, OverflowError, IndexError):
            seconds = mktime_tz(parsed) if (parsed := parsedate_tz(letter.headers.text(b"date")[:200])) else None
    return max(1, int(seconds * 1_000_000)) if seconds is not None and 0 <= seconds < time.time() else clock.now()


def _keywords(state: Saved) -> list[str]:
    """Those that are not IMAP atoms yet are spelled as labels are. None may say that the gateway holds the message."""
    found, room = [], shelving.MAX_KEYWORD_BYTES
    for word in state.keywords:
        with suppress(Invalid):
            if word.lower() != entries.ACKED.lower():
                word = "=".join(part and labels.keyword(part) for part in word.split("="))
            if word and word.lower() != "held" and (room := room - len(word) - 1) >= 0:
                found.append(word)
    return found
