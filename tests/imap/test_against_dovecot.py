"""The same messages, plain and odd, give the same answers here as in a real Dovecot."""

import base64
from contextlib import closing

import pytest

from gateway.store import index, indexer
from tests.imap.client import Client, literal
from tests.support import peers

HEAD = "From: Ann <ann@example.com>\nTo: bob@localhost\nDate: Mon, 2 Feb 2026 23:30:00 -0800\nMIME-Version: 1.0\n"
INNER = "From: Cy <cy@example.org>\nSubject: inner note\nContent-Type: multipart/alternative; boundary=in\n\n"
INNER += "--in\n\nplain inside\n--in\nContent-Type: text/html\n\n<p>rich inside</p>\n--in--\n"
MIXED = HEAD + "Subject: mixed\nContent-Type: multipart/mixed; boundary=out\n\n"


def encoded(charset, text):
    header = f"Subject: =?{charset}?B?{base64.b64encode(text.encode(charset)).decode()}?=\n"
    return (
        f"{HEAD}{header}Content-Type: text/plain; charset={charset}\nContent-Transfer-Encoding: 8bit\n\n".encode()
        + text.encode(charset)
    )


MESSAGES = {
    "plain": HEAD + "Subject: An invoice\nMessage-ID: <1@x>\n\nPlease pay the Invoice-2026.\n",
    "reply": "From: bob@localhost (Bob B)\nCc: Zed <z@x>\nSubject: Re: [list] an\n\tinvoice (fwd)\nMessage-ID: <2@x>\n"
    "In-Reply-To: <1@x>\nDate: 3 Feb 2026 08:00 GMT\n\nPaid.",
    "orphan": "Subject: Fwd: An invoice\nReferences: <gone@x> <lost@x>\nDate: nonsense\n\n\n\n",
    "sibling": "Subject: other\nReferences: <gone@x>\nX-Twice: one\nx-twice: two\nX-Empty:\n\nx\n",
    "no body": HEAD + "Subject: no body\n",
    "no line end": "Subject: cut short",
    "no header": "\njust text\n",
    "line that is no field": "Subject: a\nnot a field\nX-After: b\n\nbody\n",
    "groups": 'From: "Lee, \\"A\\"" <"a b"@x>\nTo: team: a@x, B <b@x>;, undisclosed-recipients:;\nCc: nodomain\n'
    "Sender: s@x\nReply-To: <@hop:r@x>\nBcc: h@[127.0.0.1]\n\nx\n",
    "raw 8-bit header": 'From: "Jürgen Ü" <j@x>\nSubject: Grüße 日本語\n'
    "Content-Type: text/plain; charset=utf-8\n\nÜbung 会議室\n",
    "koi8-r": encoded("koi8-r", "Привет, мир"),
    "windows-1251": encoded("windows-1251", "Привет снова"),
    "iso-8859-1": encoded("iso-8859-1", "Café crème"),
    "shift_jis": encoded("shift_jis", "会議は中止"),
    "quoted-printable": HEAD
    + "Content-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: Quoted-Printable\n\n"
    "caf=C3=A9 in=\nvoice  \n",
    "base64": HEAD + "Content-Transfer-Encoding: base64\n\naGlkZGVuIGlu\ndm9pY2U=\n",
    "nested": MIXED
    + f"preamble\n--out\n\nouter text\n--out\nContent-Type: message/rfc822\n\n{INNER}\n--out--\nepilogue\n",
    "enclosed twice": HEAD + "Content-Type: message/rfc822\n\nContent-Type: message/rfc822\n\n" + INNER,
    "digest": HEAD + "Content-Type: multipart/digest; boundary=d\n\n--d\n\nSubject: first\n\none\n--d--\n",
    "boundary never comes": MIXED + "no parts at all\n",
    "no boundary named": HEAD + "Content-Type: multipart/mixed\n\n--x\n\nstray\n--x--\n",
    "boundary never closes": MIXED + "--out\n\nfirst\n--out\nContent-Type: text/x-log\n\nsecond\n",
    "inner boundary never closes": MIXED
    + "--out\nContent-Type: multipart/mixed; boundary=in\n\n--in\n\na\n--out\n\nb\n--out--\n",
    "boundaries touch": MIXED
    + "--out\nContent-Type: multipart/mixed; boundary=out2\n\n--out2\n\na\n--out2--\n--out--\n",
    "empty parts": MIXED + "--out\n\n\n--out\nX: y\n--out\nX: y\n\n--out\n--out--\n",
    "RFC 2231 names": MIXED + '--out\nContent-Type: application/pdf; name*0="long "; name*1=name.pdf\n'
    "Content-Disposition: attachment;\n filename*0*=utf-8''caf%C3%A9; filename*1=\" x.pdf\"\nContent-ID: <c@x>\n"
    "Content-Description: a file\nContent-Language: en, fr\nContent-Location: a.pdf\nContent-MD5: abc\n"
    "Content-Transfer-Encoding: base64\n\naW52b2ljZQ==\n--out--\n",
    "comments": HEAD + 'Content-Type: TEXT/Plain (note); Charset="us-ascii" (ascii); format=flowed\n\nx\n',
    "malformed type": HEAD + "Content-Type: nonsense\n\nx\n",
}
SECTIONS = ["", "HEADER", "TEXT", "HEADER.FIELDS (SUBJECT X-TWICE)", "HEADER.FIELDS.NOT (FROM DATE)"]
TEXTS = [
    *(
        "voic",
        "INVOICE-20",
        "pay the",
        "inside",
        "<p>",
        "inner note",
        "ann@exam",
        "привет",
        "МИР",
        "café",
        "cafe",
        "会議",
    ),
    *("übung", "grüße", "second", "x-log", "two", "b", ".", "absent"),
]


