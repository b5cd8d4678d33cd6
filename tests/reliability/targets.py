"""What the fuzzers try. Each target takes any bytes, and raises only if the product breaks a promise."""

import functools
import tempfile
from contextlib import suppress
from itertools import pairwise

from gateway.errors import Invalid, TooLarge
from gateway.home import Home
from gateway.imap import criteria, names
from gateway.imap.errors import Bad, No
from gateway.imap.framing import Command, Framer, Limits, Need
from gateway.imap.items import Request
from gateway.imap.sections import Section
from gateway.imap.syntax import Parser
from gateway.mail import mime, quotes, reports, sortkeys, structure, text
from gateway.post import accounts, filing, letters, search
from gateway.store import accounts as stored_accounts
from gateway.store import database, mailboxes, words
from relay import verdicts
from tests.imap.client import parse

_SECTIONS = [Section(path, what) for path in ((), (1,), (2, 1), (1, 1, 1)) for what in ("", "HEADER", "TEXT")]


def imap(data):
    """Commands do not depend on how the bytes arrive, and a parser raises only BAD or NO."""
    events = _framed(data, len(data) + 1)
    assert events == _framed(data, 1 + len(data) // 3)
    for command in (event for event in events if isinstance(event, Command)):
        for read in (_fetch, _search, _append, _mailbox):
            with suppress(Bad, No):
                read(Parser(command.text, command.literals))


def _framed(data, step):
    framer, found = Framer(Limits(1000, 50)), []
    for start in range(0, len(data), step):
        framer.feed(data[start : start + step])
        while (event := framer.next()) is not Need.MORE:
            found.append(event if isinstance(event, Command) else type(event))
    return found


def _fetch(parser):
    parser.sequence_set()
    for item in Request.parse(parser.space()).items:
        assert b"\r" not in item.label() and b"\n" not in item.label()


def _search(parser):
    charset = parser.astring() if parser.take(b"CHARSET ") else b"utf-8"
    parser.take(b" ")
    _encodable(criteria.parse(parser, charset, 100).root)


def _encodable(key):
    """SQLite takes no lone surrogate."""
    getattr(key, "text", "").encode()
    for inner in [key.key] if isinstance(key, criteria.Not) else getattr(key, "keys", ()):
        _encodable(inner)


def _append(parser):
    parser.group(parser.flag, may_be_empty=True)
    assert abs(parser.space().date_time()) < 2**40
    parser.space().literal()


def _mailbox(parser):
    name = names.decode(parser.pattern(), utf8=False)
    name.encode()
    names.encode(name, utf8=False).decode("ascii")
    names.matches(name, "Archive/2026/January")


def message(data):
    """Parts nest without overlap, and everything that the doors derive from a message can be derived and sent."""
    letter = letters.as_written(_store().home, data)
    letters.for_sending(_store().home, data)
    raw, root = letter.raw, mime.scan(letter.raw)
    assert (root.start, root.end) == (0, len(raw))
    for part in root.walk():
        ends = [end for child in part.children for end in (child.start, child.end)]
        assert all(a <= b for a, b in pairwise([part.start, part.body_start, *ends, part.end]))
        (part.filename + part.content_type + part.text()).encode()
    described = b"%b %b" % (structure.envelope(root.headers), structure.body_structure(root))
    envelope, _ = parse(described.decode("latin-1"))
    assert len(envelope) == 10 and 0 not in described
    for section in _SECTIONS:
        section.of(root, rev2=False)
        with suppress(No):
            section.decoded(root, rev2=True)
    subject = letter.headers.text(b"subject")
    "".join([subject, *letter.to, *letter.cc, *(word for author in letter.authors for word in author)]).encode()
    "".join(quotes.split(text.body_text(root), subject)).encode()
    quotes.fresh_html(text.content(root).html or "").encode()
    text.attachments(root)
    reports.undelivered(raw)
    sortkeys.sort_keys(root.headers).subject.encode()
    words.all_of(raw)


def query(data):
    """Any text is searched for or refused, what NOT finds is the rest, and a match lies inside its text."""
    wanted, db = data.decode(errors="ignore"), _store()
    with suppress(Invalid, TooLarge):
        found = {item.message.id for item in search.hits(db, wanted)}
        assert found == {item.message.id for item in search.hits(db, wanted, ranked=True)}
        list(search.hits(db, wanted, substrings=True))
        for shown in (*_BODIES, wanted):
            assert all(0 <= start < end <= len(shown) for start, end in search.spans(wanted, shown))
            search.snippet(wanted, shown)
        if not set(wanted) & set('()"“”„') and not wanted.rstrip().endswith(":"):
            rest = {item.message.id for item in search.hits(db, f"NOT ({wanted})")}
            assert not found & rest and len(found | rest) == len(_BODIES)


_BODIES = ("a b fix the build", "Café Straße ﬁx İ 東京都", "b c deploy bd-123 a@b.c")


@functools.cache
def _store():
    _store.folder = tempfile.TemporaryDirectory()
    db = database.connect(Home(_store.folder.name))
    with db.transaction():
        alice = accounts.add(db, "alice", stored_accounts.ADDED, stored_accounts.AGENT)
        for body in _BODIES:
            letter = letters.as_written(db.home, f"From: a@b.c\r\nSubject: {body}\r\n\r\n{body}".encode())
            filing.append(db, alice, mailboxes.standard(db, alice.id, mailboxes.INBOX), letter, "imap")
    return db


def verdict(data):
    """Nothing passes unless the header says so, and text that the sender chose never turns a failure into a pass."""
    value = data.decode(errors="replace")
    if verdicts.read(value, "example.org").verdict is verdicts.Verdict.PASS:
        assert "pass" in value.lower() and "example.org" in value.lower()
    escaped = "".join("\\" + char if char in '\\"()' else char for char in value)
    for results in (
        f"spf=pass (domain of {escaped} designates) smtp.mailfrom=a@spoofer.example.net",
        f'spf=pass smtp.mailfrom="{escaped}"@spoofer.example.net',
        f'dkim=fail reason="{escaped}" header.d=example.org',
    ):
        assert verdicts.read(f"mx.google.com; {results}", "example.org").verdict is verdicts.Verdict.FAIL


SEEDS = {
    imap: [
        b"1:*,4 (UID FLAGS BODY.PEEK[1.2.HEADER.FIELDS (To {2+}\r\nCc)]<0.9> BINARY.SIZE[1])"
        b" (CHANGEDSINCE 4 VANISHED)\r\n",
        b'CHARSET utf-7 OR NOT (TEXT "a\\"b" SENTON 1-Feb-2026) HEADER x {1}\r\ny UID 2:* MODSEQ "/flags/a" all 5\r\n',
        b"CHARSET iso-8859-1 UNKEYWORD a LARGER 4 $ NEW SUBJECT +AOQ- BODY \xe4\r\n",
        b'(\\Seen $Acked) "01-Feb-2026 13:00:00 +0100" ~{3+}\r\nabc\r\na APPEND INBOX {60+}\r\n',
        b'"&AOQ-/&2D3eAA-/&-%*"\r\n',
    ],
    message: [
        b'From: "A, b" <a@b.c> (c), g: d@e.f;\nTo: =?utf-8?q?Z=C3=A9?= <@r:z@y>\n'
        b"Subject: Re: [x] =?utf-7?b?K0FPUS0=?=\n"
        b"Date: Mon, 2 Feb 2026 13:00:00 +0100\nReferences: <a@b>\nBcc: a@b\n\n"
        b"Hi\n\nOn Monday, A wrote:\n> Hello\n-- \nA",
        b'Content-Type: multipart/mixed; boundary="a"\n\n--a\nContent-Type: text/html; charset=latin1\n'
        b"Content-Transfer-Encoding: quoted-printable\n\n<p>=E9&#x41;<a href=3Dx>y</a><ol start=3D2><li>z</ol>"
        b'<blockquote type=3D"cite">q</blockquote><table><tr><td>1</table>\n'
        b"--a\nContent-Type: message/rfc822\n\nContent-Type: multipart/alternative; boundary=ab\n\n"
        b"--ab\n\nx\n--ab--\n--a--",
        b"Content-Type: text/plain; format=flowed; delsp=yes; charset=utf-16\nContent-Transfer-Encoding: base64\n"
        b"Content-Disposition: attachment; filename*0*=utf-8'en'%C3%A9; filename*1=\".txt\"\n"
        b"Content-Language: a, b\n\n//5hAA==",
        b"Content-Type: multipart/report; report-type=delivery-status; boundary=r\n\n--r\n"
        b"Content-Type: message/delivery-status\n\nReporting-MTA: dns; a\n\nFinal-Recipient: rfc822; a@b\n"
        b"Action: failed\nStatus: 5.1.1\n\n--r\nContent-Type: text/rfc822-headers\n\nMessage-ID: <a@b>\n--r--",
    ],
    query: [
        b'subject:(fix OR "the build"*) AND NOT body:dep* from:a@b.c',
        "café straße OR 東京 NOT İ to:ﬁ filename:a".encode(),
    ],
    verdict: [
        b"mx.google.com; dkim=pass header.i=@example.org; spf=pass (a (b) \\)) smtp.mailfrom=a@b.example.org",
        b'spf=fail smtp.mailfrom="a;b"@c.d; dmarc/1 = bestguesspass action=none header.from=example.org;compauth=pass',
    ],
}
