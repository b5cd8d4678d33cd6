"""Ask a registered agent for contact, answer such a request, or set a contact policy.

examples:
  agent-mail link request backend:greencastle frontend:bluelake --reason "API change"
  agent-mail link accept frontend:bluelake backend:greencastle
  agent-mail link policy backend:greencastle contacts_only
"""

from argparse import ArgumentParser, Namespace

from gateway.cli import runner
from gateway.coordination import agents, contacts
from gateway.post import accounts, acting
from gateway.store import links, policies


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(owner_only=False)
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    for name, run, text in (
        ("request", _request, "ask another agent for contact"),
        ("accept", _respond, "accept its request"),
        ("deny", _respond, "decline its request, or end the contact"),
        ("list", _list, "list an agent's contacts and requests"),
        ("policy", _policy, "choose who may write to a registered agent"),
    ):
        verb = verbs.add_parser(name, help=text)
        verb.set_defaults(run=run, accept=name == "accept")
        verb.add_argument("agent", metavar="AGENT", help="your identity, as project:name")
        if run in (_request, _respond):
            verb.add_argument("other", metavar="OTHER", help="the other agent")
    verbs.choices["request"].add_argument("--reason", default="", help="shown to the other agent")
    verbs.choices["policy"].add_argument("policy", metavar="POLICY", help=", ".join(policies.POLICIES))


def _request(args: Namespace) -> dict[str, object]:
    with runner.store() as db:
        account = acting.agent(db, args.agent)
        with db.transaction():
            return contacts.shown(db, contacts.request(db, account, accounts.get(db, args.other), args.reason))


def _respond(args: Namespace) -> dict[str, object]:
    with runner.store() as db, db.transaction():
        account = acting.check(db, args.agent) or accounts.get(db, args.agent)
        return contacts.shown(db, contacts.respond(db, account, accounts.get(db, args.other), args.accept))


def _list(args: Namespace) -> list[dict[str, object]]:
    with runner.store() as db, db.snapshot():
        account = acting.check(db, args.agent) or accounts.get(db, args.agent)
        return [contacts.shown(db, link) for link in links.of_account(db, account.id)]


def _policy(args: Namespace) -> dict[str, object]:
    with runner.store() as db, db.transaction():
        return agents.set_policy(db, acting.check(db, args.agent) or accounts.get(db, args.agent), args.policy).public()
