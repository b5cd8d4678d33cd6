"""Puts the commit guard in a repository, and takes it out.

The hook files are the same everywhere and name no path, since core.hooksPath may be a folder that is committed or that
many repositories share. Which project, home and Python they mean is in the repository's own Git config.
"""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gateway.coordination import git
from gateway.errors import Conflict, Invalid
from gateway.home import Home, write_file
from gateway.store.projects import Project

_MARK = "# Written by agent-mail."
_CHAIN = "hooks.d/pre-commit"
_EARLIER = "pre-commit.before-agent-mail"
_LINK_TO_EARLIER = "hooks.d/before-agent-mail/pre-commit"
# The guard comes last, as a formatter before it may stage more files.
_EARLIER_STEP, _GUARD_STEP = f"{_CHAIN}/10-earlier-hook", f"{_CHAIN}/90-agent-mail"

_RUNNER = f"""#!/bin/sh
{_MARK} Runs each program in {_CHAIN}, and stops at the first that fails.
# An earlier hook may call this one in turn, as the pre-commit framework's does with a hook that it replaced.
[ "$AGENT_MAIL_HOOK_IN" = "$PWD" ] && exit 0
export AGENT_MAIL_HOOK_IN="$PWD"
for step in "$(dirname "$0")"/{_CHAIN}/*; do
    if [ -f "$step" ] && [ -x "$step" ]; then "$step" "$@" || exit; fi
done
"""
# Without -P, a folder named gateway in the repository would be imported instead of ours.
_GUARD = f"""#!/bin/sh
{_MARK} Refuses a commit that touches another agent's exclusive reservation.
case "$AGENT_MAIL_BYPASS" in 1 | true | yes) exit 0 ;; esac
python=$(git config --local agent-mail.python) || exit 0
if [ ! -x "$python" ]; then
    echo "agent-mail: reservations were not checked, as $python is gone. Run: agent-mail guard install" >&2
    exit 0
fi
exec "$python" -P -m gateway.coordination.precommit
"""


def install(home: Home, project: Project, repository: str, check_path: Callable[[str], object] = str) -> str:
    """Returns the hook's path. `check_path` sees every path before anything is written, and raises to refuse."""
    check_path(repository)
    shared, worktrees = _layout(repository)
    folders = _hook_folders(repository, worktrees)
    touched = ("pre-commit", _EARLIER, _LINK_TO_EARLIER, _EARLIER_STEP, _GUARD_STEP)
    # A hook may be a link to anywhere: it is only renamed, never read or written through.
    for path in (f"{shared}/config", *((folder / name).parent for folder in folders for name in touched)):
        check_path(str(path))
    try:
        for folder in folders:
            _chain(folder)
    except OSError as error:
        raise Invalid(f"Cannot write the hook in {error.filename}: {error.strerror}. Check core.hooksPath.") from None
    for key, value in (("home", home.root), ("root", worktrees[0]), ("python", sys.executable)):
        git.run(repository, "config", "--local", f"agent-mail.{key}", value)
    git.run(repository, "config", "--local", "--replace-all", "agent-mail.project", project.slug, f"^{project.slug}$")
    return str(folders[0] / "pre-commit")


def remove(repository: str) -> bool:
    """False if there was no guard. Hooks that other repositories may share stay, and do nothing for this one."""
    shared, worktrees = _layout(repository)
    guarded = bool(git.run(repository, "config", "--local", "--get-all", "agent-mail.project", check=False))
    git.run(repository, "config", "--local", "--remove-section", "agent-mail", check=False)
    for folder in _hook_folders(repository, worktrees):
        if any(folder.resolve().is_relative_to(own) for own in (shared, *worktrees)):
            _unchain(folder)
    return guarded


def main_worktree(repository: str) -> str:
    return _layout(repository)[1][0]


