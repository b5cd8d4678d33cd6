"""How times, sizes, names and states are put to a person."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any
from zlib import crc32

from markupsafe import Markup, escape

from gateway import clock
from gateway.mail import names
from gateway.post import attention, overseer, reading, search, trust
from gateway.store.messages import Message

# Each level's word, tone, icon and meaning.
TRUST_MARKS = {
    trust.OWNER: ("Owner", "accent", "star", "From you, signed in"),
    trust.LOCAL: ("Local", "plain", "home", "From an account or a program on this gateway"),
    trust.CONTACT: ("Contact", "good", "check", "From one of your contacts, verified by the provider"),
    trust.ANONYMOUS: ("Anonymous", "warn", "unknown", "Sent without signing in: the sender's name proves nothing"),
    trust.STRANGER: ("Stranger", "bad", "alert", "From outside, and not from a verified contact"),
}
_TONES = {
    "good": (attention.LISTENING, attention.WAKEABLE, "ok", "sent", "accepted", "allow"),
    "info": (attention.WORKING, attention.QUEUED, "running", "queued", "starting"),
    "warn": (attention.STOPPED, attention.OVER_BUDGET, "held", "unknown", "retrying", "paused", "pending", "offline"),
    "bad": (attention.NOT_READING, attention.FAILED, "failed", "timeout", "stopped", "denied", "block"),
}
_TONE_OF = {state: tone for tone, states in _TONES.items() for state in states}
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))
_HUES = 8
# Overrides, embeddings and isolates, with which a name that ends in fdp.exe can be shown to end in exe.pdf.
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")


def in_order(value: object) -> object:
    """Applied to everything that a template prints."""
    if isinstance(value, str) and not value.isascii() and _REORDERING.search(value):
        return type(value)(_REORDERING.sub("\ufffd", value))
    return value


def span(seconds: float) -> str:
    size, unit = next((one for one in _UNITS if seconds >= one[0]), (1, "s"))
    return f"{max(0, int(seconds // size))} {unit}"


def age(moment: int) -> str:
    return span(abs(clock.now() - moment) / 1e6)


def when(moment: int | str, form: str = "{} ago") -> Markup:
    """The browser adds the date and time in its own zone."""
    if isinstance(moment, str):
        moment = int(datetime.fromisoformat(moment).timestamp() * 1e6)
    text = "now" if 0 <= clock.now() - moment < 60e6 else form.format(age(moment))
    return Markup(f'<time datetime="{clock.iso(moment)}">{text}</time>')


def size(count: int) -> str:
    if count < 1000:
        return f"{count} B"
    return f"{count / 1000:.0f} kB" if count < 999_500 else f"{count / 1e6:.1f} MB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def party(address: str) -> str:
    """A local address as its identity; any other as it is."""
    name = names.local_name(address)
    return address if name is None else names.identity(name)


def sender(message: Message) -> str:
    return names.OVERSEER if overseer.wrote(message) else reading.sender_of(message)


def recipients(message: Message) -> str:
    if message.meta.get("broadcast"):
        return "all agents"
    shown = [*message.to, *message.cc]
    return ", ".join(map(party, shown[:10])) + (f" and {len(shown) - 10} more" if len(shown) > 10 else "")


def initials(name: str) -> str:
    words = re.findall(r"[^\W_]+", name.removeprefix("unverified <").partition("@")[0])
    return "".join(word[0] for word in words[:1] + words[1:][-1:]).upper() or "?"


def marked(text: str, query: str) -> Markup:
    parts, done = [], 0
    for start, end in search.spans(query, text) if query else ():
        if start >= done:
            parts += [escape(text[done:start]), Markup("<mark>%s</mark>") % text[start:end]]
            done = end
    return Markup().join([*parts, text[done:]])


def tone(state: str | attention.Agent) -> str:
    if isinstance(state, attention.Agent):
        return _TONE_OF.get(state.state, "warn" if state.stuck else "plain")
    return _TONE_OF.get(state, "plain")


FILTERS: dict[str, Callable[..., Any]] = {
    **{
        one.__name__: one for one in (span, age, when, size, counted, party, sender, recipients, initials, marked, tone)
    },
    "iso": clock.iso,
    "number": "{:,}".format,
    "hue": lambda name: f"hue{crc32(name.encode(errors='replace')) % _HUES}",
}
