"""The tool that waits for mail."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Annotated

from pydantic import Field

from gateway.coordination import callers
from gateway.errors import Unavailable
from gateway.mail import names
from gateway.mcp import inbox, shapes
from gateway.mcp.session import Session
from gateway.mcp.shapes import Shapes
from gateway.mcp.toolbox import READS, AgentName, Json, ProjectKey, Texts, Toolbox, acting
from gateway.post import reading, trust
from gateway.store import doorbell, listing, mailboxes, watches
from gateway.store.database import Database
from gateway.store.listing import Item

box = Toolbox()

_MAX_MESSAGES = 20


@box.tool(READS)
async def wait_for_message(
    here: Session,
    *,
    project_key: ProjectKey = "",
    agent_name: AgentName = "",
    # Under the minute after which some clients give up on a call.
    timeout_seconds: Annotated[float, Field(ge=0, le=300)] = 55,
    senders: Annotated[Texts | None, Field(description="Only from one of these.")] = None,
    thread_id: str | None = None,
    subject: Annotated[str | None, Field(description="Only with this text in the subject.")] = None,
    in_reply_to: Annotated[str | None, Field(description="Only answers to this message id.")] = None,
    since_ts: inbox.Since = None,
    include_bodies: bool = True,
) -> Json:
    """Wait for unread mail, instead of polling. It returns at once if there is some, so mark what you have dealt with
    before you call it again."""
    db = here.store.db
    project, account = here.peek(lambda db: acting(db, here.caller, project_key, agent_name))
    addresses = [
        one.strip().lower() if names.local_name(one) is None else callers.named(db, here.caller, project, one).address
        for one in senders or ()
    ]
    parent = reading.find(db, account, in_reply_to).message.uuid if in_reply_to else None
    wanted = inbox.of(account)._replace(
        unread=True, thread_id=thread_id or None, subjects=[subject] if subject else (), after=shapes.moment(since_ts)
    )

    def matches(item: Item) -> bool:
        message = item.message
        address = names.address(message.sender) if message.sender else message.from_address.lower()
        claimed = message.trust not in trust.VERIFIED and not message.sender and names.local_name(address)
        return (not addresses or (address in addresses and not claimed)) and parent in (None, message.parent)

    def look(db: Database) -> tuple[int | None, list[Json]]:
        items = list(islice(filter(matches, listing.walk(db, wanted)), _MAX_MESSAGES))
        shown = Shapes(db, project)
        return items[0].message.id if items else None, [shown.item(item, include_bodies) for item in items]

    await inbox.note_activity(here, account)
    deadline = time.monotonic() + timeout_seconds
    with closing(doorbell.Waiter(db.home, mailboxes.standard(db, account.id, mailboxes.INBOX))) as waiter:
        # A watch tells others that this agent will hear of its mail, so it must be able to say of which mail.
        watch = newest = None
        if len(addresses) <= 1 and not (subject or parent):
            pipe = waiter.name if waiter.descriptor is not None else ""
            sender = next(iter(addresses), None)
            watch = await here.write(lambda db: watches.arm(db, account.id, pipe, sender, wanted.thread_id), quick=True)
        try:
            with _rings(waiter) as rung:
                refreshed = time.monotonic()
                while True:
                    newest, found = await here.read(look)
                    if found or here.closing.is_set() or (left := deadline - time.monotonic()) <= 0:
                        return {"messages": found, "timed_out": not found}
                    if watch and time.monotonic() - refreshed >= watches.FRESH_SECONDS / 3:
                        refreshed = time.monotonic()
                        await here.write(partial(watches.refresh, watch_id=watch), quick=True)
                    await _either(rung, here.closing, min(left, waiter.poll_seconds))
        finally:
            if watch:
                with suppress(Unavailable):  # Its pipe closes regardless, which shows that it has gone.
                    await here.store.write_quick(partial(watches.release, watch_id=watch, reported=newest))


@contextmanager
def _rings(waiter: doorbell.Waiter) -> Iterator[asyncio.Event]:
    rung, loop, descriptor = asyncio.Event(), asyncio.get_running_loop(), waiter.descriptor

    def heard() -> None:
        waiter.clear()
        rung.set()

    if descriptor is not None:
        loop.add_reader(descriptor, heard)
    try:
        yield rung
    finally:
        if descriptor is not None:
            loop.remove_reader(descriptor)


async def _either(rung: asyncio.Event, stopping: asyncio.Event, seconds: float) -> None:
    waits = [asyncio.create_task(event.wait()) for event in (rung, stopping)]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    rung.clear()
