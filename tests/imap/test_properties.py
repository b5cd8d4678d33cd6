import random
import re
from array import array
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.imap import criteria, names
from gateway.imap.errors import Bad, No
from gateway.imap.framing import Command, Framer, Limits, Need
from gateway.imap.items import Request
from gateway.imap.syntax import STAR, Parser
from gateway.imap.view import View
from gateway.mail import structure
from gateway.mail.mime import scan
from gateway.mail.sortkeys import sort_keys
from gateway.store import index, words
from tests.imap.client import note, parse

WORDS = (
    '( ) [ ] < > . , : * $ % " \\ 0 1 2:* 4294967296 1-Jan-2026 NIL INBOX a/b &AOQ- & ALL OR NOT UID BODY BODY.PEEK'
    " BINARY HEADER HEADER.FIELDS TEXT MIME FLAGS +FLAGS.SILENT \\Seen SINCE MODSEQ CHARSET UTF-8 RETURN SAVE MIN DATE"
    " REFERENCES CHANGEDSINCE UNCHANGEDSINCE QRESYNC VANISHED SUBSCRIBED STATUS MESSAGES LARGER KEYWORD \xff \0"
)
ARGUMENTS = st.lists(st.sampled_from([*WORDS.split(), *[" "] * 30, "{1+}\r\nx", '"q"']), max_size=12).map("".join)
VERBS = [
    *("FETCH 1 ", "UID FETCH ", "FETCH 1 BODY[", "FETCH 1 UID (", "SEARCH ", "SEARCH RETURN (", "SORT ", "THREAD "),
    *("STORE 1 ", "COPY ", "LIST ", 'LIST "" * RETURN (', "LSUB ", "STATUS ", "CREATE ", "RENAME ", "SUBSCRIBE "),
    *("APPEND INBOX ", "ID ", "ENABLE ", "SELECT INBOX (", "UID EXPUNGE ", ""),
]


@settings(max_examples=500)
@given(ARGUMENTS.map(lambda text: text.encode("latin-1")) | st.binary())
def test_the_parsers_raise_only_their_own_errors(text):
    for read in (Request.parse, Parser.date_time, Parser.sequence_set, lambda p: criteria.parse(p, b"utf-8", 5)):
        with suppress(Bad, No):
            read(Parser(text))


@settings(max_examples=1500, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(VERBS), ARGUMENTS)
def test_any_command_gets_an_answer_that_is_not_our_fault(fuzzed, verb, arguments):
    fuzzed.run(verb + arguments)
    assert re.match("OK|BAD|NO (?!.SERVERBUG)", fuzzed.reply)


@pytest.fixture
def fuzzed(three):
    return three("SELECT INBOX")


@given(
    st.lists(st.sampled_from([b"a X", b"a APPEND ", b"{3+}\r\n", b"{99+}\r\n", b"{99}\r\n", b"\r\n", b"y" * 33])),
    st.integers(1, 9),
)
def test_commands_do_not_depend_on_how_the_bytes_arrive(pieces, step):
    def events(stream, size):
        framer, found = Framer(Limits(80, 50)), []
        for start in range(0, len(stream), size):
            framer.feed(stream[start : start + size])
            while (event := framer.next()) is not Need.MORE:
                found.append(event if isinstance(event, Command) else type(event))
        return found

    assert events(b"".join(pieces), step) == events(b"".join(pieces), 10_000)


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_a_name_comes_back_from_modified_utf7(name):
    name = names.decode(name.encode(), utf8=True)
    assert names.decode(parse(names.encode(name, utf8=False).decode())[0], utf8=False) == name


@settings(max_examples=500)
@given(st.text("ab/*%", max_size=6), st.text("ab/", max_size=6))
def test_wildcards_agree_with_a_regular_expression(pattern, name):
    assert names.matches(pattern, name) == bool(re.fullmatch(pattern.replace("*", ".*").replace("%", "[^/]*"), name))


END = st.integers(1, 900) | st.just(STAR)


