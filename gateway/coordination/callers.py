"""What a credential may do: which projects it sees, and which agents it acts as."""

from __future__ import annotations

from gateway.coordination import projects
from gateway.errors import Invalid, NotFound, Refused
from gateway.lean import NamedTuple
from gateway.mail import names
from gateway.post import accounts, credentials
from gateway.store import accounts as stored_accounts
from gateway.store import profiles
from gateway.store import projects as stored_projects
from gateway.store.accounts import Account
from gateway.store.credentials import Credential
from gateway.store.database import Database
from gateway.store.projects import Project


class Caller(NamedTuple):
    """With neither an account nor a project, it has the owner's rights, though it never acts as the owner."""

    account: Account | None = None
    project_id: int | None = None
    remote: bool = False  # It came over HTTP, so it has no right of its own to this machine's files.

    @property
    def unlimited(self) -> bool:
        return self.account is None and self.project_id is None


def of(credential: Credential | None, remote: bool = False) -> Caller:
    """None is for whoever can read the home."""
    if credential is None or credentials.is_owner(credential):
        return Caller(remote=remote)
    if credential.kind == stored_projects.CREDENTIAL and credential.scope:
        return Caller(project_id=credential.scope["project"], remote=remote)
    if credential.scope is not None or credential.account is None:
        raise Refused("This key is for the HTTP API only. Use an account's credential or a project's.")
    return Caller(credential.account, remote=remote)


def own_project(db: Database, caller: Caller) -> Project | None:
    if caller.account:
        return projects.of_account(db, caller.account.name)
    return None if caller.project_id is None else stored_projects.by_id(db, caller.project_id)


def visible_projects(db: Database, caller: Caller) -> list[Project]:
    return stored_projects.every(db) if caller.unlimited else list(filter(None, [own_project(db, caller)]))


def project(db: Database, caller: Caller, key: str, agent_name: str = "") -> Project:
    """The project that the key names or, with no key, that the credential or a full identity implies."""
    if caller.unlimited:
        if key:
            return projects.get(db, key)
        if implied := projects.of_account(db, names.local_name(agent_name) or ""):
            return implied
        raise Invalid("Give project_key: the absolute path of the project's folder.")
    own = own_project(db, caller)
    if own is None:
        raise NotFound(
            "Your account is in no project yet. An account named PROJECT:NAME calls ensure_project with the absolute "
            "path of a folder named PROJECT. Mail needs no project: leave project_key out."
        )
    if key and key != own.human_key and projects.find(db, key) != own:
        # The same words whether or not that project exists.
        raise Refused(f"Your credential covers only the project {own.human_key}. Give that as project_key.")
    return own


def ensure_project(db: Database, caller: Caller, path: str) -> Project:
    if caller.unlimited:
        return projects.ensure(db, path, confirmed=True)
    if caller.account is None or own_project(db, caller):
        return project(db, caller, path)
    key = projects.key_for(path)
    if stored_projects.by_key(db, key) or not caller.account.name.startswith(projects.slug_for(db, key) + "."):
        raise Refused(
            f"Your credential is for {names.identity(caller.account.name)}, which is not an agent of {key}. "
            "Ask the owner for that project's credential: agent-mail project credential PATH"
        )
    # Anyone can name any folder, so this gives no access to the files in it.
    return projects.ensure(db, key, confirmed=False)


def context(db: Database, caller: Caller, key: str, agent_name: str = "") -> Project | None:
    """As `project`, for mail, which an account can send and read without being in one."""
    if caller.account and not own_project(db, caller):
        return None
    if caller.unlimited and not key and _is_full(agent_name):
        return projects.of_account(db, names.local_name(agent_name) or "")
    return project(db, caller, key, agent_name)


def actor(db: Database, caller: Caller, within: Project | None, name: str) -> Account:
    """The agent that the caller asks to act as, if it may."""
    if own := caller.account:
        if name and own.name not in _meanings(name, _slug(caller, within)):
            raise Refused(f"Your credential acts only as {names.identity(own.name)}. Use that name, or leave it out.")
        account = own
    elif not name:
        raise Invalid("Give your agent's name. If you have none yet, call register_agent.")
    else:
        account = named(db, caller, within, name)
    if caller.project_id is not None and not may_act_as(db, caller, account):
        raise Refused(f"Your credential acts only as agents that registered in its project, and {name} did not.")
    if account.kind != stored_accounts.AGENT:
        raise Refused(f"{account.address} is a person's account, and these tools act only as agents. Register one.")
    return account


def may_act_as(db: Database, caller: Caller, account: Account) -> bool:
    if caller.account:
        return caller.account.id == account.id
    if caller.project_id is None:
        return account.kind == stored_accounts.AGENT
    profile = profiles.of_account(db, account.id)
    return profile is not None and profile.project_id == caller.project_id


def readable(db: Database, caller: Caller, within: Project | None) -> list[Account]:
    """The accounts whose mail the caller sees when it asks about a whole project."""
    if caller.account:
        return [actor(db, caller, within, "")]
    assert within is not None
    members = stored_projects.members(db, within)
    if caller.unlimited:
        return members
    registered = {profile.account_id for profile in profiles.of_project(db, within.id)}
    return [account for account in members if account.id in registered]


def named(db: Database, caller: Caller, within: Project | None, name: str) -> Account:
    """The account for a name in the project, an identity or a local address."""
    slug = _slug(caller, within)
    for meaning in _meanings(name, slug):
        if account := stored_accounts.by_name(db, meaning):
            return account
    raise NotFound(f"No such agent: {name[:100]}. {_cure(db, caller, within, name)}")


def _is_full(name: str) -> bool:
    return any(mark in name for mark in ":.@")


def _slug(caller: Caller, within: Project | None) -> str:
    return within.slug if within else caller.account.name.rpartition(".")[0] if caller.account else ""


def _meanings(name: str, slug: str) -> list[str]:
    """A bare name is first an agent of the project, and then a plain account. But `owner` is never an agent."""
    local = names.local_name(name) or ""
    return [f"{slug}.{local}", local] if slug and not _is_full(name) and local != names.OWNER else [local]


def _cure(db: Database, caller: Caller, within: Project | None, name: str) -> str:
    from difflib import get_close_matches

    spelled = {profile.name.lower(): profile.name for profile in profiles.of_project(db, within.id)} if within else {}
    close = [spelled[one] for one in get_close_matches(name[:100].lower(), spelled)]
    if not close and (caller.unlimited or within is None):
        close = accounts.nearest(db, _meanings(name, _slug(caller, within))[0])
    if close:
        return f"Did you mean {' or '.join(close)}?"
    known = f"This project has {', '.join(list(spelled.values())[:20])}. " if spelled else ""
    return f"{known}A new agent calls register_agent first; one in another project is PROJECT:NAME."
