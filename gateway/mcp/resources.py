"""The resources: read-only views, as JSON."""

import json
from collections.abc import Callable

from gateway.coordination import callers, reservations
from gateway.coordination.callers import Caller
from gateway.mcp import identity, threads
from gateway.mcp import inbox as mail
from gateway.mcp.shapes import Shapes
from gateway.mcp.toolbox import acting
from gateway.store import reservations as stored_reservations
from gateway.store.database import Database

_MAX_ITEMS = 1000


def inbox(
    db: Database, caller: Caller, *, agent: str, project: str = "", limit: int = 20, include_bodies: bool = False
) -> str:
    """An agent's inbox, newest first."""
    within, account = acting(db, caller, project, agent)
    return _json(mail.listed(db, within, mail.of(account), max(0, min(limit, _MAX_ITEMS)), include_bodies))


def thread(db: Database, caller: Caller, *, thread_id: str, project: str = "", include_bodies: bool = False) -> str:
    """A thread's messages, oldest first."""
    within = callers.context(db, caller, project)
    shown = Shapes(db, within)
    return _json([shown.item(item, include_bodies) for item in threads.existing(db, caller, within, thread_id)])


def message(db: Database, caller: Caller, *, id: str, project: str = "") -> str:
    """One message in full."""
    return _json(mail.get_message(db, caller, project_key=project, message_id=id))


def file_reservations(db: Database, caller: Caller, *, slug: str, active_only: bool = True) -> str:
    """A project's file reservations."""
    project_id = callers.project(db, caller, slug).id
    if active_only:
        return _json(reservations.shown(stored_reservations.live(db, project_id)))
    return _json(reservations.shown(stored_reservations.newest(db, project_id, _MAX_ITEMS)))


def project(db: Database, caller: Caller, *, slug: str) -> str:
    """A project, with its agents."""
    found = callers.project(db, caller, slug)
    return _json({**found.public(), "agents": identity.members(db, found)})


def projects(db: Database, caller: Caller) -> str:
    """The projects that your credential covers."""
    return _json([found.public() for found in callers.visible_projects(db, caller)])


def agents(db: Database, caller: Caller, *, project_key: str) -> str:
    """A project's agents."""
    # resource://agents/src/backend is as natural as resource://agents//src/backend.
    bare = "/" in project_key and not project_key.startswith("/") and project_key[1:2] != ":"
    return _json(identity.list_agents(db, caller, project_key="/" * bare + project_key))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


BY_TEMPLATE: dict[str, Callable[..., str]] = {
    "resource://inbox/{agent}{?project,limit,include_bodies}": inbox,
    "resource://thread/{+thread_id}{?project,include_bodies}": thread,
    "resource://message/{id}{?project}": message,
    "resource://file_reservations/{slug}{?active_only}": file_reservations,
    "resource://project/{slug}": project,
    "resource://projects": projects,
    "resource://agents/{+project_key}": agents,
}
