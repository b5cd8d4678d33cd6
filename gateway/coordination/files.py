"""Which of this machine's files a caller may name, and reading them as attachments."""

import os
import stat
from pathlib import Path

from gateway.coordination.callers import Caller
from gateway.errors import Invalid, Refused
from gateway.home import Home
from gateway.post import letters
from gateway.store.projects import Project


class Reach:
    """Over HTTP, a confirmed project's folder. On stdio with a credential, also the working folder; without, anything.

    Never the gateway's home, which holds everyone's mail and credentials, even where a project's folder contains it.
    """

    def __init__(self, home: Home, caller: Caller, project: Project | None) -> None:
        self._home = home
        self._project = project
        self._anywhere = caller.unlimited and not caller.remote
        self._roots = [Path(project.human_key)] if project and project.confirmed else []
        # A desktop client may start us in a folder that is nobody's work.
        if not caller.remote and not Path.home().is_relative_to(Path.cwd()):
            self._roots.append(Path.cwd())

    def check(self, given: str) -> str:
        """The real path, if it is within reach. A refusal is the same whether or not the file exists."""
        if not given or "\0" in given:
            raise Invalid(f"{given!r} is not a path. Give one inside the project's folder.")
        path = Path(os.path.realpath(os.path.join(self._roots[0] if self._roots else "", given)))
        roots = [root for root in self._roots if root.is_absolute() and path.is_relative_to(root)]
        if not (roots or self._anywhere):
            raise Refused(f"{given} is outside what your project covers. {self._cure()}")
        # By identity and not by name, which a file system may match in any letter case.
        home = next((folder for folder in (path, *path.parents) if _same(folder, self._home.root)), None)
        # A worker's own folder may lie in the home.
        if home and not any(home in root.parents for root in roots):
            raise Refused(f"{given} is in the gateway's own folder, which no tool opens. Name another path.")
        return str(path)

    def read(self, given: str, limit: int) -> bytes:
        path = self.check(given)
        try:
            # Opening a pipe would wait for ever.
            with open(
                path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))
            ) as file:
                opened = os.fstat(file.fileno())
                # A link may have been swapped in since the check.
                if not stat.S_ISREG(opened.st_mode) or not os.path.samestat(opened, os.lstat(self.check(given))):
                    raise Invalid(f"{given} is not a plain file. Attach a file.")
                data = file.read(limit + 1) if opened.st_size <= limit else None
        except OSError as error:
            raise Invalid(f"Cannot read {given}: {error.strerror}. Give a path from the project's folder.") from None
        if data is None or len(data) > limit:
            raise letters.too_large(self._home)
        return data

    def _cure(self) -> str:
        if self._project and self._project.confirmed:
            return f"Use a path inside {self._project.human_key}."
        folder = self._project.human_key if self._project else "PATH"
        return f"The owner opens a folder to its agents with: agent-mail project add {folder}"


def _same(one: Path, other: str) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False
