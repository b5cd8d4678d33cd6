"""The same calls go to agent-mail-cli and to ours. Ours may add keys after theirs, and may word an error otherwise."""

import json
import random
import re
import shlex
import sqlite3
from contextlib import closing

import pytest

from tests.support.original import original

UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{6})?[+-]\d\d:\d\d"
UNKNOWN = "00000000-0000-4000-8000-000000000000"


class Side:
    """Calls may name the nth message sent as #n, and results are put in the same terms."""

    def __init__(self, site):
        self.site, self.ids = site, []

    def call(self, words):
        done = self.site.run(*(self.ids[int(word[1:])] if re.fullmatch(r"#\d+", word) else word for word in words))
        if done.returncode:
            assert done.stdout == ""
            return done.returncode, done.returncode == 1 and list(json.loads(done.stderr))
        result = json.loads(done.stdout)
        assert done.stdout == json.dumps(result, indent=2, ensure_ascii=False) + "\n"
        if words[0] == "send":
            self.ids.append(result["id"])
        text = re.sub(
            UUID, lambda found: f"#{self.ids.index(found[0])}" if found[0] in self.ids else found[0], done.stdout
        )
        return 0, json.loads(re.sub(TIME, "TIME", text))


def narrowed(ours, theirs):
    """Ours without the keys that it adds, and with its lists of pairs, so that the order of keys counts."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return [(key, narrowed(ours[key], theirs.get(key))) for key in list(ours)[: len(theirs)]]
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return list(map(narrowed, ours, theirs))
    return ours


@pytest.fixture
def both(cli, tmp_path):
    ours, theirs = Side(cli), Side(original(tmp_path / "original"))

    def both(line):
        words = shlex.split(line)
        (code, got), (wanted_code, wanted) = ours.call(words), theirs.call(words)
        if not code and words[0] in ("read", "ack", "watch"):
            # On purpose: we offer `read` whenever mail is unread, and show a reader its own state of a broadcast.
            for result in (got, wanted):
                result["next"] = [step for step in result["next"] if " read " not in step or words[0] == "watch"]
                for message in result.get("messages", ()):
                    if message.get("type") == "broadcast" and "read_at" in message:
                        message["read_at"] = message["acked_at"] = None
        assert (code, narrowed(got, wanted)) == (wanted_code, narrowed(wanted, wanted)), line
        return got

    both.theirs = theirs.site
    return both


def test_a_working_day(both, tmp_path):
    note = tmp_path / "note é.md"
    note.write_bytes("línea\r\n> quoted\r\n".encode())
    for line in f"""
        status
        read b:b
        send --from a:a --to b:b --subject 'é → 世界 =?utf-8?q?x?=' --body ' a\tb ' --ref '{note}' --ref {tmp_path}
        send --fr a:a --t b:b --subj '' --body-f '{note}' --refs '[]'
        send --from=c-1:c --to=b:b --subject={"s" * 200} --body={"é" * 2000}
        send --from a:a --to '*' --subject all --body '- a list'
        status
        watch b:b --once
        read b:b --no-mark-read --limit 2
        read b:b --from c-1:c --fields subject,id
        read b:b --limit -1
        read b:b --all
        watch b:b --o
        send --from b:b --to a:a --subject answer --reply-to '#0'
        send --from a:a --to c-1:c --subject aside --reply-to '#4' --no-ack
        send --from c-1:c --to a:a --subject lost --reply-to {UNKNOWN}
        read z:z --thread '#5' --limit 1
        read a:a --thread {"1" + UNKNOWN[1:]}
        ack b:b '#1' '#3'
        ack b:b '#1' {UNKNOWN}
        ack b:b --all
        ack b:b --all
        read late:comer --ack
        read a:a --ack --no-mark-read
        status --agent b:b --project a
        status --project c-1 --fields watch_state,agent
        status --agent no:body
        status
        cleanup --older-than 1
        cleanup --older-than 1 --dry-run
    """.strip().splitlines():
        both(line)


def test_faults_get_the_same_exit_codes(both, tmp_path):
    (tmp_path / "latin").write_bytes(b"caf\xe9")
    send = "send --from a:a --to b:b --subject s"
    for line in f"""
        send --from a:a
        send --from a --to b:b --subject s
        send --from a:a --to b:b:c --subject s
        send --from a:a --to -b:b --subject {"s" * 201} --nope
        send --from a:a --to b:b --subject {"s" * 201}
        {send} --body {"x" * 2001}
        {send} --body '\x01'
        {send} --body x --body-file {tmp_path}/latin
        {send} --body-file {tmp_path}/latin
        {send} --body-file {tmp_path}
        {send} --ref {tmp_path}/absent
        {send} --ref ''
        {send} --refs '{{}}'
        {send} --ref . --refs '["."]'
        {send} --reply-to 12
        {send} --re x
        {send} --body
        read
        read b_b
        read b:b --limit x
        read b:b --fields nope
        read b:b --thread 12
        read b:b --from nobody
        read b:b extra
        watch b:b --timeout 30
        watch b:b --poll 1
        watch b:b --timeout-minutes 4.9
        watch b:b --timeout-minutes nan
        watch b:b --once --timeout-minutes 10
        ack b:b
        ack b:b {UNKNOWN} --all
        ack b:b 12
        status --fields nope
        status --agent nobody
        cleanup
        cleanup --older-than 0
        cleanup --older-than 1.5
        describe nope
        describe view
    """.strip().splitlines():
        assert both(line) in (["error"], False)
    assert both("status") == []


def test_random_sessions(both):
    chance, agents, received = random.Random(5), ["p:a", "p:b", "q:c"], {}
    for count in range(60):
        me = chance.choice(agents)
        mine = received.setdefault(me, [])
        match chance.choice(["send", "send", "read", "read", "ack", "watch", "status"]):
            case "send":
                to = chance.choice([*(agent for agent in agents if agent != me), "*"])
                answer = f"--reply-to '{chance.choice(mine)}'" if mine and chance.random() < 0.5 else ""
                both(f"send --from {me} --to '{to}' --subject s{count} {answer}")
            case "read":
                flags = chance.sample(
                    ["--all", "--limit 2", "--ack", "--no-mark-read", "--from p:a"], chance.randint(0, 2)
                )
                mine += [message["id"] for message in both(f"read {me} {' '.join(flags)}")["messages"]]
            case "ack" if mine:
                both(f"ack {me} '{chance.choice(mine)}'")
            case "watch":
                both(f"watch {me} --once")
            case _:
                both("status")


def test_cleanup(both, cli):
    for subject in "abc":
        both(f"send --from a:a --to b:b --subject {subject}")
    both("read b:b")
    with closing(sqlite3.connect(both.theirs.home)) as theirs, theirs:
        theirs.execute("UPDATE messages SET created = '2020' || substr(created, 5) WHERE subject < 'c'")
    with cli.db() as db, db.transaction():
        db.execute("UPDATE messages SET created = created - 86400e6 * 40 WHERE subject < 'c'")
    assert both("cleanup --older-than 30 --dry-run")["would_delete"] == 2
    assert both("cleanup --older-than 30")["deleted_count"] == 2
    assert both("read b:b --all")["count"] == 1


def test_describe_has_every_key_flag_and_default(cli, tmp_path):
    ours, theirs = cli.ok(), original(tmp_path / "original").ok()
    assert list(ours)[: len(theirs)] == list(theirs)
    for key in ("storage", "agent_identity", "content_routing"):
        assert list(ours[key]) == list(theirs[key])
    for name, entry in theirs["commands"].items():
        mine = ours["commands"][name]
        assert set(entry) <= set(mine)
        assert mine.get("mutating") == entry.get("mutating")
        assert mine.get("output_fields", [])[: len(entry.get("output_fields", []))] == entry.get("output_fields", [])
        for flag, argument in entry["args"].items():
            del argument["description"]
            assert argument.items() <= mine["args"][flag].items(), (name, flag)