# Where we differ, by item and message: what our answer holds that Dovecot's does not, and the rule that asks for it.
DIFFERENT = {
    # A malformed Content-Type is text/plain (RFC 2045 §5.2). Dovecot gives ("nonsense" "").
    "BODY": {"malformed type": "[b'text', b'plain'"},
    # An encoded value cannot hold a space (RFC 2231 §7). Dovecot leaves that of an unencoded piece.
    "BODYSTRUCTURE": {"malformed type": "[b'text', b'plain'", "RFC 2231 names": "caf%c3%a9%20x.pdf"},
    # A message with no blank line gets none in a header fetch (RFC 3501 §6.4.5). Dovecot adds one.
    "BODY[HEADER.FIELDS (SUBJECT X-TWICE)]": {"no body": r"body\r\n'", "no line end": "cut short'"},
}


def stored(message):
    return (message.encode() if isinstance(message, str) else message).replace(b"\n", b"\r\n")


@pytest.fixture(scope="module", params=["unindexed", "indexed"])
def both(request, shared, peer):
    account = f"twin-{request.param}"
    shared.add(account)
    with (
        closing(Client(shared.ports.imap)) as ours,
        closing(Client(peer.imap)) as dovecot,
        shared.db() as db,
        index.writing(db, wait_seconds=60) as built,
    ):
        if request.param == "unindexed":
            built.execute("BEGIN IMMEDIATE")
        for client, password in (ours, shared.password(account)), (dovecot, peers.PASSWORD):
            client.ok(f"LOGIN {account} {password}")
            client.append(*map(stored, MESSAGES.values()), flags='"05-Feb-2026 12:00:00 +0000"')
            client.ok("EXAMINE INBOX")
        if request.param == "indexed":
            indexer.catch_up(db)
        yield ours, dovecot


def differences(both, item):
    """By message's name: our answer and Dovecot's."""
    ours, theirs = ([next(iter(found.values())) for found in client.fetch(f"1:* ({item})")] for client in both)
    if item in ("BODY", "BODYSTRUCTURE"):
        ours, theirs = lowered(ours), lowered(theirs)
    return {name: (a, b) for name, a, b in zip(MESSAGES, ours, theirs, strict=True) if (a or b"") != (b or b"")}


def lowered(value):
    return [lowered(item) for item in value] if isinstance(value, list) else value and value.lower()


def paths(body, prefix=""):
    """The sections that a BODY says exist."""
    if isinstance(body[0], list):
        parts = [(f"{prefix}{number}", part) for number, part in enumerate(body[:-1], 1)]
    else:
        parts = [(f"{prefix}1", body)]
    for path, part in parts:
        yield from (path, f"{path}.MIME")
        if isinstance(part[0], list):
            yield from paths(part, f"{path}.")
        elif part[:2] == [b"message", b"rfc822"]:
            yield from (f"{path}.{section}" for section in SECTIONS[1:])
            yield from paths(part[8], f"{path}.")


@pytest.mark.parametrize(
    "item",
    ["RFC822.SIZE", "INTERNALDATE", "ENVELOPE", "BODY", "BODYSTRUCTURE", *(f"BODY[{name}]" for name in SECTIONS)],
)
def test_items(both, item):
    found, expected = differences(both, item), DIFFERENT.get(item, {})
    assert found.keys() == expected.keys(), found
    for name, (ours, theirs) in found.items():
        assert expected[name] in repr(ours)
        assert expected[name] not in repr(theirs)


@pytest.mark.parametrize("name", MESSAGES)
def test_every_section(both, name):
    number = list(MESSAGES).index(name) + 1
    for path in paths(both[0].fetch(f"{number} BODY")[0]["BODY"]):
        items = f"BODY[{path}] BODY[{path}]<2.5>" + f" BINARY[{path}] BINARY.SIZE[{path}]" * path[-1].isdigit()
        ours, theirs = (
            {key: value or b"" for key, value in client.fetch(f"{number} ({items})")[0].items()} for client in both
        )
        if (name, path) == ("boundaries touch", "1"):
            # The line break before a delimiter belongs to it (RFC 2046 §5.1.1). Dovecot gives it to the inner part.
            assert ours["BODY[1]"] + b"\r\n" == theirs["BODY[1]"]
        else:
            assert ours == theirs


@pytest.mark.parametrize("key", ["BODY", "TEXT", "SUBJECT", "FROM", "HEADER X-Twice"])
def test_text_searches(both, key):
    ours, theirs = ({text: client.search(f"CHARSET UTF-8 {key} {literal(text)}") for text in TEXTS} for client in both)
    assert ours == theirs


@pytest.mark.parametrize(
    "command",
    [
        *('SEARCH HEADER X-Empty ""', 'SEARCH HEADER Subject "an invoice"', "SEARCH TO team", "SEARCH CC nodomain"),
        *("SEARCH SENTON 2-Feb-2026", "SEARCH ON 5-Feb-2026 LARGER 200 SMALLER 300", "SEARCH OR 2:4 NOT (FROM ann)"),
        *(f"SORT ({key}) UTF-8 ALL" for key in ("SUBJECT", "REVERSE DATE SIZE", "FROM", "TO", "CC", "REVERSE ARRIVAL")),
        *("THREAD REFERENCES UTF-8 ALL", "THREAD ORDEREDSUBJECT UTF-8 ALL"),
    ],
)
def test_other_searches(both, command):
    assert both[0].ok(command) == both[1].ok(command)
