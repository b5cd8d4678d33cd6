"""Commands about the connection itself: capabilities, TLS, signing in and out."""

import base64
import binascii
import re

from gateway import __version__
from gateway.errors import Refused, SignInNeeded
from gateway.imap.errors import Bad, No
from gateway.imap.framing import Limits, Refusal
from gateway.imap.session import Session
from gateway.imap.syntax import Parser
from gateway.mail import names

SILENT_SECONDS_BEFORE_SIGN_IN = 180

# The same before and after sign-in, since imaplib, for one, asks only once.
_CAPABILITIES = (
    "IMAP4rev1 IMAP4rev2 LITERAL+ ENABLE ID IDLE NAMESPACE UNSELECT CHILDREN UIDPLUS MOVE MULTIAPPEND SASL-IR"
    " SPECIAL-USE LIST-EXTENDED LIST-STATUS STATUS=SIZE ESEARCH SEARCHRES BINARY CONDSTORE QRESYNC UTF8=ACCEPT SORT"
    " THREAD=REFERENCES THREAD=ORDEREDSUBJECT"
)
_ENABLEABLE = {name.upper(): name for name in ("IMAP4rev2", "CONDSTORE", "QRESYNC", "UTF8=ACCEPT")}
_INITIAL_RESPONSE = re.compile(rb"[^ ]+")


def capabilities(session: Session) -> bytes:
    offers = [_CAPABILITIES, f"APPENDLIMIT={session.limits.message_bytes}"]
    if not session.credential:
        offers += ["STARTTLS"] * (not session.wire.is_secure)
        offers.append("AUTH=PLAIN AUTH=LOGIN" if _takes_password(session) else "LOGINDISABLED")
    return b"CAPABILITY " + " ".join(offers).encode()


async def capability(session: Session, parser: Parser) -> None:
    parser.end()
    session.say(capabilities(session))


async def noop(session: Session, parser: Parser) -> None:
    parser.end()


async def logout(session: Session, parser: Parser) -> None:
    parser.end()
    session.deselect()
    session.say(b"BYE Signing out")
    session.is_over = True


async def identify(session: Session, parser: Parser) -> None:
    """RFC 2971."""
    if not parser.space().take(b"NIL"):
        parser.group(lambda: (parser.string(), parser.space().nstring()), may_be_empty=True)
    parser.end()
    session.say(b'ID ("name" "agent-mail-gateway" "version" "%b")' % __version__.encode())


async def enable(session: Session, parser: Parser) -> None:
    """RFC 5161."""
    asked = dict.fromkeys(atom.decode(errors="replace").upper() for atom in parser.space().several(parser.atom))
    parser.end()
    known = [name for name in asked if name in _ENABLEABLE]
    session.say(" ".join(["ENABLED", *(_ENABLEABLE[name] for name in known)]).encode())
    if {"CONDSTORE", "QRESYNC"} & set(known):
        session.enable_condstore()
    session.enabled.update(known)


async def starttls(session: Session, parser: Parser) -> None:
    parser.end()
    if session.wire.is_secure:
        raise Bad("TLS is already on")
    session.starts_tls = True


async def login(session: Session, parser: Parser) -> str:
    name, password = parser.space().astring(), parser.space().astring()
    parser.end()
    return await _sign_in(session, name, password)


async def authenticate(session: Session, parser: Parser) -> str:
    mechanism = parser.space().atom().upper()
    initial = _decoded(parser.match(_INITIAL_RESPONSE, "base64")[0]) if parser.more() else None  # RFC 4959
    parser.end()
    if mechanism not in (b"PLAIN", b"LOGIN"):
        raise No("[CANNOT] Use the mechanism PLAIN or LOGIN")
    if not _takes_password(session):  # Before the client is asked to send one.
        raise No("[PRIVACYREQUIRED] A password from this network needs TLS. Use STARTTLS or a TLS port.")
    if mechanism == b"LOGIN":
        name = initial or await _ask(session, b"Username:")
        return await _sign_in(session, name, await _ask(session, b"Password:"))
    fields = (await _ask(session, b"") if initial is None else initial).split(b"\0")
    if len(fields) != 3:
        raise No("[AUTHENTICATIONFAILED] PLAIN is an identity, a name and a password, with NULs between them")
    identity, name, password = fields
    if identity and len({names.local_name(given.decode(errors="replace")) for given in (identity, name)}) > 1:
        raise No("[AUTHORIZATIONFAILED] An account can act only as itself")
    return await _sign_in(session, name, password)


def _takes_password(session: Session) -> bool:
    return session.office.access.takes_password(session.peer, session.wire.is_secure)


async def _ask(session: Session, challenge: bytes) -> bytes:
    session.wire.put(b"+ %b\r\n" % base64.b64encode(challenge))
    answer = await session.wire.receive(SILENT_SECONDS_BEFORE_SIGN_IN)
    if isinstance(answer, Refusal) or answer.text == b"*":
        raise Bad("Sign-in cancelled")
    return _decoded(answer.text)


def _decoded(response: bytes) -> bytes:
    try:
        return b"" if response == b"=" else base64.b64decode(response, validate=True)
    except binascii.Error:
        raise Bad("Expected base64") from None


async def _sign_in(session: Session, name: bytes, password: bytes) -> str:
    given = (name.decode(errors="replace"), password.decode(errors="replace"))
    try:
        session.credential = await session.office.access.sign_in(session.peer, session.wire.is_secure, *given)
    except Refused as error:
        code = "AUTHENTICATIONFAILED" if isinstance(error, SignInNeeded) else "PRIVACYREQUIRED"
        raise No(f"[{code}] {error}") from None
    session.wire.framer.limits = Limits(session.limits.imap_command_bytes, session.limits.message_bytes)
    return f"[{capabilities(session).decode()}] Signed in"
