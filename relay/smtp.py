"""One signed-in connection to the provider's submission server, on aiosmtplib."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import aiosmtplib

from relay import failures
from relay.account import Account, Secret, is_loopback
from relay.failures import Action, Failure
from relay.providers import OUTLOOK
from relay.timing import Timing


class Unanswered(Exception):
    """DATA began and no answer came: the provider may have the message, or not."""


class Smtp:
    """Every method raises Failure for what the far side does, and `data` also Unanswered."""

    def __init__(self, account: Account, timing: Timing, hello: str) -> None:
        self._account, self._timing = account, timing
        endpoint = account.smtp
        self._client = aiosmtplib.SMTP(
            hostname=endpoint.host,
            port=endpoint.port,
            use_tls=endpoint.implicit_tls,
            start_tls=False,
            local_hostname=hello,
            timeout=timing.silence,
            tls_context=account.tls,
        )

    @classmethod
    async def open(cls, account: Account, secret: Secret, timing: Timing) -> "Smtp":
        # The name goes into a Received header, so it is not the machine's own.
        try:
            return await cls(account, timing, "[127.0.0.1]")._open(secret)
        except Failure as failure:
            if not str(failure).startswith("501"):
                raise
        return await cls(account, timing, account.domain)._open(secret)

    @property
    def connected(self) -> bool:
        return self._client.is_connected

    def close(self) -> None:
        self._client.close()

    async def quit(self) -> None:
        with suppress(aiosmtplib.SMTPException, OSError):
            await self._client.quit(timeout=1)
        self.close()

    async def envelope(self, recipients: Sequence[str], data: bytes) -> dict[str, Failure]:
        """MAIL and RCPT. Returns the recipients that were not taken."""
        client = self._client
        utf8 = client.supports_extension("smtputf8")
        options = [f"SIZE={len(data)}"] if client.supports_extension("size") else []
        if not data.isascii() and client.supports_extension("8bitmime"):
            options.append("BODY=8BITMIME")
        if utf8 and not ("".join(recipients).isascii() and data[: data.find(b"\r\n\r\n")].isascii()):
            options.append("SMTPUTF8")
        with self._translated():
            await client.mail(self._account.address, options=options)
        declined = {}
        for recipient in recipients:
            if not utf8 and not recipient.isascii():
                declined[recipient] = Failure(Action.FAIL, "553 5.6.7 The provider takes only ASCII addresses")
                continue
            try:
                with self._translated():
                    await client.rcpt(recipient, encoding="utf-8")
            except Failure as failure:
                if failure.concerns_account or not self.connected:
                    raise
                declined[recipient] = failure
        return declined

    async def data(self, data: bytes) -> str:
        """Returns the Message-ID that the provider gave the message in place of its own, if it did."""
        try:
            reply = await self._client.data(data, timeout=self._timing.after_data)
        except (aiosmtplib.SMTPException, OSError) as error:
            if isinstance(error, aiosmtplib.SMTPDataError) and 400 <= error.code < 600:
                raise failures.of_smtp(self._account.provider.family, error.code, error.message) from error
            self.close()
            raise Unanswered from error
        named = re.match(r"2\.0\.0 OK (<[^<>\s]+@[^<>\s]+>)", reply.message)
        return named[1] if named else ""

    async def reset(self) -> None:
        """Abandon the transaction, and keep the connection if it still works."""
        try:
            await self._client.rset()
        except (aiosmtplib.SMTPException, OSError):
            self.close()

    async def _open(self, secret: Secret) -> "Smtp":
        client, endpoint = self._client, self._account.smtp
        try:
            with self._translated(connecting=True):
                await client.connect()
                await client.ehlo()
                if not endpoint.implicit_tls and client.supports_extension("starttls"):
                    await client.starttls()
                    await client.ehlo()
                elif not endpoint.implicit_tls and not is_loopback(endpoint.host):
                    cure = "No password is sent in the clear, except on loopback: use an smtps:// URL."
                    raise Failure(Action.RETRY, f"{endpoint} does not offer STARTTLS", cure)
                await self._sign_in(secret)
        except BaseException:
            self.close()
            raise
        return self

    async def _sign_in(self, secret: Secret) -> None:
        """One mechanism, once: aiosmtplib's `login` would repeat a wrong password with each that is offered."""
        client, user = self._client, self._account.user
        if secret.access_token:
            await client.auth_xoauth2(user, secret.access_token)
        elif "plain" in client.server_auth_methods:
            await client.auth_plain(user, secret.password)
        elif "login" in client.server_auth_methods:
            await client.auth_login(user, secret.password)
        else:
            outlook = self._account.provider.family == OUTLOOK
            cure = failures.USE_OAUTH if outlook else "Give the submission server with --smtp: port 465 or 587."
            raise Failure(Action.SETUP, f"{self._account.smtp} offers no sign-in with a password", cure)

    @contextmanager
    def _translated(self, *, connecting: bool = False) -> Iterator[None]:
        try:
            yield
        except aiosmtplib.SMTPResponseException as error:
            family = self._account.provider.family
            raise failures.of_smtp(family, error.code, error.message, connecting=connecting) from error
        except (aiosmtplib.SMTPException, OSError) as error:
            self.close()
            raise failures.of_network(self._account.smtp, error) from error
