"""Projects, those that seem related, and the files that their agents have reserved."""

from gateway.coordination import related, reservations
from gateway.mail import names
from gateway.post import accounts
from gateway.post.attention import Agent
from gateway.store import accounts as stored_accounts
from gateway.store import links, projects
from gateway.store import reservations as stored_reservations
from gateway.store.database import Database
from gateway.web.page.visit import Done, Fields, Shown, Visit

_RESERVATIONS_SHOWN = 200
_LINKS_SHOWN = 50


def every(db: Database, visit: Visit) -> Shown:
    """A project that only the command has named has agents, but no folder."""
    folders = {project.slug: project.human_key for project in projects.every(db)}
    members: dict[str, list[Agent]] = {slug: [] for slug in folders}
    for agent in visit.agents:
        if "." in agent.name:
            members.setdefault(agent.name.partition(".")[0], []).append(agent)
    values = {
        "members": sorted(members.items()),
        "folders": folders,
        "related": related.ranked(db),
        "links": links.every(db)[:_LINKS_SHOWN],
        "names": {account.id: account.name for account in stored_accounts.every(db)},
    }
    return Shown("projects.html", values)


def reserved(db: Database, visit: Visit) -> Shown:
    groups = []
    for project in projects.every(db):
        if live := stored_reservations.live(db, project.id):
            contested = reservations.contested(db, project.id)
            shown = sorted(live, key=lambda one: (one.id not in contested, one.path))[:_RESERVATIONS_SHOWN]
            groups.append({"project": project, "count": len(live), "shown": shown, "contested": contested})
    return Shown("reservations.html", {"groups": groups})


def release(db: Database, form: Fields) -> Done:
    (ended,) = reservations.force_release(db, form.number("id"), accounts.get(db, names.OWNER))
    return Done(f"Released. {ended.agent} has been told.")
