"""The hook, preflight, the skills and their installer."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys

import pytest

from gateway.cli import arguments, runner, table
from gateway.cli.commands.install import SKILLS

NAMES = ["check-mail", "contacts", "relay-work-order", "replying", "using-agentmail"]
ON_PATH = {"PATH": os.path.dirname(sys.executable)}


@pytest.fixture
def hook(cli, site):
    """What the hook adds to the context, or None. It is run as a process, since it ends its own on a timer."""

    def hook(event="UserPromptSubmit", *args, stdin=None, cwd="/", **config):
        if config:
            path = cli.home / "hook.json"
            path.write_text(json.dumps(json.loads(path.read_text()) | config))
        done = site.run("hook", *args, stdin=stdin or json.dumps({"hook_event_name": event, "cwd": str(cwd)}))
        assert (done.returncode, done.stderr) == (0, "")
        if not done.stdout:
            return None
        text = json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]
        wanted = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}, "suppressOutput": True}
        assert json.loads(done.stdout) == wanted
        return text

    return hook


def test_the_hook_is_off_until_init_and_then_keeps_its_cooldowns(cli, hook):
    cli.post(subject="First")
    assert hook("SessionStart", "--agent=b:b") is None
    cli.ok("hook", "--init", "--agent=b:b")
    assert re.fullmatch(r'1 unread for b:b as of 20.* UTC .* Newest: "First" from a:a', hook("SessionStart"))
    cli.post(subject="Second")
    assert hook() is hook("SessionStart") is None
    assert "Second" in hook("SessionStart", session_start_floor_seconds=0)
    assert hook(check_every_minutes=0) is None
    assert hook(renotify_after_minutes=0, list_ceiling=1).startswith("1+ unread")
    assert hook("Stop") is None
    assert len(cli.inbox()) == 2
    assert hook() is None


def test_the_hook_gives_only_a_count_of_unverified_mail(cli, hook):
    cli.post("a:a", "b:b", "Trusted", "--body", "é" * 500)
    for trust in ("stranger", "anonymous"):
        cli.arrive("From: evil@example.com\nSubject: evil\n\nevil", trust=trust)
    cli.ok("hook", "--init", "--mode=auto", "--agent=b:b")
    text = hook()
    assert "evil" not in text
    assert "2 from strangers" in text
    assert "partial" in text
    assert text.endswith('"' + "é" * 198 + '…"')


def test_the_hook_finds_its_agent_by_the_working_folder(cli, hook, tmp_path, monkeypatch):
    for folder in ("My App/.git", "My App/src", "bound"):
        (tmp_path / folder).mkdir(parents=True)
    cli.post("a:a", "my-app:lead")
    cli.post("a:a", "b:b")
    monkeypatch.chdir(tmp_path / "bound")
    cli.ok("hook", "--init", "--agent=b:b", "--here")
    assert "for my-app:lead" in hook(cwd=tmp_path / "My App/src")
    assert "for b:b" in hook(cwd=tmp_path / "bound")
    assert hook(cwd=tmp_path) is None


def test_the_hook_is_silent_on_every_failure(cli, hook, site):
    cli.post()
    cli.ok("hook", "--init", "--agent=b:b")
    assert hook("SessionStart", "--nope") is hook(stdin="{") is hook(stdin="[]") is None
    assert hook("SessionStart", "--agent=owner") is hook(max_bytes="x") is None
    hook(timeout_seconds=0.1)
    with subprocess.Popen([*site.command, "hook"], env=site.env, stdin=subprocess.PIPE) as never_fed:
        assert never_fed.wait(60) == 0
    (cli.home / "hook.json").write_text("{")
    assert hook() is None


def test_preflight_exit_codes(cli, tmp_path):
    token = cli.add("w:w").password("w:w")
    assert cli.ok("preflight", "a:a", env=ON_PATH)["inbox"] == "a.a@localhost"
    ready = cli.ok("preflight", env=ON_PATH | {"AGENT_MAIL_TOKEN": token})
    assert ready["inbox"] == "w.w@localhost"
    assert token[3:9] not in json.dumps(ready)
    cli.error("preflight", code=10, env={"PATH": ""})
    cli.error("preflight", code=11, env=ON_PATH | {"AGENT_MAIL_TOKEN": ""})
    revoked = ON_PATH | {"AGENT_MAIL_TOKEN": "am_" + "0" * 48}
    cli.error("preflight", code=12, env=revoked)
    assert cli.ok("preflight", "--local", env=revoked)["ready"]

    remote = ON_PATH | {"AGENT_MAIL_HOME": tmp_path / "none", "AGENT_MAIL_URL": cli.start().url}
    cli.error("preflight", code=11, env=remote)
    cli.error("preflight", code=12, env=revoked | remote)
    assert cli.ok("preflight", env=remote | {"AGENT_MAIL_TOKEN": token})["inbox"] == "w.w@localhost"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        cli.error("preflight", code=30, env=revoked | remote | {"AGENT_MAIL_URL": url})


def parses(line):
    command, *rest = shlex.split(line, comments=True)[1:]
    if command in table.COMMANDS:
        return arguments.parse(command, rest) is not None
    return runner.build_parser(command).parse_args([command, *rest]).run


@pytest.mark.parametrize("name", NAMES)
def test_every_command_in_a_skill_parses_and_none_that_changes_anything_is_preapproved(name):
    _, front, text = (SKILLS / name / "SKILL.md").read_text().split("---\n", 2)
    commands = re.findall(r"(?m)^agent-mail .*|(?<=`)agent-mail [^`]+", text)
    assert commands
    assert all(map(parses, commands))
    assert f"name: {name}\n" in front
    tools = re.search(r"allowed-tools: (.*)", front)[1].split(", ")
    harmless = ["describe", "status", "list", "get", "search", "threads", "drafts", "contacts list", "contacts get"]
    assert set(tools) <= {f"Bash(agent-mail {verb}:*)" for verb in harmless}
    assert not any(table.COMMANDS.get(verb, {}).get("mutating") for verb in harmless)


def test_every_example_parses_and_every_further_command_is_open_to_agents():
    assert all(parses(f"agent-mail {line}") for entry in table.COMMANDS.values() for line in entry["examples"])
    calls = {"contacts": "list", "reserve": "a:a x", "release": "a:a", "reservations": "", "link": "list a:a"}
    assert list(calls) == list(table.MORE)
    assert not any(
        runner.build_parser(name).parse_args([name, *rest.split()]).owner_only for name, rest in calls.items()
    )


@pytest.mark.parametrize(
    ("client", "skills", "settings"),
    [("claude", ".claude/skills", ".claude/settings.json"), ("codex", ".agents/skills", ".codex/hooks.json")],
)
def test_install_keeps_the_users_own_and_its_hook_runs(cli, site, tmp_path, client, skills, settings):
    env = {"HOME": str(tmp_path), "CLAUDE_CONFIG_DIR": "", "CODEX_HOME": ""}
    skills, settings = tmp_path / skills, tmp_path / settings
    mine = {"model": "é", "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo hook"}]}]}}
    (skills / "contacts").mkdir(parents=True)
    (skills / "contacts/SKILL.md").write_text("Mine")
    settings.parent.mkdir(exist_ok=True)
    settings.write_text("{,}")
    assert str(settings) in site.error("install", client, env=env)
    settings.write_text(json.dumps(mine), "utf-8-sig")
    for _ in range(2):
        assert "contacts" in site.ok("install", client, "--agent=b:b", env=env)["warning"]
    assert sorted(path.name for path in skills.iterdir()) == NAMES
    theirs, ours = json.loads(settings.read_text())["hooks"]["SessionStart"]
    assert (theirs, ours["matcher"]) == (mine["hooks"]["SessionStart"][0], "startup|resume")
    cli.post()
    command = shlex.split(ours["hooks"][0]["command"])
    assert b"1 unread for b:b" in subprocess.run(command, env=site.env, input=b"{}", capture_output=True).stdout
    site.ok("install", client, "--remove", env=env)
    assert json.loads(settings.read_text()) == mine
    assert [path.read_text() for path in skills.glob("*/*")] == ["Mine"]
