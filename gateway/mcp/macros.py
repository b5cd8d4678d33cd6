"""Tools of several steps. The writes of each are one transaction, so one that fails has changed nothing."""

from gateway.coordination import agents, callers, contacts, reservations
from gateway.coordination.callers import Caller
from gateway.errors import TooLarge
from gateway.mcp import inbox, sending, threads
from gateway.mcp.contacts import OtherProject, other
from gateway.mcp.identity import HumanKey, Program
from gateway.mcp.reserving import Paths, Reason
from gateway.mcp.session import Session
from gateway.mcp.toolbox import ADDS, AgentName, Json, ProjectKey, Toolbox, acting, working
from gateway.post import compose, deliver, policies
from gateway.store import links
from gateway.store import reservations as stored_reservations
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.projects import Project

box = Toolbox()

_INBOX_ITEMS = 20
_MAX_WELCOME = 20_000


@box.tool(ADDS)
def macro_start_session(
    db: Database,
    caller: Caller,
    *,
    human_key: HumanKey,
    program: Program,
    model: str,
    task_description: str | None = None,
    agent_name: str | None = None,
    paths: Paths | None = None,
    reason: Reason = None,
) -> Json:
    """Start here: it ensures the project, registers you, reserves any paths and fetches your inbox. Pass agent_name
    if you have one already; else keep the name that you are given."""
    project = callers.ensure_project(db, caller, human_key)
    profile = agents.register(db, caller, project, program, model, agent_name or "", task_description)
    account = callers.actor(db, caller, project, profile.account)
    grant = reservations.Grant([], {})
    if paths:
        grant = reservations.reserve(db, project, account, paths, reason=reason or "")
    return {
        "project": project.public(),
        "agent": profile.public(),
        "file_reservations": grant.public(),
        "inbox": _inbox(db, project, account),
    }


@box.tool(ADDS)
async def macro_prepare_thread(
    here: Session,
    *,
    project_key: ProjectKey = "",
    thread_id: str,
    program: Program,
    model: str,
    agent_name: str | None = None,
) -> Json:
    """Join work that is under way: it registers you, summarises the thread and fetches your inbox."""
    caller = here.caller

    def register(db: Database) -> tuple[Project, Account, Json]:
        project = callers.project(db, caller, project_key)
        profile = agents.register(db, caller, project, program, model, agent_name or "")
        return project, callers.actor(db, caller, project, profile.account), profile.public()

    # A long thread is read without the write lock.
    def gather(db: Database) -> Json:
        thread = threads.summary(db, project, thread_id, threads.items(db, caller, project, thread_id))
        return {"agent": agent, "thread": thread, "inbox": _inbox(db, project, account)}

    project, account, agent = await here.write(register)
    return await here.read(gather)


@box.tool(ADDS)
def macro_file_reservation_cycle(
    db: Database,
    caller: Caller,
    *,
    project_key: ProjectKey = "",
    agent_name: AgentName = "",
    paths: Paths,
    ttl_seconds: int = reservations.DEFAULT_SECONDS,
    exclusive: bool = True,
    reason: Reason = None,
    auto_release: bool = False,
) -> Json:
    """Reserve paths and, with auto_release, release them again at once, also any that you held before."""
    project, account = working(db, caller, project_key, agent_name)
    grant = reservations.reserve(db, project, account, paths, ttl_seconds, exclusive, reason or "")
    released = stored_reservations.end(db, grant.granted, account.name) if auto_release else []
    return {**grant.public(), "released": reservations.shown(released)}


@box.tool(ADDS)
def macro_contact_handshake(
    db: Database,
    caller: Caller,
    *,
    project_key: ProjectKey = "",
    from_agent: AgentName = "",
    to_agent: str,
    to_project: OtherProject = None,
    reason: str | None = None,
    auto_accept: bool = False,
    welcome_subject: str | None = None,
    welcome_body: str | None = None,
) -> Json:
    """Request contact and, once you may write, send a welcome. auto_accept never overrides contacts_only or block_all,
    nor answers for an agent of another project that your credential does not cover."""
    if len(welcome_subject or "") + len(welcome_body or "") > _MAX_WELCOME:
        raise TooLarge(f"A welcome can have {_MAX_WELCOME} characters at most. Send the rest with send_message.")
    project, asker = acting(db, caller, project_key, from_agent)
    target = other(db, caller, project, to_agent, to_project)
    accept = auto_accept and contacts.answers_for(db, caller, asker, target)
    link = contacts.request(db, asker, target, reason or "", accept)
    result: Json = {"link": contacts.shown(db, link), "welcome": None}
    if (welcome_subject or welcome_body) and (link.status == links.ACCEPTED or policies.allows(db, asker, target)):
        out = compose.Outgoing([target.address], subject=welcome_subject or "Hello", text=welcome_body or "")
        result["welcome"] = sending.submit(db, project, compose.submission(db.home, asker, out, deliver.MCP))
    elif welcome_subject or welcome_body:
        result["note"] = "The welcome was not sent. Send it with send_message once the request is accepted."
    return result


def _inbox(db: Database, project: Project, account: Account) -> list[Json]:
    return inbox.listed(db, project, inbox.of(account), _INBOX_ITEMS, with_bodies=False)
