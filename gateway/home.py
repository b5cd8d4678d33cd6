"""The home folder: where each file lives, and how one is written so that it is private and survives a crash."""

from __future__ import annotations

import os

from gateway import settings
from gateway.errors import Invalid
from gateway.lean import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Mapping


class Home:
    """A home and its settings. Making one reads config.toml and creates nothing."""

    def __init__(self, root: str | os.PathLike[str] | None = None, flags: Mapping[str, object] | None = None) -> None:
        self.root = os.path.abspath(os.path.expanduser(root or _default_root()))
        self.settings = settings.load(self.path("config.toml"), flags or {})

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    @property
    def database(self) -> str:
        return self.path("gateway.db")

    def credential_file(self, account_name: str) -> str:
        return self.path("credentials", account_name)


class NoHome(Invalid):
    """The user has no home directory, and a relative one could put mail inside a repository."""


def _default_root() -> str:
    if root := os.environ.get("AGENT_MAIL_HOME"):
        return root
    if database := os.environ.get("AGENT_MAIL_DB"):
        return database + ".gateway"
    root = os.path.expanduser(os.path.join("~", ".agent-mail"))
    if not os.path.isabs(root):
        raise NoHome("Your home directory is unknown. Set AGENT_MAIL_HOME to the folder that should hold the mail.")
    return root


def make_folder(path: str) -> None:
    if not os.path.isdir(path):
        make_folder(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)
        sync_folder(os.path.dirname(path))


def write_file(path: str, data: bytes, mode: int = 0o600) -> None:
    """Write a whole file, synced to disk. A reader sees the old one or the new, never a part."""
    folder = os.path.dirname(path)
    make_folder(folder)
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError:
        remove_file(draft)
        raise
    sync_folder(folder)


def remove_file(path: str) -> None:
    try:  # noqa: SIM105  (contextlib is not worth its import here)
        os.remove(path)
    except FileNotFoundError:
        pass


def sync_folder(path: str) -> None:
    if os.name == "posix" and os.access(path, os.R_OK):  # Windows cannot open a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
