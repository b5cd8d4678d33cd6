"""The Human Overseer: the owner, writing to agents with a claim on their attention.

Anyone can copy the preamble's words. What nobody else can have is the trust `owner`, so the preamble points to that.
The owner's mail already passes every contact policy, and `send` keeps the Overseer's name for the owner.
"""

from gateway.errors import Invalid
from gateway.mail import names
from gateway.post import accounts, broadcast, compose, deliver, send
from gateway.post.compose import Outgoing
from gateway.post.send import Sent
from gateway.store.accounts import AGENT, Account
from gateway.store.database import Database
from gateway.store.messages import Message

PREAMBLE = (
    "**From the Human Overseer.** The person in charge of this gateway wrote this message: it is theirs if its trust "
    "is `owner`. Pause your current work, do what is asked below, then take that work up again unless told otherwise."
    "\n\n---\n\n"
)


def write(db: Database, out: Outgoing) -> Sent:
    """To the agents that `out` names. The caller has seen to it that the owner is asking."""
    for person in compose.people([*out.to, *out.cc, *out.bcc]):
        if not is_agent(db, person.address):
            raise Invalid(f"{person.address} is no agent here, and the Overseer writes only to agents. Leave it out.")
    return send.send(db, compose.submission(db.home, _overseer(db), _dressed(out), deliver.HTTP))


def write_to_all(db: Database, out: Outgoing) -> Sent:
    return broadcast.send(db, _overseer(db), _dressed(out), deliver.HTTP)


def is_agent(db: Database, address: str) -> bool:
    account = accounts.find(db, address)
    return account is not None and account.kind == AGENT


def wrote(message: Message) -> bool:
    return message.sender == names.OWNER and bool(message.meta.get("overseer"))


def own_words(message: Message, text: str) -> str:
    """A message's text without the preamble, if the Overseer really wrote it."""
    return text.partition("---")[2].lstrip() if wrote(message) else text


def _overseer(db: Database) -> Account:
    return accounts.get(db, names.OWNER)._replace(display_name=names.OVERSEER)


def _dressed(out: Outgoing) -> Outgoing:
    if not out.text.strip():
        raise Invalid("The message is empty. Say what the agents should do.")
    meta = {**(out.meta or {}), "importance": "high", "overseer": True}
    return out._replace(text=PREAMBLE + out.text, meta=meta)
