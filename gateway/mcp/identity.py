"""Tools for projects and agents."""

from typing import Annotated

from pydantic import Field

from gateway.coordination import agents, callers
from gateway.coordination.callers import Caller
from gateway.errors import NotFound, Refused
from gateway.mail import names
from gateway.mcp.session import Session
from gateway.mcp.toolbox import ADDS, READS, SETS, Json, ProjectKey, Toolbox
from gateway.store import policies, profiles, projects
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.projects import Project

box = Toolbox()

HumanKey = Annotated[str, Field(description="The absolute path of the repository or folder that you work in.")]
Program = Annotated[str, Field(description="Such as claude-code or codex.")]


@box.tool(READS)
async def health_check(_: Session) -> Json:
    """Check the connection. It does nothing else."""
    return {"ok": True}


@box.tool(SETS)
def ensure_project(db: Database, caller: Caller, *, human_key: HumanKey) -> Json:
    """Make or find the project for a folder. Its path is the project_key of every other tool. Next: register_agent."""
    return callers.ensure_project(db, caller, human_key).public()


@box.tool(ADDS)
def register_agent(
    db: Database,
    caller: Caller,
    *,
    project_key: ProjectKey = "",
    program: Program,
    model: str,
    name: str | None = None,
    task_description: str | None = None,
) -> Json:
    """Join a project, or update your profile. Leave out name to be given one; then keep it, pass it to every tool,
    and commit with AGENT_NAME set to it."""
    project = callers.project(db, caller, project_key)
    return agents.register(db, caller, project, program, model, name or "", task_description).public()


@box.tool(ADDS)
def create_agent_identity(
    db: Database,
    caller: Caller,
    *,
    project_key: ProjectKey = "",
    program: Program,
    model: str,
    task_description: str | None = None,
) -> Json:
    """Make a new agent with a new name, such as for a helper that you start."""
    if caller.account:
        raise Refused(
            f"Your credential acts only as {names.identity(caller.account.name)}: call register_agent instead. "
            "New agents need the project's credential: agent-mail project credential PATH"
        )
    project = callers.project(db, caller, project_key)
    return agents.register(db, caller, project, program, model, task=task_description).public()


@box.tool(READS)
def whois(db: Database, caller: Caller, *, project_key: ProjectKey = "", agent_name: str) -> Json:
    """An agent's profile, when it was last active, and its latest commits in the mail archive."""
    project = callers.context(db, caller, project_key, agent_name)
    account = callers.named(db, caller, project, agent_name)
    inside = project is not None and account.name.startswith(project.slug + ".")
    if not (caller.unlimited or inside or callers.may_act_as(db, caller, account)):
        raise NotFound(f"{agent_name} is not an agent of your project. See its agents with list_agents.")
    # They name the subjects of its mail.
    commits = profiles.recent_commits(db, account.id) if callers.may_act_as(db, caller, account) else []
    return {**_shown(db, account), "recent_commits": commits}


@box.tool(READS)
def list_agents(db: Database, caller: Caller, *, project_key: ProjectKey = "") -> list[Json]:
    """Who is in the project, and what each is working on."""
    return members(db, callers.project(db, caller, project_key))


def members(db: Database, project: Project) -> list[Json]:
    return [_shown(db, account) for account in projects.members(db, project)]


def _shown(db: Database, account: Account) -> Json:
    if profile := profiles.of_account(db, account.id):
        return profile.public()
    unknown = dict.fromkeys(("program", "model", "task_description", "last_active"))
    return {"name": names.identity(account.name), "address": account.address, "contact_policy": policies.OPEN} | unknown
