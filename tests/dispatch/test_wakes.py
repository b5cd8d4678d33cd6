"""Wakes in a real server, with real processes."""

import imaplib
import json
import signal
import subprocess
import sys

import pytest

from gateway.post import compose, send
from gateway.store import accounts, watches
from tests.support.served import FREE_PORTS, eventually, mail
from tests.support.waking import add_wake, is_alive, outcomes, wake_log


def write(site, name, subject="Hello", **headers):
    return site.send("alice", f"{name}@localhost", subject, **headers)


def test_the_command_gets_the_events_and_a_credential_that_ends_with_it(quick, agent, recorder, tmp_path):
    write(quick, agent, "Old mail")
    added = quick.ok("wake", "add", agent, "--dir", tmp_path, "--", *recorder.command, "--", "--dir", "a b")
    assert (added["state"], "warning" in added) == ("idle", False)
    recorder.hold()
    write(quick, agent, "$(touch pwned); `id` --help")
    (run,) = recorder.runs(1)
    assert run["stdin"] == {"account": f"{agent}@localhost", "events": quick.events("message.received")[-1:]}
    assert (run["argv"], run["cwd"]) == (["--", "--dir", "a b"], str(tmp_path))
    env = run["env"]
    assert "pwned" not in json.dumps(env)
    assert (env["AGENT_MAIL_URL"], env["AGENT_MAIL_ACCOUNT"]) == (quick.url, f"{agent}@localhost")
    assert env["AGENT_MAIL_SMTP"] == f"127.0.0.1:{quick.ports.smtp}"

    token = {"AGENT_MAIL_TOKEN": env["AGENT_MAIL_TOKEN"]}
    assert quick.ok("read", agent, env=token)["count"] == 2
    assert "only as" in quick.error("read", "alice", env=token)
    assert "Only the owner" in quick.error("wake", "add", agent, "--", "true", env=token)
    assert "Only the owner" in quick.error("webhook", "add", "http://127.0.0.1:1/", env=token)
    with imaplib.IMAP4(*env["AGENT_MAIL_IMAP"].split(":")) as client:
        assert client.login(agent, env["AGENT_MAIL_TOKEN"])[0] == "OK"
    assert [one["state"] for one in quick.ok("wake", "list") if one["account"] == f"{agent}@localhost"] == ["running"]

    recorder.release()
    wake_log(quick, agent, 1)
    (line,) = quick.ok("wake", "log", agent)
    assert (line["outcome"], line["exit_code"], line["output"]) == ("ok", 0, "worked")
    assert line["events"] == [run["stdin"]["events"][0]["id"]]
    assert "expired" in quick.error("read", agent, env=token)


def test_the_agent_mail_command_is_at_hand_whatever_the_folder_holds(quick, agent, tmp_path):
    (tmp_path / "gateway.py").write_text("raise SystemExit('the wrong gateway')")
    script = 'agent-mail read "$AGENT_MAIL_ACCOUNT" --fields subject; echo "$AGENT_MAIL_TOKEN" >&2'
    add_wake(quick, agent, ["sh", "-c", script], directory=str(tmp_path))
    write(quick, agent, "Read me")
    (line,) = wake_log(quick, agent, 1)
    assert '"subject": "Read me"' in line["output"]
    assert line["output"].endswith("\n[credential]")


def test_mail_during_a_run_wakes_again_after_it_and_never_beside_it(quick, agent, recorder):
    add_wake(quick, agent, recorder.command)
    recorder.hold()
    thread = {"References": "<during@test>"}
    write(quick, agent, "1", **thread)
    recorder.runs(1)
    write(quick, agent, "2", **thread)
    write(quick, agent, "3", **thread)
    write(quick, agent, "Other")
    write(quick, agent, "[DONE] shows that all before it were seen")
    assert outcomes(quick, agent, 1) == ["running", "skipped"]
    recorder.release()
    assert recorder.subjects(3) == [["1"], ["2", "3"], ["Other"]]


def test_stop_ends_the_worker_and_drops_the_queue_and_resume_allows_new_wakes(quick, agent, recorder):
    add_wake(quick, agent, recorder.command)
    recorder.hold()
    write(quick, agent, "Running")
    (run,) = recorder.runs(1)
    write(quick, agent, "Queued")
    assert quick.ok("wake", "stop", agent)["state"] == "stopped"
    write(quick, agent, "While stopped")
    lines = wake_log(quick, agent, 3)
    assert [(line["subject"], line["outcome"]) for line in lines] == [
        ("Running", "stopped"),
        ("Queued", "skipped"),
        ("While stopped", "skipped"),
    ]
    assert not is_alive(run["pid"])
    recorder.release()
    assert quick.ok("wake", "resume", agent)["state"] == "idle"
    write(quick, agent, "After")
    assert recorder.subjects(2) == [["Running"], ["After"]]


