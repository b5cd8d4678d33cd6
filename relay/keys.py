"""The account's secret while the link runs: it refreshes tokens, saves them, and signs in with them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from relay.account import Account, Secret
from relay.failures import Action, Failure
from relay.timing import Timing

Connection = TypeVar("Connection")

_MARGIN = 120  # Seconds of a token's life that are not worth signing in for.


class Keys:
    def __init__(
        self, account: Account, secret: Secret, timing: Timing, save: Callable[[Secret], Awaitable[None]]
    ) -> None:
        self.account, self.secret, self.timing = account, secret, timing
        self._save = save
        self._saved = secret
        self._refreshing = asyncio.Lock()

    async def sign_in(self, connect: Callable[[Account, Secret, Timing], Awaitable[Connection]]) -> Connection:
        """A token that is refused is refreshed, once."""
        secret = await self._current()
        try:
            return await connect(self.account, secret, self.timing)
        except Failure as failure:
            if failure.action is not Action.AUTH or not secret.refresh_token:
                raise
        if self.secret is secret:
            self.expire()
        return await connect(self.account, await self._current(), self.timing)

    def expire(self) -> None:
        self.secret = replace(self.secret, expires=0)

    async def _current(self) -> Secret:
        if not self.secret.refresh_token:
            return self.secret
        async with self._refreshing:
            if self.secret.expires < time.time() + _MARGIN:
                from relay import oauth  # httpx is heavy, and a password needs none of it.

                self.secret = await oauth.refresh(self.account, self.secret)
            # If saving fails, the next sign-in saves it.
            if (secret := self.secret) is not self._saved:
                await self._save(secret)
                self._saved = secret
            return secret
