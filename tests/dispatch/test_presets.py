"""The presets, against stand-in programs. Each is named by its full path, so no real one can be started."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.dispatch import presets
from tests.support.waking import outcomes, wake_log, worker

STAND_IN = Path(__file__).parents[1] / "doubles" / "agent_program.py"
HOSTILE = "@/etc/passwd --dangerously-skip-permissions $(id)"


@pytest.fixture(params=["claude", "codex"])
def program(request, tmp_path):
    """The stand-in, in the folder where the agent works."""
    path = tmp_path / "work" / request.param
    path.parent.mkdir()
    path.write_text(
        f'#!/bin/sh\nSTANDS_IN_FOR={request.param} exec {shlex.join([sys.executable, "-P", str(STAND_IN)])} "$@"\n'
    )
    path.chmod(0o700)
    return path


def add(site, name, program, *flags):
    site.ok(
        "wake", "add", name, "--preset", program.name, "--dir", program.parent, *flags, "--", program, "--model", "m"
    )


def calls(program):
    return [json.loads(line) for line in program.with_name("calls").read_text().splitlines()]


def test_it_answers_through_mcp_and_resumes_each_threads_own_conversation(quick, agent, program):
    add(quick, agent, program)
    for count, thread in enumerate("aba", 1):
        quick.send("alice", f"{agent}@localhost", HOSTILE, f"Mail {count}", References=f"<{thread}@{agent}>")
        lines = wake_log(quick, agent, count)
    assert [(line["outcome"], line["output"]) for line in lines] == [("ok", "Answered.")] * 3
    first, other, again = calls(program)
    assert (first["resumed"], other["resumed"], again["resumed"]) == (None, None, first["id"])
    answers = quick.ok("read", "alice", "--from", agent)["messages"]
    assert [answer["body"].strip() for answer in answers] == [f"I read: Mail {count}" for count in (1, 2, 3)]
    everything = json.dumps(calls(program))
    assert not any(word in everything for word in ("passwd", "dangerously", "bypass", "am_"))


def test_a_full_context_starts_afresh_and_a_rate_limit_waits_an_hour(quick, agent, program):
    full, limited = {
        "claude": ("Prompt is too long", "You've hit your session limit · resets 5:30pm"),
        "codex": ("Codex ran out of room in the model's context window.", "You've hit your usage limit."),
    }[program.name]
    add(quick, agent, program)
    program.with_name("fail-with").write_text("\n".join(["Something broke", full, limited]))
    quick.send("alice", f"{agent}@localhost")
    lines = wake_log(quick, agent, 3)
    assert [line["outcome"] for line in lines] == ["failed", "context_overflow", "rate_limited"]
    assert (lines[2]["output"], lines[2]["reason"]) == (limited, "exit code 1; runs again in 3600 s")
    first, second, third = calls(program)
    assert (second["resumed"], third["resumed"]) == (first["id"], None)


def test_on_another_machine_it_gets_the_same_tools(site, bus, program):
    add(site.add("alice", "bob"), "bob", program, "--pool", "builders")
    site.start(env=bus.env)
    with worker(site, bus, "one"):
        site.send("alice", "bob@localhost", body="Far away")
        assert outcomes(site, "bob", 1) == ["ok"]
    assert site.ok("read", "alice")["messages"][0]["body"].strip() == "I read: Far away"
    assert "agent-mail read" not in calls(program)[0]["prompt"]


def test_with_no_program_named_a_preset_uses_its_own(site, tmp_path):
    (tmp_path / "work").mkdir()
    added = site.ok("wake", "add", "a:b", "--preset", "codex", "--dir", tmp_path / "work", "--", "--model", "m")
    assert added["command"] == ["codex", "--model", "m"]


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        ("No conversation found with session ID: 4290-1", "conversation_lost"),
        ("thread/resume failed: no rollout found for thread id 1", "conversation_lost"),
        ("input length and `max_tokens` exceed context limit", "context_overflow"),
        ('API Error: 429 {"type":"rate_limit_error"}', "rate_limited"),
        ("Claude AI usage limit reached|1753077600", "rate_limited"),
        ("Not logged in", "failed"),
    ],
)
def test_errors_are_told_apart(error, outcome):
    assert presets.trouble(error) == outcome


def test_claude_codes_verbose_output_is_read_too():
    output = json.dumps([{"type": "system"}, {"type": "result", "result": "Done.", "session_id": "s1"}])
    assert presets.PRESETS["claude"].read(f"A warning\n{output}\r\n") == ("s1", "Done.", "")


_keys = st.sampled_from(["type", "session_id", "thread_id", "result", "is_error", "item", "text", "error", "message"])
_words = st.sampled_from(
    ["result", "thread.started", "item.completed", "agent_message", "turn.failed", "--last", "a b"]
)
_json = st.recursive(
    st.none() | st.integers() | _words, lambda inner: st.lists(inner) | st.dictionaries(_keys, inner), max_leaves=8
)


@given(st.lists(_json.map(json.dumps) | st.text(), max_size=4), st.sampled_from(list(presets.PRESETS)))
def test_no_output_raises_or_gives_an_id_that_could_be_an_option(lines, name):
    answer = presets.PRESETS[name].read("\n".join(lines))
    assert isinstance(answer.text, str) and isinstance(answer.error, str)
    assert presets.conversation_of(answer) not in ("--last", "a b")
