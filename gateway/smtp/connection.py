"""One SMTP connection: aiosmtpd's command loop, with our sign-in, block reads, BDAT and replies."""

import asyncio
import collections
import re
import ssl
from typing import Any

from aiosmtpd import smtp
from aiosmtpd.smtp import AuthResult, LoginPassword

from gateway.errors import GatewayError, SignInNeeded, TooLarge, Unavailable
from gateway.mail import names
from gateway.post import letters
from gateway.post.access import Peer
from gateway.post.office import Office
from gateway.smtp import paths, replies
from gateway.smtp.data import DataReader
from gateway.smtp.transaction import Transaction
from gateway.store.credentials import Credential

_ENVELOPE_LINE = re.compile(rb"(?:(MAIL)|RCPT) ([!-~][ -~]{0,500})\r\n", re.IGNORECASE)
_BDAT = re.compile(r"(\d{1,18})( +LAST)?", re.IGNORECASE | re.ASCII)
_HTTP_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "PRI")
_BLOCK = 1 << 20
_IDLE_SECONDS = 300  # RFC 5321 §4.5.3.2.7


class Envelope(smtp.Envelope):
    """aiosmtpd starts a new one after each message, RSET and EHLO."""

    def __init__(self) -> None:
        super().__init__()
        self.transaction: Transaction | None = None
        self.chunks: list[bytes] = []
        self.chunked_size = 0

    @property
    def has_recipients(self) -> bool:
        return bool(self.transaction and self.transaction.recipients)