@pytest.mark.parametrize("command", ["wake", "account"])
def test_removing_the_wake_command_or_the_account_ends_the_worker(quick, agent, recorder, command):
    add_wake(quick, agent, recorder.command)
    recorder.hold()
    write(quick, agent)
    (run,) = recorder.runs(1)
    quick.ok(command, "remove", agent)
    eventually(lambda: not is_alive(run["pid"]))
    assert f"{agent}@localhost" not in [one["account"] for one in quick.ok("wake", "list")]


def test_an_agent_in_watch_is_not_started_but_one_whose_watcher_was_killed_is(quick, agent, recorder):
    def watcher():
        process = subprocess.Popen([*quick.command, "watch", agent], env=quick.env, stdout=subprocess.PIPE)
        with quick.db() as db:
            eventually(lambda: watches.is_armed(db, accounts.by_name(db, agent).id))
        return process

    add_wake(quick, agent, recorder.command)
    with watcher() as process:
        write(quick, agent, "Watched")
        assert json.load(process.stdout)["count"] == 1
    assert wake_log(quick, agent, 1)[0]["reason"].startswith("watching")
    quick.ok("read", agent)
    with watcher() as process:
        process.kill()
    write(quick, agent, "Unwatched")
    assert recorder.subjects(1) == [["Unwatched"]]


def test_anonymous_smtp_wakes_only_where_the_owner_allows_it(quick, agent, recorder):
    def write_anonymously(subject):
        with quick.smtp() as client:
            client.send_message(mail("script@example.org", f"{agent}@localhost", subject))

    add_wake(quick, agent, recorder.command)
    write_anonymously("Refused")
    assert wake_log(quick, agent, 1)[0]["reason"].startswith("anonymous sender")
    quick.ok("wake", "add", agent, "--allow-anonymous", "--", *recorder.command)
    write_anonymously("Allowed")
    assert recorder.subjects(1) == [["Allowed"]]


def test_a_wake_list_from_the_command_line_wakes_an_agent_on_cc(quick, agent, recorder):
    add_wake(quick, agent, recorder.command)
    for subject, flags in (("Plain", []), ("Listed", ["--wake", agent])):
        quick.ok("send", "--from", "x:y", "--to", "alice", "--cc", agent, "--subject", subject, *flags)
    assert recorder.subjects(1) == [["Listed"]]
    assert wake_log(quick, agent, 2)[0]["reason"] == "Cc only"


@pytest.mark.parametrize(
    ("command", "reason", "output"),
    [
        (["no-such-program"], "cannot start no-such-program", ""),
        (["/dev/null"], "Permission denied", ""),
        (["sh", "-c", "echo out; echo err >&2; exit 3"], "exit code 3", "out\nerr"),
        (["sh", "-c", "kill -USR1 $$"], f"ended by signal {signal.SIGUSR1:d}", ""),
        (["sh", "-c", r"printf '\377\0a'; exit 1"], "exit code 1", "\ufffd\0a"),
        (["yes"], "printed more than 4000000 bytes", "y\ny\n"),
    ],
)
def test_a_bad_command_is_logged_tried_again_and_given_up(quick, agent, command, reason, output):
    add_wake(quick, agent, command)
    write(quick, agent)
    first, second = wake_log(quick, agent, 2)
    assert (first["outcome"], second["outcome"], second["attempt"]) == ("failed", "failed", 2)
    assert first["events"] == second["events"]
    assert reason in first["reason"] and second["reason"].endswith("given up")
    assert first["output"].startswith(output) and len(first["output"]) < 10_000
    assert [event["subject"] for event in quick.events() if event["account"] == "owner@localhost"].count(
        f"Could not wake {agent}"
    ) == 1


def test_a_timeout_ends_the_whole_group_even_if_it_ignores_sigterm(quick, agent, tmp_path):
    script = "[ -e pids ] && exit; trap '' TERM; sleep 600 & echo $! $$ > pids; sleep 600"
    add_wake(quick, agent, ["sh", "-c", script], directory=str(tmp_path), timeout=2)
    write(quick, agent)
    assert outcomes(quick, agent, 2) == ["timeout", "ok"]
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 2 and not any(map(is_alive, pids))


