"""Keeps one link running for each linked account, as the owner adds, changes and removes them."""

import asyncio
import logging
import time
from contextlib import AbstractAsyncContextManager
from functools import partial

from gateway.errors import GatewayError
from gateway.post import throttle
from gateway.post.office import Office, background
from gateway.store import relays
from gateway.store.relays import Relay
from relay.timing import Timing

log = logging.getLogger(__name__)

_TIDY_SECONDS = 3600
_SHORTEST_POLL = 0.05


def serve(office: Office) -> AbstractAsyncContextManager[None]:
    return background("The relay", partial(_supervise, office))


async def _supervise(office: Office) -> None:
    running: dict[tuple[int, int], asyncio.Task[None]] = {}
    tidied = time.monotonic()
    try:
        with office.store.bell.listen(relays.TOPIC) as listener:
            while True:
                wanted = {(relay.id, relay.revision): relay for relay in relays.every(office.store.db)}
                # First, as two links on one account could send a message twice.
                if stale := [running.pop(key) for key in running.keys() - wanted.keys()]:
                    await _stop(stale)
                    continue
                for key in wanted.keys() - running.keys():
                    running[key] = asyncio.create_task(_run(office, wanted[key]))
                await listener.wait(_TIDY_SECONDS)
                if wanted and time.monotonic() - tidied >= _TIDY_SECONDS:
                    tidied = time.monotonic()
                    await office.store.write(throttle.tidy, time.time())
    finally:
        await _stop(list(running.values()))


async def _stop(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _run(office: Office, relay: Relay) -> None:
    # A server with no relay loads none of this.
    from gateway.relaying import stored
    from gateway.relaying.desk import Desk
    from relay import link
    from relay.failures import Action, Failure

    desk, settings = Desk(office, relay), office.home.settings.relay
    try:
        account = stored.account_of(office.home, relay)
        timing = Timing(poll=max(settings.poll_seconds, _SHORTEST_POLL))
        await link.run(account, stored.secret_of(office.home, relay), desk, timing, settings.check_mx)
    except Exception as error:
        known = isinstance(error, GatewayError)
        if not known:
            log.exception("The link to %s failed", relay.address)
        failure = Failure(Action.SETUP, "The link cannot run", str(error) if known else "See the server's log.")
        await desk.report("inbound", failure)
        await desk.report("outbound", failure)