class Connection(smtp.SMTP):
    """It is also its own handler: aiosmtpd calls the handle_* methods."""

    line_length_limit = 128 * 1024  # of the stream's buffer; DATA lines have no limit
    command_size_limit = 12288  # RFC 4954 §4
    AuthLoginUsernameChallenge = "Username:"  # Outlook answers no other wording.
    AuthLoginPasswordChallenge = "Password:"

    envelope: Envelope
    session: smtp.Session

    def __init__(self, office: Office, starttls: ssl.SSLContext | None, everyone: set["Connection"]) -> None:
        super().__init__(
            self,
            hostname=names.DOMAIN,
            ident="ESMTP agent-mail",
            data_size_limit=office.home.settings.limits.message_bytes,
            enable_SMTPUTF8=True,
            tls_context=starttls,
            timeout=_IDLE_SECONDS,
            auth_require_tls=False,  # smtp_AUTH asks post instead.
            # This only hands the password on. It never says yes, since aiosmtpd cannot await a check here.
            authenticator=lambda *given: AuthResult(success=False, auth_data=given[-1]),
            loop=asyncio.get_running_loop(),
        )
        self.command_size_limits = collections.defaultdict(lambda: self.command_size_limit)
        self._smtp_methods.update(dict.fromkeys(_HTTP_METHODS, self._refuse_http))
        self._office = office
        self._everyone = everyone
        self._implicit_tls = starttls is None
        self._peer = Peer("", False, False)
        self._credential: Credential | None = None
        self._last_active = self.loop.time()
        self._at_prompt = self._storing = self._stopping = False

    def __dir__(self) -> list[str]:
        """aiosmtpd looks through all attributes on each connection, which took longer than a whole message."""
        return _HOOKS

    # The connection

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._credential = None  # This is called again after STARTTLS, which forgets all (RFC 3207 §4.2).
        self._peer = self._office.access.peer((transport.get_extra_info("peername") or ("",))[0])
        super().connection_made(transport)

    async def _handle_client(self) -> None:
        try:
            self._office.access.enter()
        except Unavailable as error:
            self._hang_up(replies.reply("421 4.7.0", error))
            return
        self._everyone.add(self)
        try:
            await super()._handle_client()
        except ConnectionError:
            pass
        finally:
            self._everyone.discard(self)
            self._office.access.leave()

    def eof_received(self) -> bool | None:
        """aiosmtpd would drop the commands that a client sent before it closed its half."""
        self._reader.feed_eof()
        return not self._tls

    def stop(self) -> asyncio.Task[None] | None:
        """Close now, or once the message that is being stored has its reply. Returns the task to wait for."""
        self._stopping = True
        if not self._storing:
            self._hang_up("421 4.3.2 The server is stopping. Try again later.")
        return self._handler_coroutine

    def _hang_up(self, reply: str) -> None:
        if self.transport is not None and not self.transport.is_closing():
            self._writer.write(reply.encode() + b"\r\n")
            self.transport.close()
        if self._handler_coroutine is not None:
            self._handler_coroutine.cancel()

    def _reset_timeout(self, duration: float | None = None) -> None:
        """Only notes the time: a new timer for each command is a cost on every message."""
        self._last_active = self.loop.time()
        if self._timeout_handle is None:
            self._timeout_handle = self.loop.call_later(_IDLE_SECONDS, self._timeout_cb)

    def _timeout_cb(self) -> None:
        left = self._last_active + _IDLE_SECONDS - self.loop.time()
        if left > 0:
            self._timeout_handle = self.loop.call_later(left, self._timeout_cb)
        else:
            self._hang_up("421 4.4.2 Nothing came for too long. Closing.")

    @property
    def _tls(self) -> bool:
        return self._implicit_tls or self._tls_protocol is not None

    async def push(self, status: str | bytes) -> None:
        if self.transport is None or self.transport.is_closing():
            raise asyncio.CancelledError
        if isinstance(status, str):
            # The greeting and the answers to HELO and EHLO carry no enhanced code (RFC 2034 §3).
            plain = status.startswith(names.DOMAIN, 4)
            status = (status if plain else replies.with_enhanced_code(status)).encode()
        self._writer.write(status + b"\r\n")
        if self._paused:  # type: ignore[attr-defined]
            await self._writer.drain()

    async def _push_last(self, reply: bytes) -> None:
        """A command's last act: the command loop now waits, unless more input has come already."""
        await self.push(reply)
        self._at_prompt = not self._reader._buffer  # type: ignore[attr-defined]

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, asyncio.IncompleteReadError | OSError | smtp.TLSSetupException):
            self._writer.close()
            return "421 4.4.2 Closing"
        return replies.for_error(error)

    async def _refuse_http(self, _: str | None) -> None:
        """A web page can post a body full of SMTP commands to a loopback port."""
        self._hang_up("421 4.7.0 This is an SMTP port, not HTTP. Closing.")

    async def handle_EHLO(self, _: smtp.SMTP, __: Any, ___: Any, hostname: str, lines: list[str]) -> list[str]:
        self.session.host_name = hostname
        offers = [line for line in lines[:-1] if not line.startswith("250-AUTH")]
        if self._office.access.takes_password(self._peer, self._tls):
            offers.append("250-AUTH PLAIN LOGIN")
        return ["\r\n".join([*offers, "250-PIPELINING", "250-CHUNKING", "250 ENHANCEDSTATUSCODES"])]

    async def smtp_STARTTLS(self, arg: str) -> None:
        if self._tls:
            await self.push("503 5.5.1 TLS is already on")
        else:
            await super().smtp_STARTTLS(arg)

    # Signing in

    async def smtp_AUTH(self, arg: str) -> None:
        if not self._office.access.takes_password(self._peer, self._tls):
            await self.push("538 5.7.11 A password from this network needs TLS. Use STARTTLS first.")
        elif self.envelope.transaction:
            await self.push("503 5.5.1 Sign in before MAIL, or after RSET")
        else:
            mechanism, space, rest = (arg or "").partition(" ")
            await super().smtp_AUTH(mechanism.upper() + space + rest)

    async def auth_PLAIN(self, server: smtp.SMTP, args: list[str]) -> AuthResult:
        return await self._sign_in(await super().auth_PLAIN(server, args))

    async def auth_LOGIN(self, server: smtp.SMTP, args: list[str]) -> AuthResult:
        return await self._sign_in(await super().auth_LOGIN(server, args))

    async def _sign_in(self, given: AuthResult) -> AuthResult:
        if not isinstance(given.auth_data, LoginPassword):
            return given  # It was malformed, and has had its reply.
        name, password = (part.decode(errors="replace") for part in given.auth_data)
        try:
            self._credential = await self._office.access.sign_in(self._peer, self._tls, name, password)
        except GatewayError as error:
            code = "535 5.7.8" if isinstance(error, SignInNeeded) else "454 4.7.0"
            return AuthResult(success=False, handled=False, message=replies.reply(code, error))
        return AuthResult(success=True)

    # The envelope

    def _create_envelope(self) -> Envelope:
        return Envelope()

    def data_received(self, data: bytes) -> None:
        """A lone MAIL or RCPT is answered here. Waking the command loop for it costs more than the answer does."""
        if self._at_prompt and not self._paused and (line := _ENVELOPE_LINE.fullmatch(data)):  # type: ignore[attr-defined]
            self._writer.write(self._envelope_reply(line[1] is not None, line[2].decode()) + b"\r\n")
        else:
            self._at_prompt = False
            super().data_received(data)

    # These two replace aiosmtpd's, whose address parser is slow, raises on some input, and refuses AUTH=.

    @smtp.syntax("MAIL FROM:<address> [SIZE=bytes] [BODY=8BITMIME] [SMTPUTF8]")
    async def smtp_MAIL(self, arg: str | None) -> None:
        await self._push_last(self._envelope_reply(True, arg))

    @smtp.syntax("RCPT TO:<address>")
    async def smtp_RCPT(self, arg: str | None) -> None:
        await self._push_last(self._envelope_reply(False, arg))

    def _envelope_reply(self, is_mail: bool, arg: str | None) -> bytes:
        try:
            return self._mail(arg) if is_mail else self._rcpt(arg)
        except Exception as error:
            return replies.for_error(error).encode()

    def _mail(self, arg: str | None) -> bytes:
        if not self.session.host_name:
            return b"503 5.5.1 Send EHLO first"
        if self.envelope.transaction:
            return b"503 5.5.1 A message is under way: finish it, or send RSET"
        address, size, self.envelope.smtp_utf8 = paths.mail(arg)
        if size > self._office.home.settings.limits.message_bytes:
            raise letters.too_large(self._office.home)
        self.envelope.transaction = Transaction(self._office, self._peer, self._credential, address)
        return b"250 2.1.0 OK"

    def _rcpt(self, arg: str | None) -> bytes:
        if not self.envelope.transaction:
            return b"503 5.5.1 Send MAIL first"
        try:
            self.envelope.transaction.add_recipient(paths.rcpt(arg))
        except TooLarge as error:  # Temporary, so that the client sends the rest apart (RFC 5321 §4.5.3.1.10).
            return replies.reply("452 4.5.3", error).encode()
        return b"250 2.1.5 OK"

    async def smtp_VRFY(self, arg: str) -> None:
        await self.push("252 2.5.0 Send mail to find out")

    # The message

    async def smtp_DATA(self, arg: str | None) -> None:
        if arg:
            await self.push("501 5.5.4 DATA takes no argument")
        elif not self.envelope.has_recipients:
            await self.push("503 5.5.1 No recipient was accepted: send MAIL and RCPT first")
        elif self.envelope.chunks:
            await self.push("503 5.5.1 DATA cannot follow BDAT")
        else:
            await self.push(b"354 End data with <CR><LF>.<CR><LF>")
            reader = DataReader(self._office.home.settings.limits.message_bytes)
            while (rest := reader.feed(await self._read(_BLOCK))) is None:
                pass
            self._reader._buffer[:0] = rest  # type: ignore[attr-defined]
            await self._store(reader.message())

    @smtp.syntax("BDAT size [LAST]")
    async def smtp_BDAT(self, arg: str | None) -> None:
        """RFC 3030. A chunk is read even when it is refused, or it would be run as commands."""
        if not (match := _BDAT.fullmatch(arg or "")):
            self._hang_up("501 5.5.4 Syntax: BDAT size [LAST]. Closing, as the chunk's end is unknown.")
            return
        envelope, left = self.envelope, int(match[1])
        envelope.chunked_size += left
        fits = envelope.chunked_size <= self._office.home.settings.limits.message_bytes
        envelope.chunks.append(b"")
        while left:
            block = await self._read(min(left, _BLOCK))
            left -= len(block)
            if fits and envelope.has_recipients:
                envelope.chunks.append(block)
        if not envelope.has_recipients:
            self._set_post_data_state()  # type: ignore[no-untyped-call]
            await self.push("503 5.5.1 No recipient was accepted: send MAIL and RCPT first")
        elif match[2] or not fits:
            await self._store(b"".join(envelope.chunks) if fits else None)
        else:
            await self.push(f"250 2.0.0 {match[1]} bytes received")

    async def _read(self, most: int) -> bytes:
        if not (block := await self._reader.read(most)):
            raise asyncio.IncompleteReadError(b"", None)
        self._last_active = self.loop.time()
        return block

    async def _store(self, raw: bytes | None) -> None:
        """`raw` is None if it was too large to keep."""
        envelope, self.envelope = self.envelope, Envelope()
        protocol = "UTF8SMTP" if envelope.smtp_utf8 else "ESMTP" if self.session.extended_smtp else "SMTP"
        protocol += "S" * self._tls + "A" * bool(self._credential)  # RFC 3848
        assert envelope.transaction
        self._storing = True
        try:
            if raw is None:
                raise letters.too_large(self._office.home)
            reply = replies.for_sent(await envelope.transaction.finish(raw, self.session.host_name or "", protocol))
        except Exception as error:
            reply = replies.for_error(error)
        self._storing = False
        await self._push_last(reply.encode())
        if self._stopping:
            self.stop()


_HOOKS = [name for name in dir(Connection) if name.startswith(("smtp_", "auth_", "handle_"))]
