"""Turns the paths that agents write into the one form that is reserved: relative to the project, in NFC."""

from __future__ import annotations

import os
import re
import unicodedata

from gateway.coordination import globs
from gateway.errors import Invalid, TooLarge
from gateway.lean import TYPE_CHECKING
from gateway.store.projects import Project

if TYPE_CHECKING:
    from collections.abc import Sequence

MAX_PATTERNS = 1000
_MAX_LENGTH = 1024
_CHOICE = r"(?<!\\)\{([^{}]*,[^{}]*)\}"


def normal(project: Project, given: Sequence[str]) -> dict[str, bool]:
    """Each pattern, and whether it is taken to name a folder."""
    found: dict[str, bool] = {}
    waiting = list(reversed(given))
    for _ in range(3 * MAX_PATTERNS):
        if not waiting or len(found) > MAX_PATTERNS:
            break
        text = waiting.pop()
        if len(text) > _MAX_LENGTH:
            raise TooLarge(f"A path can have {_MAX_LENGTH} characters at most. Reserve a folder above it.")
        # Git knows no {ts,tsx}, but agents write it, and it would silently cover nothing.
        if choice := re.search(_CHOICE, text):
            waiting += [text[: choice.start()] + one + text[choice.end() :] for one in reversed(choice[1].split(","))]
        else:
            pattern = _relative(project, text)
            found[pattern] = text.endswith("/") or _is_folder(project, pattern)
    if waiting or len(found) > MAX_PATTERNS:
        raise TooLarge(f"One call takes {MAX_PATTERNS} paths at most. Use a glob such as src/auth/**.")
    return found


def _relative(project: Project, text: str) -> str:
    if not text.strip() or re.search("[\0\ud800-\udfff]", text):
        raise Invalid(f"{text!r} is not a path. Give a path or glob such as src/auth/** or README.md.")
    # A backslash before a letter escapes nothing, so it is Windows's separator.
    path = unicodedata.normalize("NFC", re.sub(r"\\(?=[\w.])|(?<=\w)\\(?=\*\*|\*\.)|(?<=\*\*)\\", "/", text))
    if is_absolute(path):
        root = unicodedata.normalize("NFC", project.human_key).rstrip("/") + "/"
        inside = [one for one in (path, os.path.realpath(path)) if (one + "/").startswith(root)]
        path = inside[0][len(root) :] if inside else ".."
    names: list[str] = []
    for name in path.split("/"):
        if name == ".." and not names:
            raise Invalid(f"{text!r} is outside the project. Give a path relative to {project.human_key}.")
        if name == "..":
            names.pop()
        elif name not in ("", "."):
            names.append(name)
    return "/".join(names) or "**"


def is_absolute(path: str) -> bool:
    """Here or on Windows, since an agent may be on another machine."""
    return path.startswith("/") or (path[1:3] == ":/" and path[0].isalpha())


def _is_folder(project: Project, pattern: str) -> bool:
    if not globs.is_plain(pattern):
        return False
    path = os.path.join(project.human_key, pattern)
    if project.confirmed and os.path.lexists(path):
        return os.path.isdir(path) and not os.path.islink(path)
    # Not made yet, or on another machine: src/auth is likely a folder, and auth.py or Makefile a file.
    name = pattern.rpartition("/")[2]
    return "." not in name and not name[0].isupper()
