"""The Maildir format, with Maildir++ folders and Dovecot's file of keywords."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from string import ascii_lowercase

from gateway.mail import utf7
from gateway.store import entries, mailboxes
from gateway.transfer import saved
from gateway.transfer.saved import Saved

PARTS = ("cur", "new", "tmp")

_FLAGS = {"D": entries.DRAFT, "F": entries.FLAGGED, "R": entries.ANSWERED, "S": entries.SEEN, "T": entries.DELETED}
_KEYWORDS = "dovecot-keywords"
# Windows has no colon in a file's name, so programs there use another mark.
_INFO = re.compile(r"[:;!_\uf022\uf03a]2,([A-Za-z]*)$")
_STAMP = re.compile(r"\d{9,10}(?=[._])")


def is_one(folder: Path) -> bool:
    """A copy may have lost its empty parts."""
    return (folder / "cur").is_dir() or (folder / "new").is_dir()


def folder_name(name: str) -> str:
    """`.Work.2024` is Work/2024."""
    try:
        return "/".join(map(utf7.decode, name[1:].split(".")))
    except ValueError:
        return name[1:].replace(".", "/")


def listed(folder: Path) -> list[tuple[str, int, Saved]]:
    """Each message's path, size and state, without its bytes. Oldest first."""
    keywords = {}
    if (table := folder / _KEYWORDS).is_file():
        lines = re.findall(r"(?m)^(\d+) (\S+)", table.read_text("utf-8-sig", "replace"))
        keywords = {ascii_lowercase[int(number)]: word for number, word in lines if int(number) < 26}
    found = []
    for file in (file for part in PARTS[:2] if (folder / part).is_dir() for file in os.scandir(folder / part)):
        if file.is_file() and not file.name.startswith("."):
            info, stamp, stat = _INFO.search(file.name), _STAMP.match(file.name), file.stat()
            letters = info[1] if info else ""
            # Copying a file moves its time forward, and syncing an old mailbox does so to its name.
            received = min(stat.st_mtime, int(stamp[0])) if stamp else stat.st_mtime
            words = [keywords[letter] for letter in letters if letter in keywords]
            found.append((file.path, stat.st_size, Saved(b"", saved.flags_of(letters, _FLAGS), words, received)))
    return sorted(found, key=lambda one: (one[2].received, one[0]))


def write(root: Path, name: str, messages: Iterable[Saved]) -> set[str]:
    """Write one folder. Returns the keywords for which the format's 26 letters did not last."""
    # A dot parts the levels, so one in a name is written as UTF-7, as Courier does.
    levels = (utf7.encode(level).replace(".", "&AC4-") for level in name.split("/"))
    folder = root if name == mailboxes.INBOX else root / f".{'.'.join(levels)}"
    for path in (folder, *(folder / part for part in PARTS)):
        path.mkdir(0o700, exist_ok=True)
    numbers: dict[str, int] = {}
    for serial, message in enumerate(messages, 1):
        used = sorted(numbers.setdefault(word, len(numbers)) for word in message.keywords)
        letters = saved.letters_of(message.flags, _FLAGS) + "".join(ascii_lowercase[n : n + 1] for n in used)
        received, mark = int(message.received or 0), ";" if os.name == "nt" else ":"
        file = f"{folder}/cur/{max(received, 0)}.Q{serial:09}.agent-mail{mark}2,{letters}"
        _write(file, message.raw.replace(b"\r\n", b"\n"))
        os.utime(file, (received, received))
    if numbers:
        _write(str(folder / _KEYWORDS), "".join(f"{n} {word}\n" for word, n in numbers.items() if n < 26).encode())
    return {word for word, number in numbers.items() if number >= 26}


def _write(path: str, data: bytes) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
