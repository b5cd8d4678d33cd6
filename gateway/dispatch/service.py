"""Starts and stops the dispatcher inside the server."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from gateway.dispatch import waker, webhooks
from gateway.post.office import Office, background


@asynccontextmanager
async def serve(office: Office) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if office.home.settings.nats.url:
            from gateway.dispatch import publisher

            await stack.enter_async_context(publisher.serve(office))
        await stack.enter_async_context(background("Webhooks", partial(webhooks.run, office.store)))
        await stack.enter_async_context(waker.serve(office))
        yield
