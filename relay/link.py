"""Both directions of one linked account."""

import asyncio
from contextlib import suppress

from relay.account import Account, Secret
from relay.inbound import Inbound
from relay.keys import Keys
from relay.office import Office
from relay.outbound import Outbound
from relay.timing import Timing

_GRACE = 10


async def run(account: Account, secret: Secret, office: Office, timing: Timing, check_mx: bool) -> None:
    """Until cancelled, or until both sides have stopped. Either goes on without the other."""
    keys = Keys(account, secret, timing, office.save_secret)
    submitting = asyncio.Lock()
    sides = [
        asyncio.create_task(Inbound(keys, office, submitting).run()),
        asyncio.create_task(Outbound(keys, office, submitting, check_mx).run()),
    ]
    try:
        await asyncio.wait(sides)
    finally:
        # A message cut off in DATA would be in doubt, so one that is under way gets a moment to finish.
        with suppress(TimeoutError, asyncio.CancelledError):
            await asyncio.wait_for(submitting.acquire(), _GRACE)
        for side in sides:
            side.cancel()
        await asyncio.gather(*sides, return_exceptions=True)
