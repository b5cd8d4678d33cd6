"""Frees what is no longer needed, in small transactions so that mail keeps moving."""

import asyncio

from gateway import clock
from gateway.store import credentials, messages
from gateway.store.live import LiveStore

# An IMAP connection may still fetch a message that another has expunged (RFC 2180 §4.1.1).
_GRACE_SECONDS = 600


async def run(store: LiveStore) -> None:
    while True:
        await tidy(store, clock.after(-_GRACE_SECONDS))
        await asyncio.sleep(_GRACE_SECONDS)


async def tidy(store: LiveStore, before: int) -> None:
    while await store.write(messages.collect, before):
        pass
    await store.read(messages.remove_stray_files)
    await store.write(credentials.drop_expired)
