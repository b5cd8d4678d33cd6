"""Writes an account's folders as mbox or Maildir."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gateway.errors import Conflict, NotFound
from gateway.store import changes, entries, indexer, mailboxes
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.mailboxes import Mailbox
from gateway.transfer import maildir, mbox, sources
from gateway.transfer.saved import Saved

MBOX, MAILDIR = "mbox", "maildir"

_CHUNK = 1000


class Export:
    def __init__(self, db: Database, report: Callable[[str, int, int], None]) -> None:
        self._db, self._report = db, report
        self._done = self._total = 0
        self.exported: dict[str, int] = {}
        self.problems: list[str] = []

    def run(self, account: Account, names: Sequence[str], target: Path, kind: str) -> None:
        """One state of the account, which appears whole or not at all. A target named *.mbox is one file."""
        is_file = kind == MBOX and is_mbox_name(target)
        if os.path.lexists(target) and (is_file or not target.is_dir() or any(target.iterdir())):
            raise Conflict(f"{target} exists already. Choose a new name.")
        with tempfile.TemporaryDirectory("", ".export-", target.parent) as work, self._db.snapshot():
            chosen, draft = _chosen(self._db, account, names), Path(work, "export")
            self._total = sum(folder.total for folder in chosen)
            if not is_file:
                draft.mkdir(0o700)
            for folder in chosen:
                if kind == MAILDIR:
                    # One folder that was asked for is the Maildir itself.
                    name = mailboxes.INBOX if len(names) == 1 else folder.name
                    if left_out := maildir.write(draft, name, self._messages(folder)):
                        words = " ".join(sorted(left_out))
                        self.problems.append(f"{folder.name}: a Maildir holds 26 labels. Use mbox to keep: {words}")
                elif is_file or folder.total:
                    path = draft if is_file else draft / _file_name(folder.name)
                    path.touch(0o600, exist_ok=is_file)
                    with path.open("ab") as file:
                        file.writelines(map(mbox.written, self._messages(folder)))
            os.sync()  # The user may now delete the mail here.
            draft.replace(target)

    def _messages(self, folder: Mailbox) -> Iterator[Saved]:
        uids = changes.uids(self._db, folder.id)
        for start in range(0, len(uids), _CHUNK):
            for entry in entries.by_uids(self._db, folder.id, uids[start : start + _CHUNK]):
                self._done += 1
                self._report("Exporting", self._done, self._total)
                if (raw := indexer.raw_of(self._db, entry.message)) is None:
                    self.problems.append(f"{folder.name}, UID {entry.uid}: its file is lost. Run: agent-mail doctor")
                    continue
                if entry.bcc:  # Only the sender's entry has them, and a mail client's Sent folder shows them so.
                    raw = b"Bcc: %b\r\n%b" % (entry.bcc.replace("\n", ",\r\n ").encode(), raw)
                self.exported[folder.name] = self.exported.get(folder.name, 0) + 1
                yield Saved(raw, entry.flags, entry.keywords.split(), entry.received // 1_000_000)


def is_mbox_name(path: Path) -> bool:
    return path.suffix.lower() in (".mbox", ".mbx")


def _chosen(db: Database, account: Account, names: Sequence[str]) -> list[Mailbox]:
    own = {folder.name: folder for folder in mailboxes.of_account(db, account.id)}
    wanted = dict.fromkeys(name if name in own else sources.standard(name) for name in names)
    if unknown := [name for name in wanted if name not in own]:
        raise NotFound(f"{account.address} has no folder {unknown[0]}. It has: {', '.join(list(own)[:50])}")
    return [own[name] for name in wanted or own]


def _file_name(folder: str) -> str:
    """The account chose the name, so it must not lead out of the target, nor hide the file."""
    return re.sub(r'^\.|[%/\\:*?"<>|]', lambda found: f"%{ord(found[0]):02X}", folder) + ".mbox"