def _layout(repository: str) -> tuple[str, list[str]]:
    """The folder that all its working trees share, and those trees, the main one first."""
    if not os.path.isdir(repository):
        raise Invalid(f"{repository} is not a folder on the gateway's machine. Give a Git repository's absolute path.")
    try:
        git.run(repository, "rev-parse", "--show-toplevel")
    except git.GitFailed as error:
        raise Invalid(f"{repository} is not in a Git working tree ({error}). Give the repository's path.") from None
    shared = os.path.realpath(os.path.join(repository, git.run(repository, "rev-parse", "--git-common-dir")))
    listed = re.findall(r"(?m)^worktree (.*)$", git.run(repository, "worktree", "list", "--porcelain"))
    return shared, [os.path.realpath(tree) for tree in listed if os.path.isdir(tree)]


def _hook_folders(repository: str, worktrees: list[str]) -> list[Path]:
    """A relative core.hooksPath means another folder in each working tree."""
    trees = [git.run(repository, "rev-parse", "--show-toplevel")]
    trees += [tree for tree in worktrees if os.path.exists(os.path.join(tree, ".git"))]
    return list(dict.fromkeys(Path(tree, git.run(tree, "rev-parse", "--git-path", "hooks")) for tree in trees))


def _chain(folder: Path) -> None:
    hook, earlier = folder / "pre-commit", folder / _EARLIER
    (folder / _CHAIN).mkdir(parents=True, exist_ok=True)
    _write(folder / _GUARD_STEP, _GUARD)
    if os.path.lexists(hook) and not _is_ours(hook):
        # Tools such as Husky write their hook again at each install.
        if os.path.lexists(earlier) and not _same(hook, earlier):
            raise Conflict(
                f"{hook} has replaced the guard, and {earlier} holds an older hook. Merge or delete that one."
            )
        _write(folder / _EARLIER_STEP, _earlier_step(folder))
        hook.replace(earlier)
    _write(hook, _RUNNER)


def _earlier_step(folder: Path) -> str:
    """Hooks find their helpers, and even their job, by their own name and folder. So keep those as they were."""
    hook = folder / "pre-commit"
    command = f'"$hooks/{_EARLIER}"'
    if hook.is_symlink():
        link = folder / _LINK_TO_EARLIER
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(f"../../{_EARLIER}")
        command = f'"$hooks/{_LINK_TO_EARLIER}"'
    elif shell := re.match(rb"#! *((?:/[\w./-]+/env +|/[\w./-]*/)(?:ba|da)?sh(?: +-\w+)?)\s*\n", _start(hook)):
        command = f"""{shell[1].decode()} -c '. "$0.before-agent-mail"' "$hooks/pre-commit\""""
    return (
        f"#!/bin/sh\n{_MARK} Runs the hook that was here before.\n"
        f'hooks=${{0%/{_CHAIN}/*}}\n[ -x "$hooks/{_EARLIER}" ] || exit 0\nexec {command} "$@"\n'
    )


def _unchain(folder: Path) -> None:
    hook, earlier = folder / "pre-commit", folder / _EARLIER
    (folder / _GUARD_STEP).unlink(missing_ok=True)
    # Steps that the user added still need the runner.
    if not _is_ours(hook) or set((folder / _CHAIN).glob("*")) - {folder / _EARLIER_STEP}:
        return
    if os.path.lexists(earlier):
        earlier.replace(hook)
    else:
        hook.unlink()
    for name in (_EARLIER_STEP, _LINK_TO_EARLIER):
        (folder / name).unlink(missing_ok=True)
    for name in (_CHAIN, os.path.dirname(_LINK_TO_EARLIER), "hooks.d"):
        with suppress(OSError):
            (folder / name).rmdir()


def _is_ours(hook: Path) -> bool:
    return not hook.is_symlink() and _MARK.encode() in _start(hook)


def _same(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.resolve() == other.resolve()
    return one.read_bytes() == other.read_bytes()


def _start(hook: Path) -> bytes:
    if not hook.is_file():
        return b""
    with hook.open("rb") as file:
        return file.read(200)


def _write(path: Path, script: str) -> None:
    write_file(str(path), script.encode(), 0o755)
