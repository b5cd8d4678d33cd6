"""Commands that change folders: CREATE, DELETE, RENAME, SUBSCRIBE and UNSUBSCRIBE."""

from gateway.imap.session import Session
from gateway.imap.syntax import Parser
from gateway.post import folders


async def create(session: Session, parser: Parser) -> None:
    await session.store.write(folders.create, session.account, _only_name(session, parser))


async def delete(session: Session, parser: Parser) -> None:
    deleted = await session.store.write(folders.delete, session.account, _only_name(session, parser))
    session.commons.recent_marks.pop(deleted.id, None)
    if session.selected and session.selected.mailbox_id == deleted.id:
        session.deselect()
        session.say(b"OK [CLOSED] The selected mailbox is deleted")


async def rename(session: Session, parser: Parser) -> None:
    old = session.mailbox_name(parser.space())
    await session.store.write(folders.rename, session.account, old, _only_name(session, parser))


async def subscribe(session: Session, parser: Parser) -> None:
    await session.store.write(folders.subscribe, session.account, _only_name(session, parser), True)


async def unsubscribe(session: Session, parser: Parser) -> None:
    await session.store.write(folders.subscribe, session.account, _only_name(session, parser), False)


def _only_name(session: Session, parser: Parser) -> str:
    name = session.mailbox_name(parser.space())
    parser.end()
    return name
