"""Install the mail skills and the mail-check hook for Claude Code or Codex. Your other settings are kept.

Run it again after an upgrade, or after moving this install.

examples:
  agent-mail install claude
  agent-mail install codex --project --agent deploy:worker
  agent-mail install claude --remove
"""

import json
import os
import re
import shlex
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from gateway.cli.agent import hook
from gateway.errors import Invalid
from gateway.home import Home, write_file

SKILLS = Path(__file__).parent.parent / "skills"

# In every skill of ours, so that one of the user's with the same name is never replaced.
_MARK = "source: agent-mail-gateway"
_OUR_HOOK = r"""(?:\bagent-mail(?:\.exe)?["']?|-m gateway) hook$"""
_HOOK_SECONDS = 10


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("client", choices=("claude", "codex"))
    parser.add_argument("--project", action="store_true", help="into the working folder, not for all of your projects")
    parser.add_argument("--agent", metavar="NAME", help="whose mail the hook tells of; see: agent-mail hook --help")
    parser.add_argument("--mode", choices=("remind", "auto"), help="one line (the default), or previews too")
    parser.add_argument("--remove", action="store_true", help="take the skills and the hook out again")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> dict[str, object]:
    folder, settings_file = _places(args.client, args.project)
    try:
        before = _settings(settings_file)  # First, so that a broken file stops it with nothing changed.
        after = _with_hook(before, None if args.remove else _hook_command())
        if not args.remove:
            hook.turn_on(Home(), args.mode, args.agent, os.getcwd() if args.project and args.agent else None)
        done, skipped = _skills(folder, args.remove)
        if after != before:
            target = settings_file.resolve()  # A link into a dotfiles repository stays a link.
            mode = target.stat().st_mode & 0o777 if target.exists() else 0o644
            write_file(str(target), json.dumps(after, indent=2, ensure_ascii=False).encode() + b"\n", mode)
    except OSError as error:
        raise Invalid(f"Cannot use {error.filename}: {error.strerror}. Mend that and run this again.") from None
    result: dict[str, object] = {"removed" if args.remove else "skills": done, "settings": str(settings_file)}
    if skipped and not args.remove:
        result["warning"] = f"Kept your own {', '.join(skipped)}. Rename it and run this again to get ours."
    return result


def _places(client: str, project: bool) -> tuple[Path, Path]:
    """Where the client looks for skills, and for hooks."""
    base = Path.cwd() if project else Path.home()
    variable = "CLAUDE_CONFIG_DIR" if client == "claude" else "CODEX_HOME"
    own = Path((not project and os.environ.get(variable)) or base / f".{client}")
    return (
        (own / "skills", own / "settings.json") if client == "claude" else (base / ".agents/skills", own / "hooks.json")
    )


def _settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_text(encoding="utf-8-sig").strip() or "{}") if path.exists() else {}
        for event in hook.EVENTS:
            for group in settings.get("hooks", {}).get(event, []):
                for entry in group.get("hooks", []):
                    entry.get("command")
    except (ValueError, AttributeError, TypeError) as error:
        reason = error if isinstance(error, ValueError) else "its hooks are not in the client's shape"
        raise Invalid(f"Cannot read {path}: {reason}. Mend that file first; nothing was changed.") from None
    return dict(settings)


def _with_hook(settings: dict[str, Any], command: str | None) -> dict[str, Any]:
    """The settings with no hook of ours but this one."""
    hooks = dict(settings.get("hooks", {}))
    for event in hook.EVENTS:
        groups = []
        for group in hooks.get(event, []):
            others = [entry for entry in group.get("hooks", []) if not re.search(_OUR_HOOK, str(entry.get("command")))]
            if others == group.get("hooks", []):
                groups.append(group)
            elif others:
                groups.append({**group, "hooks": others})
        if command:
            matcher = {"matcher": "startup|resume"} if event == "SessionStart" else {}
            groups.append({**matcher, "hooks": [{"type": "command", "command": command, "timeout": _HOOK_SECONDS}]})
        hooks[event] = groups
        if not groups:
            del hooks[event]
    return {key: value for key, value in (settings | {"hooks": hooks}).items() if value or key != "hooks"}


def _hook_command() -> str:
    """By its full path: agent-mail-cli's command of the same name would exit 2, and so block every prompt."""
    script = os.path.abspath(sys.argv[0])
    # -P keeps a project's own `gateway` folder from being run instead.
    words = [script] if os.path.basename(script).startswith("agent-mail") else [sys.executable, "-P", "-m", "gateway"]
    if os.name == "nt":  # Both cmd.exe and Git Bash take forward slashes.
        return subprocess.list2cmdline([word.replace("\\", "/") for word in (*words, "hook")])
    return shlex.join([*words, "hook"])


def _skills(folder: Path, remove: bool) -> tuple[list[str], list[str]]:
    """The files that were written or removed, and those that are the user's own."""
    done, skipped = [], []
    for source in sorted(SKILLS.glob("*/SKILL.md")):
        target = folder / source.parent.name / source.name
        if target.exists() and _MARK not in target.read_text(encoding="utf-8", errors="replace"):
            skipped.append(str(target))
        elif not remove:
            write_file(str(target), source.read_bytes(), 0o644)
            done.append(str(target))
        elif target.exists():
            target.unlink()
            done.append(str(target))
            if not any(target.parent.iterdir()):
                target.parent.rmdir()
    return done, skipped
