"""The server's service that sends drafts when their time comes, or at its start if that time has passed."""

import logging

from gateway import clock
from gateway.errors import GatewayError, Unavailable
from gateway.post import drafts, notices
from gateway.post.office import Office
from gateway.store import accounts
from gateway.store import drafts as stored
from gateway.store.database import Database
from gateway.store.drafts import Draft

log = logging.getLogger(__name__)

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
    except Exception:  # Left due, it would hold up every draft behind it.
        log.exception("The scheduled draft %s could not be sent", draft_id)
        await store.write(_give_up, draft, "A fault in the gateway; its log has more.")
    return None


def _give_up(db: Database, draft: Draft, reason: str) -> None:
    """The draft stays, and its writer is told. One that was edited meanwhile keeps its own schedule."""
    current = stored.find(db, draft.item.account_id, draft.id)
    if current and current.item.message.id == draft.item.message.id:
        stored.put(db, current._replace(send_at=None, error=reason))
        account = accounts.by_id(db, draft.item.account_id)
        assert account is not None
        notices.send(
            db, account, "A scheduled draft was not sent", f"{reason}\n\nIt is still in Drafts, as {draft.id}.\n"
        )
