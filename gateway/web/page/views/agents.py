"""The agents: how each stands with its mail, what woke it, and stopping and resuming it."""

import shlex

from gateway.mail import names
from gateway.post import accounts, attention, outbound, wakes
from gateway.store import overview, profiles
from gateway.store.database import Database
from gateway.web.page.views import inbox
from gateway.web.page.visit import Done, Fields, Shown, Visit


def every(db: Database, visit: Visit) -> Shown:
    known = {profile.account: profile for profile in profiles.every(db)}
    return Shown("agents.html", {"profiles": known, "log": wakes.log(db, None, 25)})


def one(db: Database, visit: Visit) -> Shown:
    account = accounts.get(db, visit.path["name"])
    listed = (agent for agent in visit.agents if agent.name == account.name)
    agent = next(listed, None) or attention.agent(db, overview.standing(db, account), None)
    values = {
        "agent": agent,
        "command": shlex.join(agent.wake["command"]) if agent.wake else "",
        "profile": profiles.of_account(db, account.id),
        "addresses": [account.address, *outbound.public_addresses(db, account)],
        "log": wakes.log(db, account, 5),
    }
    return Shown("agent.html", values | inbox.of_account(db, visit.query, account))


def stop(db: Database, form: Fields) -> Done:
    wakes.stop(db, account := accounts.get(db, form.text("agent")))
    return Done(f"{names.identity(account.name)} is stopped. Its mail still arrives.")


def resume(db: Database, form: Fields) -> Done:
    wakes.resume(db, account := accounts.get(db, form.text("agent")))
    return Done(f"New mail wakes {names.identity(account.name)} again.")
