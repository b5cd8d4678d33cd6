"""`hook`, which Claude Code and Codex run before each prompt.

Invariant: but for --init, it exits 0, changes no mail, and prints either one notice or nothing. Most runs end at the
cooldown, before the store's modules are imported.
"""

from __future__ import annotations

import _thread
import json
import os
import sys
import time

from gateway.cli import output
from gateway.cli.arguments import Args
from gateway.errors import Invalid
from gateway.home import Home, write_file
from gateway.lean import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Any

CONFIG = "hook.json"
EVENTS = ("SessionStart", "UserPromptSubmit")  # Never Stop: context there restarts the turn.
DEFAULTS: dict[str, Any] = {
    "mode": "remind",
    "agent": None,
    "folders": {},
    "check_every_minutes": 15,
    "session_start_floor_seconds": 60,
    "renotify_after_minutes": 120,
    "max_messages": 3,
    "per_message_bytes": 400,
    "max_bytes": 2000,
    "list_ceiling": 25,
    "timeout_seconds": 8,
}


def run(args: Args) -> dict[str, Any] | None:
    if args["init"]:
        return turn_on(Home(), args["mode"], args["agent"], os.getcwd() if args["here"] else None)
    try:
        _check(Home(), args["agent"])
    except Exception:
        return None
    return None


def turn_on(home: Home, mode: str | None, agent: str | None, folder: str | None) -> dict[str, Any]:
    """Write the config, keeping what the user has set in it."""
    from gateway.cli.agent import session
    from gateway.post import acting, credentials

    if folder and not agent:
        raise Invalid("--here needs --agent: whose mail should this folder hear of?")
    if agent or os.environ.get(credentials.TOKEN_VARIABLE):
        with session.Store() as db:
            credentials.require_owner(db, "agent-mail hook --init")  # The config is every session's.
            if agent:
                acting.check(db, agent)
    try:
        config = _config(home)
    except FileNotFoundError:
        config = dict(DEFAULTS)
    except (ValueError, TypeError) as error:
        raise Invalid(f"{home.path(CONFIG)} is not valid ({error}). Mend it or delete it.") from None
    config["mode"] = mode or config["mode"]
    if folder:
        config["folders"] = {**config["folders"], os.path.realpath(folder): agent}
    elif agent:
        config["agent"] = agent
    write_file(home.path(CONFIG), output.encode(config, 2))
    return {"config": home.path(CONFIG), **config}


def _config(home: Home) -> dict[str, Any]:
    with open(home.path(CONFIG), encoding="utf-8-sig") as file:
        config: dict[str, Any] = DEFAULTS | json.loads(file.read())
    return config


def _check(home: Home, agent: str | None) -> None:
    config = _config(home)
    _thread.start_new_thread(_give_up, (float(config["timeout_seconds"]),))
    given = json.loads(sys.stdin.buffer.read().strip() or "{}") if not sys.stdin.isatty() else {}
    event = given.get("hook_event_name", EVENTS[1])
    if event not in EVENTS:
        return
    whose = _whose(config, agent, os.path.realpath(given.get("cwd") or os.getcwd()))
    path = home.path("hook", whose.encode().hex()[:200])
    state, now = _state(path), time.time()
    pause = config["session_start_floor_seconds"] if event == EVENTS[0] else config["check_every_minutes"] * 60
    if 0 <= now - state.get("checked", 0) < pause:
        return
    write_file(path, json.dumps(state := state | {"checked": now}).encode())  # A check that fails counts too.
    from gateway.cli.agent import notice

    text, newest = notice.of(home, whose, config)
    if text and (newest != state.get("newest") or not 0 <= now - state["told"] < config["renotify_after_minutes"] * 60):
        output.show(
            {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}, "suppressOutput": True}, None
        )
        write_file(path, json.dumps(state | {"newest": newest, "told": now}).encode())


def _whose(config: dict[str, Any], agent: str | None, folder: str) -> str:
    """An identity; or, for all of a project's agents, a / and the name of its folder."""
    if agent := agent or os.environ.get("AGENT_MAIL_ACCOUNT"):
        return agent
    project, path = None, folder
    while path not in config["folders"]:
        project = project or (path if os.path.exists(os.path.join(path, ".git")) else None)
        if path == (path := os.path.dirname(path)):
            return str(config["agent"] or "/" + os.path.basename(project or folder))
    return str(config["folders"][path])


def _state(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            state = json.loads(file.read())
        return {"checked": float(state["checked"]), "told": float(state.get("told", 0)), "newest": state.get("newest")}
    except (OSError, ValueError, TypeError, KeyError):
        return {}


def _give_up(seconds: float) -> None:
    time.sleep(seconds)
    os._exit(0)
