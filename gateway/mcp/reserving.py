"""Tools for file reservations and the commit guard."""

import asyncio
from typing import Annotated

from pydantic import Field

from gateway.coordination import callers, guard, reservations
from gateway.coordination.callers import Caller
from gateway.coordination.files import Reach
from gateway.mcp.session import Session
from gateway.mcp.toolbox import ADDS, SETS, TAKES, AgentName, Json, ProjectKey, Texts, Toolbox, working
from gateway.store.database import Database

box = Toolbox()

Paths = Annotated[Texts, Field(description="Files, folders or globs from the project's root, such as src/auth/**.")]
Reason = Annotated[str | None, Field(description="Shown to others. Use the task's id, such as bd-123.")]
OwnPaths = Annotated[Texts | None, Field(description="By default, all of yours.")]

_QUICK_PATHS, _QUICK_LENGTH = 5, 200


@box.tool(ADDS)
async def file_reservation_paths(
    here: Session,
    *,
    project_key: ProjectKey = "",
    agent_name: AgentName = "",
    paths: Paths,
    ttl_seconds: int = reservations.DEFAULT_SECONDS,
    exclusive: bool = True,
    reason: Reason = None,
) -> Json:
    """Reserve files before you edit them. It is always granted: if `conflicts` is not empty, write to the holders or
    work elsewhere first. Shared reservations conflict only with exclusive ones."""

    def work(db: Database) -> Json:
        project, account = working(db, here.caller, project_key, agent_name)
        return reservations.reserve(db, project, account, paths, ttl_seconds, exclusive, reason or "").public()

    quick = len(paths) <= _QUICK_PATHS and all(len(path) <= _QUICK_LENGTH and "{" not in path for path in paths)
    return await here.write(work, quick)


@box.tool(SETS)
def release_file_reservations(
    db: Database, caller: Caller, *, project_key: ProjectKey = "", agent_name: AgentName = "", paths: OwnPaths = None
) -> Json:
    """Release your reservations as soon as the work is committed."""
    project, account = working(db, caller, project_key, agent_name)
    return {"released": reservations.shown(reservations.release(db, project, account, paths))}


@box.tool(ADDS)
def renew_file_reservations(
    db: Database,
    caller: Caller,
    *,
    project_key: ProjectKey = "",
    agent_name: AgentName = "",
    extend_seconds: int = reservations.DEFAULT_EXTENSION,
    paths: OwnPaths = None,
) -> Json:
    """Extend your reservations when work runs long. One that has expired must be reserved again."""
    project, account = working(db, caller, project_key, agent_name)
    return {"renewed": reservations.shown(reservations.renew(db, project, account, extend_seconds, paths))}


@box.tool(TAKES)
def force_release_file_reservation(
    db: Database, caller: Caller, *, project_key: ProjectKey = "", agent_name: AgentName = "", reservation_id: int
) -> Json:
    """End another agent's stale reservation. First check its last_active with whois, and write to it. The holder is
    told by mail."""
    project, account = working(db, caller, project_key, agent_name)
    return {"released": reservations.shown(reservations.force_release(db, reservation_id, account, project))}


@box.tool(SETS)
async def install_precommit_guard(here: Session, *, project_key: ProjectKey = "", code_repo_path: str) -> Json:
    """Make Git refuse commits that touch another agent's exclusive reservation. Existing hooks keep running. Then
    commit with AGENT_NAME set to your name."""
    project = here.peek(lambda db: callers.project(db, here.caller, project_key))
    home = here.store.db.home
    check = Reach(home, here.caller, project).check
    return {"hook_path": await asyncio.to_thread(guard.install, home, project, check(code_repo_path), check)}
