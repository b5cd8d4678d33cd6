"""Tools for contact requests and policies."""

from typing import Annotated, Literal

from pydantic import Field

from gateway.coordination import agents, callers, contacts, projects
from gateway.coordination.callers import Caller
from gateway.mcp.toolbox import ADDS, READS, SETS, AgentName, Json, ProjectKey, Toolbox, acting
from gateway.store import links, profiles
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.projects import Project

box = Toolbox()

OtherProject = Annotated[str | None, Field(description="The other agent's project, if it is not yours.")]


@box.tool(ADDS)
def request_contact(
    db: Database,
    caller: Caller,
    *,
    project_key: ProjectKey = "",
    from_agent: AgentName = "",
    to_agent: str,
    to_project: OtherProject = None,
    reason: str | None = None,
) -> Json:
    """Ask to exchange mail with an agent in another project, or with one whose policy refused you. It gets a message,
    and answers with respond_contact."""
    project, asker = acting(db, caller, project_key, from_agent)
    profiles.touch(db, asker.id)
    target = other(db, caller, project, to_agent, to_project)
    return contacts.shown(db, contacts.request(db, asker, target, reason or ""))


@box.tool(SETS)
def respond_contact(
    db: Database,
    caller: Caller,
    *,
    project_key: ProjectKey = "",
    to_agent: AgentName = "",
    from_agent: Annotated[str, Field(description="Who asked.")],
    accept: bool,
    from_project: OtherProject = None,
) -> Json:
    """Accept or decline a contact request to you. Declining also ends an accepted contact."""
    project, target = acting(db, caller, project_key, to_agent)
    profiles.touch(db, target.id)
    asker = None if from_project else contacts.asker_named(db, target, from_agent)
    asker = asker or other(db, caller, project, from_agent, from_project)
    return contacts.shown(db, contacts.respond(db, target, asker, accept))


@box.tool(READS)
def list_contacts(
    db: Database, caller: Caller, *, project_key: ProjectKey = "", agent_name: AgentName = ""
) -> list[Json]:
    """Your contacts, and the requests from and to you."""
    _, account = acting(db, caller, project_key, agent_name)
    return [contacts.shown(db, link) for link in links.of_account(db, account.id)]


@box.tool(SETS)
def set_contact_policy(
    db: Database,
    caller: Caller,
    *,
    project_key: ProjectKey = "",
    agent_name: AgentName = "",
    policy: Literal["open", "auto", "contacts_only", "block_all"],
) -> Json:
    """Choose who may write to you. open: your project. auto: the same, less those you declined. contacts_only:
    accepted contacts. block_all: the same, and no new requests. The owner always may."""
    return agents.set_policy(db, acting(db, caller, project_key, agent_name)[1], policy).public()


def other(db: Database, caller: Caller, own: Project | None, name: str, project_key: str | None) -> Account:
    """An agent of any project. A limited credential learns no names there that it did not give."""
    if not project_key:
        return callers.named(db, caller, own, name)
    project = projects.find(db, project_key)
    if project is None:
        raise projects.unknown(project_key, callers.visible_projects(db, caller))
    if caller.unlimited or project == own:
        return callers.named(db, caller, project, name)
    return callers.named(db, caller, own, name if ":" in name or "@" in name else f"{project.slug}:{name}")
