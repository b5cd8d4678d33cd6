"""Reads and checks what a command that writes mail was given."""

from __future__ import annotations

import json
import os
import sys

from gateway import clock
from gateway.cli import table
from gateway.cli.arguments import Args, Problems
from gateway.errors import Invalid, TooLarge
from gateway.home import Home
from gateway.mail import names
from gateway.mail.writing import File

_CONTROLS = frozenset(map(chr, range(0x20))) - {"\t", "\n", "\r"}
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_FURTHEST_SECONDS = 100 * 365 * 86400


def body(home: Home, args: Args) -> str | None:
    """None if neither flag was given."""
    path, text = args["body-file"], args["body"]
    if path is not None and text is not None:
        raise Invalid("Cannot use both --body and --body-file. Choose one.")
    if path is not None:
        try:
            text = _contents(home, "--body-file", path).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise Invalid(
                f"--body-file is not valid UTF-8 (at byte {error.start}): {path}. Save it as UTF-8, or use --attach."
            ) from None
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text is None else str(text).replace("\r\n", "\n")


def check_text(problems: Problems, subject: str, text: str, between_agents: bool) -> None:
    for name, value in (("subject", subject), ("body", text)):
        if not _CONTROLS.isdisjoint(value):
            hint = " If the file is UTF-16, save it as UTF-8." * ("\0" in value)
            problems.append(f"The {name} contains control characters. Remove them, or use --attach.{hint}")
    if between_agents and len(subject) > table.SUBJECT_CHARACTERS:
        problems.append(
            f"Subject is {len(subject)} characters; the limit is {table.SUBJECT_CHARACTERS}. Put detail in the body."
        )
    if between_agents and len(text) > table.BODY_CHARACTERS:
        problems.append(
            f"Body is {len(text)} characters; the limit is {table.BODY_CHARACTERS} between agents. Write it to a file, "
            "pass that with --ref PATH, and say here only what happened and what to do. Do not split it up."
        )


def refs(args: Args, problems: Problems) -> list[str] | None:
    """Resolved and absolute; None if none were given."""
    paths, flag = args["ref"], "--ref"
    if args["refs"]:
        if paths:
            problems.append("Cannot use both --ref and --refs. Use --ref, once for each path.")
        paths, flag = problems.check(_array, args["refs"]), "--refs"
        if paths is None:
            return None
    elif not paths:
        return None
    resolved = [os.path.realpath(path) if path.strip() and "\0" not in path else "" for path in paths]
    for path, full in zip(paths, resolved, strict=True):
        if not full:
            problems.append(f"{flag} contains an empty path. Name a file or folder that exists.")
        elif not os.path.exists(full):
            problems.append(
                f"{flag} entry does not exist: {path} (resolved to {full}). Write it first, or mend the path."
            )
    return resolved


def files(home: Home, args: Args, problems: Problems) -> list[File]:
    found = [(path, problems.check(_contents, home, "--attach", path)) for path in args["attach"]]
    return [File(os.path.basename(path), data) for path, data in found if data is not None]


def wake(given: list[str], recipients: list[str]) -> list[str] | str:
    words = [word.strip().lower() for text in given for word in text.split(",")]
    if words in (["all"], ["none"]):
        return "all" if words == ["all"] else []
    named = [names.local_name(word) or word for word in words]
    if unknown := [name for name in named if recipients and name not in map(names.local_name, recipients)]:
        raise Invalid(
            f"--wake names {names.identity(unknown[0])[:100]}, who is no recipient. Use recipients, all or none."
        )
    return named


def moment(text: str) -> int:
    """The time that --send-at names."""
    from datetime import datetime

    amount, unit = text[1:-1], text[-1:].lower()
    try:
        if text.startswith("+") and unit in _UNITS and amount.isdecimal():
            seconds = float(int(amount[:12]) * _UNITS[unit])
        else:
            given = datetime.fromisoformat(text.strip().upper())
            if given.tzinfo is None:
                raise Invalid(f"--send-at {text} has no time zone. End it with Z for UTC, or an offset such as +02:00.")
            seconds = given.timestamp() - clock.now() / 1e6
            if -60 < seconds < _FURTHEST_SECONDS:
                return round(given.timestamp() * 1e6)
    except ValueError:
        raise Invalid(f"--send-at {text[:50]!r} is no time. Use 2030-01-31T09:00Z, or +30m, +2h, +1d.") from None
    if not 0 <= seconds < _FURTHEST_SECONDS:
        raise Invalid(f"--send-at {text} is {'in the past' if seconds < 0 else 'too far off'}. Check the date.")
    return clock.after(seconds)


def _array(text: str) -> list[str]:
    try:
        paths = json.loads(text)
    except (ValueError, RecursionError):
        paths = None
    if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        raise Invalid(f"--refs must be a JSON array of strings, got {text[:200]!r}. Or use --ref, once for each path.")
    return paths


def _contents(home: Home, flag: str, path: str) -> bytes:
    limit = home.settings.limits.message_bytes
    try:
        if path == "-" and flag == "--body-file":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(limit + 1)
    except FileNotFoundError:
        raise Invalid(f"{flag} not found: {path}. Check the path.") from None
    except OSError as error:
        raise Invalid(f"Cannot read {flag} {path}: {error.strerror}. Name a file that you can read.") from None
    if len(data) > limit:
        raise TooLarge(f"{flag} {path} is over the limit of {limit} bytes. Point to it with --ref instead.")
    return data
