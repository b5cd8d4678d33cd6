"""The server's service that sends drafts when their time comes, or at its start if that time has passed."""

from gateway import clock
from gateway.errors import GatewayError, Unavailable
from gateway.post import drafts
from gateway.post.office import Office
from gateway.store import drafts as stored
from gateway.store.database import Database
from gateway.store.drafts import Draft

# A timer does not follow the wall clock across a suspend.
_LONGEST_WAIT_SECONDS = 30


async def run(office: Office) -> None:
    store = office.store
    with store.bell.listen(stored.TOPIC) as listener:
        while True:
            due = stored.next_scheduled(store.db)
            if due is None:
                await listener.wait()
            elif (seconds := (due[2] - clock.now()) / 1e6) > 0:
                await listener.wait(min(seconds, _LONGEST_WAIT_SECONDS))
            else:
                await _send(office, due[0], due[1])


async def _send(office: Office, draft_id: str, account_id: int) -> None:
    store = office.store
    draft = await store.read(stored.find, account_id, draft_id)
    if draft is None or draft.id != draft_id:
        return await store.write(stored.forget, draft_id)
    if draft.send_at is None or draft.send_at > clock.now():
        return None
    try:
        ready = await store.read(drafts.submission, draft, draft.item.message.door)
        await store.write(drafts.send, draft, ready)
    except Unavailable:
        raise
    except GatewayError as error:
        await store.write(_give_up, draft, str(error))
    return None


def _give_up(db: Database, draft: Draft, reason: str) -> None:
    """The draft stays, with the reason. One that was edited meanwhile keeps its own schedule."""
    current = stored.find(db, draft.item.account_id, draft.id)
    if current and current.item.message.id == draft.item.message.id:
        stored.put(db, current._replace(send_at=None, error=reason))
