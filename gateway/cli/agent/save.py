"""`save`. A sender names an attachment, so its name may not lead out of the folder, nor replace or hide a file."""

from __future__ import annotations

import os
import re

from gateway.cli.agent import session, shown
from gateway.cli.arguments import Args, Problems
from gateway.errors import Invalid
from gateway.mail import text
from gateway.post import acting, reading
from gateway.store import messages

_MAX_NAME_BYTES = 200
_WINDOWS_DEVICES = r"(?i)(?:con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]|conin\$|conout\$) *(?:\..*)?"


def run(args: Args) -> dict[str, object]:
    with session.Store() as db:
        message = reading.find(db, acting.agent(db, args["agent"]), args["message_id"]).message
        raw, problems = messages.raw(db, message), Problems()
        chosen = [
            problems.check(reading.attachment, db, message, number) for number in dict.fromkeys(args["attachment"])
        ]
    found = [one for one in chosen if one] if chosen else text.attachments(raw)
    if args["raw"] and chosen:
        problems.append("Cannot use both --raw and --attachment. Choose one.")
    elif not (args["raw"] or found or chosen):
        problems.append("The message has no attachments. To save the message itself, add --raw.")
    problems.report("save")
    folder = os.path.abspath(args["into"])
    files = [(f"{message.uuid}.eml", raw)] if args["raw"] else ((one.filename, one.data()) for one in found)
    try:
        os.makedirs(folder, exist_ok=True)
        saved = [{"path": _write(folder, name, data), "size": len(data)} for name, data in files]
    except OSError as error:
        raise Invalid(f"Cannot write into {folder}: {error.strerror}. Give --into a folder of yours.") from None
    return {"id": message.uuid, "files": saved, **shown.warning(message)}


def safe_name(name: str) -> str:
    """Safe on every system. A leading dot would make a file that tools obey, and a leading dash a flag."""
    name = re.sub(r'^[.\-~ ]|[\x00-\x1f<>:"/\\|?*]', "_", name)
    stem, extension = os.path.splitext(name)
    extension = extension[:20]
    stem = stem.encode()[: _MAX_NAME_BYTES - len(extension.encode())].decode(errors="ignore")
    name = (stem + extension).rstrip(". ") or "_"
    return "_" + name if re.fullmatch(_WINDOWS_DEVICES, name) else name


def _write(folder: str, name: str, data: bytes) -> str:
    stem, extension = os.path.splitext(safe_name(name))
    path, copy = os.path.join(folder, stem + extension), 1
    while os.path.lexists(path):
        copy += 1
        path = os.path.join(folder, f"{stem}-{copy}{extension}")
    with open(path, "xb") as file:  # "x" follows no link that has appeared since.
        file.write(data)
    return path
