"""The import of a mailbox that the real agent-mail-cli wrote."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.original import original
from tests.support.served import eventually

KEYS = "id,sender,recipient,subject,body,refs,reply_to,type,created,read_at,acked_at"


@pytest.fixture
def old(tmp_path):
    old = original(tmp_path / "old")
    old.env["TZ"] = "UTC"
    old.post = lambda sender, to, *more: old.ok("send", "--from", sender, "--to", to, "--subject=s", *more)["id"]
    old.at = {"AGENT_MAIL_DB": str(old.home)}
    return old


def files(old):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in old.home.parent.iterdir()}


def test_ids_threads_and_state_come_over_and_the_original_is_untouched(cli, old):
    first = old.post("a:a", "b:b", "--body", "héllo\n", "--ref=.")
    old.post("a:a", "*")
    old.ok("read", "b:b")
    old.ok("ack", "a:a", old.post("b:b", "a:a", "--reply-to", first))
    old.post("a:a", "c:c")
    thread, status = old.ok("read", "a:a", "--thread", first), old.ok("status")
    before = files(old)
    assert cli.inbox("a:a", "--thread", first, "--fields", KEYS, env=old.at) == thread["messages"]
    assert cli.ok("status", env=old.at) == status
    assert len(cli.inbox("late:comer", env=old.at)) == 1
    assert files(old) == before
    assert {event["account"] for event in cli.events()} <= {"late.comer@localhost"}


def test_new_rows_and_marks_follow_but_undo_nothing(cli, old, start):
    first, second = old.post("a:a", "b:b"), old.post("a:a", "b:b")
    cli.ok("label", "b:b", first, "--add=trash", env=old.at)
    old.ok("read", "b:b", "--ack")
    assert [(one["id"], bool(one["acked_at"])) for one in cli.inbox("b:b", "--all", env=old.at)] == [(second, True)]
    cli.ok("label", "b:b", second, "--add=unread", env=old.at)
    waiting = start("watch", "b:b", "--from=c:c", env=old.at)
    eventually(lambda: cli.ok("status", "--agent=b:b")[0]["watch_state"] == "armed")
    third = old.post("c:c", "b:b")
    assert waiting.result()["messages"][0]["id"] == third
    assert [one["id"] for one in cli.inbox("b:b", env=old.at)] == [second, third]
    assert [event["message_id"] for event in cli.events("message.received")] == [third]


def test_odd_rows_still_in_the_log_are_all_taken_once(cli, old, start):
    old.ok("status")
    lost = "0" * 8 + "-0000-4000-8000-" + "0" * 12
    rows = [
        (
            "11111111-1111-4111-8111-111111111111",
            "a:a",
            "second",
            "x" * 3000,
            '["rel/a.md"]',
            lost,
            "2020-01-01T08:00:00-05:00",
        ),
        ("../odd", "p:" + "n" * 80, "first", "", "not json", None, "2020-01-01T12:00:00+02:00"),
        ("3", "owner", "third", "", None, None, "2020-01-02T00:00:00"),
    ]
    with closing(sqlite3.connect(old.home)) as open_still:
        columns = "id, sender, subject, body, refs, reply_to, created, recipient"
        open_still.executemany(f"INSERT INTO messages ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, 'b:b')", rows)
        open_still.commit()
        for process in [start("status", env=old.at) for _ in range(4)]:
            process.result()
    first, second, third = cli.inbox("b:b", env=old.at)
    assert (first["created"], first["ref_paths"]) == ("2020-01-01T10:00:00.000000+00:00", ["not json"])
    assert (second["body"], second["reply_to"], second["refs"]) == ("x" * 3000, lost, '["rel/a.md"]')
    assert third["sender"].startswith("imported:owner-")


def test_the_server_imports_too_if_it_is_used_first(cli, old):
    old.post("a:a", "b:b")
    with cli.add("b:b").start(env=old.at).imap("b:b") as client:
        assert client.select() == ("OK", [b"1"])


def test_the_default_path_is_found_and_a_broken_file_is_named(cli, tmp_path):
    old = original(tmp_path / ".agent-mail")
    old.ok("send", "--from=a:a", "--to=b:b", "--subject=s")
    env = {"HOME": tmp_path, "AGENT_MAIL_HOME": ""}
    assert len(cli.inbox("b:b", env=env)) == 1
    old.home.write_bytes(b"junk" * 100)
    assert str(old.home) in cli.error("read", "b:b", env=env)
