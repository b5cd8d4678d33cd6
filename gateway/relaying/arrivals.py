"""Works out all that can be known of a fetched message before the write lock is taken."""

import hashlib
from collections.abc import Mapping, Sequence

from gateway.errors import TooLarge
from gateway.home import Home
from gateway.mail import addresslist, headers, mime, plus, text
from gateway.mail.headers import Headers
from gateway.post import inbound, letters
from gateway.post.inbound import Arrival, Route
from gateway.post.letters import Letter
from gateway.store import outbox
from gateway.store.database import Database
from gateway.store.relays import Relay
from relay import office, verdicts
from relay.providers import PROVIDERS
from relay.verdicts import Verdict

_AUTHORED = (b"message-id", b"from", b"date", b"subject", b"to", b"cc", b"in-reply-to", b"content-type")
_HEADER_ALONE = 1 << 16
_MAX_TWINS = 3


def candidates(db: Database, relay: Relay, blocks: Sequence[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    """Those that are worth routing. Most of a mailbox is the owner's, and is turned away here without being parsed."""
    found, answers = [], []
    for uid, block in blocks:
        lowered = block.lower()
        if plus.may_be_tagged(relay.address, lowered) or b"multipart/report" in lowered:
            found.append((uid, block))
        elif (start := lowered.find(b"in-reply-to")) >= 0:
            answers.append((uid, block, block[start:]))
    if ours := outbox.known_header_ids(db, headers.message_ids(b"".join(rest for _, _, rest in answers))):
        found += [(uid, block) for uid, block, rest in answers if not ours.isdisjoint(headers.message_ids(rest))]
    return found


def prepare(home: Home, relay: Relay, fetched: office.Letter) -> Arrival:
    """Its route is still to be found. A large message's file is on disk when this returns."""
    if fetched.problem:
        return undeliverable(fetched, fetched.problem)
    try:
        letter = letters.as_written(home, fetched.raw)
    except TooLarge:
        return undeliverable(fetched, "It, or its header, is larger than this gateway's limit.")
    own, verdict = _verdict(relay, letter.headers, letter.authors)
    digests = [_digest(letter, verdict)]
    proven = any(_content(copy) == _content(letter.raw) for copy in fetched.sent_copies)
    if proven:  # Someone who was sent it too could send it again, with other fields.
        digests.append(_hash(b"proven", letter.header_id.encode(), repr(_content(letter.raw)).encode()))
    verified, forged = own and verdict is Verdict.PASS, own and verdict is Verdict.FAIL
    return Arrival(letter, Route({}), fetched.arrived, digests, verified, forged, proven)


def undeliverable(fetched: office.Letter, problem: str) -> Arrival:
    block = _header(fetched.raw)
    fields = Headers(block)
    letter = Letter("", block, len(block), fields, addresslist.addresses(fields, b"from"), [], [], "")
    digest = _hash(b"problem", *(fields.get(name) or b"" for name in _AUTHORED))
    return Arrival(letter, Route({}), fetched.arrived, [digest], problem=problem)


def needs_proof(relay: Relay, raw: bytes) -> bool:
    """Gmail may file mail that is forged in the account's name under Sent, so a failed verdict ends the matter."""
    block = _header(raw)
    if not plus.may_be_author(relay.address, block.lower()):
        return False
    fields = Headers(block)
    authors = addresslist.addresses(fields, b"from")
    if len(authors) != 1 or plus.tag(relay.address, authors[0].address) != "":
        return False
    # What the gateway sent is in the Sent folder too, and always asks for answers at a plus address.
    if any(plus.tag(relay.address, address) for _, address in addresslist.addresses(fields, b"reply-to")):
        return False
    return _verdict(relay, fields, authors) != (True, Verdict.FAIL)


def twins(relay: Relay, raw: bytes, sent: Mapping[int, bytes]) -> list[int]:
    """Those with its Message-ID that were written to the same agents. The owner's other sent mail is never read."""
    fields = Headers(_header(raw))
    ids, tags = headers.message_ids(fields.get(b"message-id")), inbound.tags(relay, fields).keys()
    found = []
    for uid, block in sorted(sent.items()):
        if ids and ids[0].encode() in block and headers.message_ids((copy := Headers(block)).get(b"message-id")) == ids:
            named = (address for field in (b"to", b"cc", b"bcc") for _, address in addresslist.addresses(copy, field))
            if tags <= {plus.tag(relay.address, address) for address in named}:
                found.append(uid)
    return found[:_MAX_TWINS]


def _header(raw: bytes) -> bytes:
    return raw[: headers.body_start(raw, 0, min(len(raw), _HEADER_ALONE))]


def _verdict(relay: Relay, fields: Headers, authors: list[addresslist.Address]) -> tuple[bool, Verdict]:
    """Whether the topmost Authentication-Results is the provider's own, and what it says."""
    value = fields.get(b"authentication-results")
    if value is None:
        return False, Verdict.NONE
    # With two authors, the provider may have checked one and the reader be shown the other.
    lone = len(authors) == len(fields.all(b"from")) == 1 and authors[0].address.count("@") == 1
    domain = plus.ascii_domain(authors[0].address.rpartition("@")[2]) if lone else ""
    results = verdicts.read(value.decode(errors="replace"), domain)
    return results.is_from(PROVIDERS[relay.provider].family, relay.authserv_id), results.verdict


def _digest(letter: Letter, verdict: Verdict) -> bytes:
    """A server may file a copy for each tag, under different trace fields, so only what the author wrote counts.

    The verdict counts too, or a forged copy that came first would stand in for the real one. And with no Message-ID,
    two messages may be alike in all but their trace.
    """
    if not letter.header_id:
        return _hash(letter.raw)
    authored = (letter.headers.get(name) or b"" for name in _AUTHORED)
    return _hash(verdict.name.encode(), *authored, memoryview(letter.raw)[letter.header_size :])


def _hash(*pieces: bytes | memoryview) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(b"%d " % len(piece))
        digest.update(piece)
    return digest.digest()[:16]


def _content(raw: bytes) -> object:
    """What a reader gets. Exchange encodes each copy of a message anew, so their bytes cannot be compared."""
    root = mime.scan(raw)
    body = text.content(root)
    files = [(one.filename, hashlib.sha256(one.data().rstrip()).digest()) for one in body.attachments]
    return root.headers.text(b"subject"), body.text.strip(), (body.html or "").strip(), files