@given(st.lists(st.tuples(END, END), min_size=1, max_size=6), st.integers(1, 150))
def test_batches_hold_exactly_the_named_uids(ranges, most):
    uids = array("I", range(2, 800, 2))
    filled = [sorted(uids[-1] if end == STAR else end for end in ends) for ends in ranges]
    batches = View(1, False, uids, 1).select(ranges, by_uid=True).batches(most)
    assert [pair for batch in batches for pair in zip(batch.numbers, batch.uids, strict=True)] == [
        (uid // 2, uid) for uid in uids if any(first <= uid <= last for first, last in filled)
    ]


FIELDS = ["From", "To", "Date", "Subject", "References", "Content-Type", "Content-Disposition", "Content-Language"]
VALUES = [
    *'<>@,;:"\\()[]*= \0\xe9',
    "\r\n ",
    "a",
    "=?utf-7?q?+2AA-?=",
    "1 Jan 99999 1:1",
    "multipart/a",
    "message/rfc822",
]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(FIELDS), st.lists(st.sampled_from(VALUES)).map("".join))), st.binary())
def test_any_message_can_be_described_and_indexed(fields, body):
    raw = "".join(f"{field}: {value}\r\n" for field, value in fields).encode("latin-1") + body
    root = scan(raw)
    described = b"%b %b" % (structure.envelope(root.headers), structure.body_structure(root))
    envelope, _ = parse(described.decode("latin-1"))
    assert (len(envelope), 0 in described) == (10, False)
    assert structure.split_fields(root.header).partition(b"\0")[2].count(b"\0") >= len(fields)
    sort_keys(root.headers).subject.encode()
    scratch = index.empty()
    words.add(scratch, [(1, raw)])
    scratch.close()


class Follower:
    """Keeps its own list of UIDs from what the server says, and checks each response against it."""

    def __init__(self, client):
        self.client, self.uids, self.flags = client, [], {}
        self.run("SELECT INBOX")

    def run(self, command):
        for line in self.client.run(command):
            number, kind, *rest = (*parse(line)[1:], None)
            if kind == "EXISTS":
                assert int(number) >= len(self.uids)
                self.uids += [None] * (int(number) - len(self.uids))
            elif kind == "EXPUNGE":
                assert not command.startswith(("FETCH", "STORE", "SEARCH"))
                del self.uids[int(number) - 1]
            elif number == "VANISHED":
                ranges = [[int(end) for end in piece.split(":")] for piece in kind.split(",")]
                for uid in (uid for ends in ranges for uid in range(ends[0], ends[-1] + 1)):
                    self.uids.remove(uid if uid in self.uids else None)
            elif kind == "FETCH":
                items = dict(zip(rest[0][::2], rest[0][1::2], strict=True))
                known = self.uids[int(number) - 1]
                uid = self.uids[int(number) - 1] = int(items["UID"]) if "UID" in items else known
                assert known in (None, uid)
                if "FLAGS" in items:
                    self.flags[uid] = set(items["FLAGS"]) - {"\\Recent"}
        assert self.client.reply.startswith(("OK", "NO [EXPUNGEISSUED]")), self.client.reply

    def act(self, chance):
        if None in self.uids:
            return self.run(f"FETCH {self.uids.index(None) + 1}:* (UID FLAGS)")
        if len(self.uids) < 5:
            return self.run(f"APPEND INBOX {{{len(note())}+}}\r\n{note()}")
        some = ",".join(str(number + 1) for number in chance.sample(range(len(self.uids)), 2))
        flag = chance.choice(["\\Deleted", "\\Flagged", "Work"])
        commands = [
            f"STORE {some} {chance.choice('+-')}FLAGS ({flag})",
            f"FETCH {some} (UID BODY[])",
            "EXPUNGE",
            "NOOP",
        ]
        commands += [f"COPY {some} INBOX", f"MOVE {some} Archive", "UID SEARCH ALL", "SEARCH UNSEEN"]
        return self.run(chance.choice(commands))


@pytest.mark.parametrize("seed", range(3))
def test_connections_doing_random_things_never_see_a_wrong_number(connect, seed):
    followers = [Follower(connect(*["ENABLE QRESYNC"] * (number % 2))) for number in range(5)]

    def work(number):
        chance = random.Random(seed * 10 + number)
        for _ in range(150):
            followers[number].act(chance)

    with ThreadPoolExecutor(len(followers)) as pool:
        list(pool.map(work, range(len(followers))))
    truth = Follower(connect())
    truth.run("UID FETCH 1:* FLAGS")
    for follower in followers:
        follower.run("NOOP")
        if None in follower.uids:
            follower.act(None)
        assert follower.uids == truth.uids
        assert {uid: follower.flags[uid] for uid in follower.uids} == truth.flags
