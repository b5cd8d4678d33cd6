"""Lists of mail: everyone's, one account's, and what a search finds. Looking marks nothing."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from gateway.errors import Invalid
from gateway.mail import names
from gateway.post import accounts, marks, overseer, reading, search
from gateway.store import accounts as stored_accounts
from gateway.store import labels, listing, mailboxes
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.listing import Filter, Item
from gateway.store.messages import Message
from gateway.web.page.visit import Done, Fields, Shown, Visit

_PAGE = 50
_GIST = 160
_SEARCHED_FOR_GIST = 3000
# Bold and code marks, but not the stars of a glob such as src/**.
_MARKDOWN_NOISE = re.compile(r"(?<![\w/])\*\*(?=\w)|(?<=[\w:.])\*\*(?![\w/])|```\w*|`")

_INBOX = Filter(folders=[mailboxes.INBOX])
_WAITING = {"Unread": _INBOX._replace(unread=True), "Unacknowledged": _INBOX._replace(unacked=True)}
_PUT_AWAY = {role: Filter(folders=[role]) for role in (mailboxes.JUNK, mailboxes.TRASH)}
# Each list's tabs. The first is its default.
_SHARED_TABS = {"All": Filter(), **_WAITING, **_PUT_AWAY}
_ACCOUNT_TABS = {"Inbox": _INBOX, **_WAITING, "Sent": Filter(folders=[mailboxes.SENT]), "All": Filter(), **_PUT_AWAY}

# A list is drawn again at every change, and finding the text in HTML takes milliseconds.
_preview = lru_cache(maxsize=512)(reading.preview)


class Row(NamedTuple):
    message: Message
    account: str
    folder: str | None  # its role
    labels: list[str]
    gist: str


def rows(db: Database, items: Iterable[Item], query: str = "") -> list[Row]:
    def gist(message: Message) -> str:
        length = _SEARCHED_FOR_GIST if query else _GIST + len(overseer.PREAMBLE)
        text = overseer.own_words(message, _preview(db, message, length))
        text = _MARKDOWN_NOISE.sub("", text)
        return search.snippet(query, text, _GIST) if query else text[:_GIST]

    return [
        Row(item.message, item.account, item.role, labels.of(item.entry, item.role), gist(item.message))
        for item in items
    ]


def of_account(db: Database, query: Fields, account: Account) -> dict[str, Any]:
    return _listed(db, query, _ACCOUNT_TABS, [account.id])


def everyone(db: Database, visit: Visit) -> Shown:
    scopes, chosen = _scopes(db, visit.query)
    return Shown("inbox.html", {"scopes": scopes, **_listed(db, visit.query, _SHARED_TABS, chosen)})


def yours(db: Database, visit: Visit) -> Shown:
    return Shown("yours.html", of_account(db, visit.query, _owner(db)))


def found(db: Database, visit: Visit) -> Shown:
    text, skip = visit.query.text("q").strip(), visit.query.number("skip")
    scopes, chosen = _scopes(db, visit.query)
    wanted = Filter(chosen, also=[mailboxes.JUNK, mailboxes.QUARANTINE], once=True)
    try:
        hits, problem = list(islice(search.hits(db, text, wanted), skip, skip + _PAGE + 1)) if text else [], ""
    except Invalid as error:
        hits, problem = [], str(error)
    older = visit.query.link(skip=skip + _PAGE) if len(hits) > _PAGE else ""
    values = {"scopes": scopes, "sought": text, "problem": problem, "older": older}
    return Shown("search.html", {**values, "rows": rows(db, hits[:_PAGE], text)})


def mark_read(db: Database, form: Fields) -> Done:
    """Only ever the owner's own copies: those that are named, or else all in the inbox."""
    owner = _owner(db)
    named = [reading.find(db, owner, given) for given in form.getlist("id")]
    marks.set_read(db, named or listing.every(db, _WAITING["Unread"]._replace(accounts=[owner.id])))
    return Done("" if named else "Your mail is marked as read.")


def acknowledge(db: Database, form: Fields) -> Done:
    marks.acknowledge(db, [reading.find(db, _owner(db), form.text("id"))])
    return Done("Acknowledged.")


def _owner(db: Database) -> Account:
    return accounts.get(db, names.OWNER)


def _listed(db: Database, query: Fields, tabs: dict[str, Filter], chosen: list[int] | None) -> dict[str, Any]:
    tab = query.text("show").capitalize() or next(iter(tabs))
    if tab not in tabs:
        raise Invalid(f"There is no list called {tab[:50]!r}. Use one of: {', '.join(tabs).lower()}.")
    page = listing.page(db, tabs[tab]._replace(accounts=chosen, once=True), _PAGE, query.text("older") or None)
    older = query.link(older=page.next) if page.next else ""
    return {"tabs": list(tabs), "tab": tab, "rows": rows(db, page.items), "older": older}


def _scopes(db: Database, query: Fields) -> tuple[dict[str, list[str]], list[int] | None]:
    """What a list can be narrowed to, and the accounts in the scope that was chosen: `project:*`, or one account."""
    known = {account.name: account.id for account in stored_accounts.every(db)}
    slugs = sorted({name.partition(".")[0] for name in known if "." in name})
    scopes = {"Projects": [f"{slug}:*" for slug in slugs], "Accounts": [names.identity(name) for name in known]}
    scope = query.text("in").lower()
    if scope.endswith(":*"):
        return scopes, [account_id for name, account_id in known.items() if name.startswith(scope[:-2] + ".")]
    return scopes, [accounts.get(db, scope).id] if scope else None