def test_a_command_that_exits_is_done_though_a_daemon_keeps_its_output_open(quick, agent, recorder):
    recorder.hold()
    daemon = f"while [ -e {recorder.folder}/held ]; do sleep 0.1; done"
    code = f"import subprocess as s; s.Popen({daemon!r}, shell=True, start_new_session=True)"
    add_wake(quick, agent, [sys.executable, "-c", code + "; print(s.Popen(['sleep', '600']).pid)"])
    write(quick, agent)
    (line,) = wake_log(quick, agent, 1)
    assert line["outcome"] == "ok" and not is_alive(int(line["output"]))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_running_queued_and_offline_wakes_all_survive_a_restart(served, recorder, how):
    add_wake(served, "bob", recorder.command)
    recorder.hold()
    write(served, "bob", "Running")
    (first,) = recorder.runs(1)
    write(served, "bob", "Queued")
    served.stop(how)
    eventually(lambda: not is_alive(first["pid"]))
    recorder.release()
    served.ok("send", "--from", "alice", "--to", "bob", "--subject", "Offline")
    served.start()
    assert recorder.subjects(4) == [["Running"], ["Running"], ["Queued"], ["Offline"]]
    assert recorder.runs()[1]["stdin"] == first["stdin"]
    assert outcomes(served, "bob", 4) == ["interrupted", "ok", "ok", "ok"]
    assert "expired" in served.error("read", "bob", env={"AGENT_MAIL_TOKEN": first["env"]["AGENT_MAIL_TOKEN"]})


def test_a_backlog_larger_than_a_pipe_reaches_one_command_and_blocks_on_no_other(site, recorder):
    site.add("alice", "bob", "deaf").start(env={"AGENT_MAIL_WAKE_WORKERS": "0"})
    add_wake(site, "bob", recorder.command)
    add_wake(site, "deaf", ["true"])
    with site.smtp("alice") as client:
        for number in range(120):
            subject = f"{number} " + "long " * 150
            client.send_message(mail("alice@localhost", "bob@localhost, deaf@localhost", subject, References="<t@t>"))
    site.stop()
    site.start()
    assert [len(run) for run in recorder.subjects(1)] == [120]
    assert outcomes(site, "deaf", 1) == ["ok"]


def test_every_mail_of_a_backlog_far_past_the_budget_is_in_a_wake(site):
    add_wake(site.add("alice", "bob"), "bob", ["true"])
    with site.db() as db, db.transaction():
        alice = accounts.by_name(db, "alice")
        for _ in range(2000):
            send.send(db, compose.submission(db.home, alice, compose.Outgoing(to=["bob"]), "command"))
    site.start(env={"AGENT_MAIL_WAKE_PER_AGENT": "2"})
    assert [(line["outcome"], len(line["events"])) for line in wake_log(site, "bob", 2)] == [("ok", 1), ("ok", 1999)]


def test_agents_that_answer_each_other_in_new_threads_come_to_rest(site):
    site.add("ping", "pong").start(env={"AGENT_MAIL_WAKE_PER_AGENT": "3"})
    for name, other in (("ping", "pong"), ("pong", "ping")):
        add_wake(site, name, ["agent-mail", "send", "--from", name, "--to", other, "--subject", "Again"])
    site.send("pong", "ping@localhost")
    assert outcomes(site, "ping", 4) == ["ok", "ok", "ok", "skipped"]
    assert outcomes(site, "pong", 3) == ["ok", "ok", "ok"]
    told = [event["subject"] for event in site.events() if event["account"] == "owner@localhost"]
    assert told == ["Wake budget spent for ping"]


def test_a_trusting_server_and_a_wake_command_exclude_each_other(site):
    site.add("bob").start("--trust-loopback")
    assert "--trust-loopback" in site.error("wake", "add", "bob", "--", "true")
    site.stop()
    site.ok("wake", "add", "bob", "--", "true")
    assert "wake" in site.error("serve", *FREE_PORTS, "--trust-loopback")


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["add", "alice"], 1, "Name the command"),
        (["add", "alice", "true"], 2, "goes after --"),
        (["add", "alicia", "--", "true"], 1, "Did you mean alice"),
        (["add", "owner", "--", "true"], 1, "a person's account"),
        (["add", "alice", "--dir", "/no/such", "--", "true"], 1, "not a folder"),
        (["add", "alice", "--timeout", "nan", "--", "true"], 1, "time limit"),
        (["add", "alice", "--pool", "a.>", "--", "true"], 1, "cannot name a pool"),
        (["add", "alice", "--allow-automatic", "*", "--", "true"], 1, "is no sender"),
        (["add", "alice", "--preset", "claude", "--dir", "/"], 1, "holds the gateway's home"),
        (["add", "alice", "--", "\udcff"], 1, "not valid UTF-8"),
        (["stop", "alice"], 1, "has no wake command"),
        (["log", "--limit", "many"], 2, "whole number"),
    ],
)
def test_bad_input_names_the_cause(quick, args, code, words):
    assert words in quick.error("wake", *args, code=code)


def test_add_creates_an_identity_and_warns_of_what_would_keep_it_asleep(site):
    added = site.ok("wake", "add", "Research:Lead", "--", "echo hello")
    assert added["account"] == "research.lead@localhost"
    assert "no shell" in added["warning"] and "No server is running" in added["warning"]
