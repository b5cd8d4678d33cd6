"""A thread in brief, made of its own lines. It needs no model."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_MAX_POINTS, _MAX_ACTIONS, _MAX_LINE = 12, 30, 300
_FENCE = re.compile(r"```|~~~")
_BULLET = re.compile(r"(?:[-*+•]|\d{1,3}[.)])\s+")
_CHECKBOX = re.compile(r"\[([ xX])\]\s+")
_ACTION = re.compile(
    r"\b(?:TODO|FIXME|ACTION)\b"
    r"|(?i:^\**(?:todo|action(?: items?)?|next(?: steps?)?|needed|blocked|blocker)\**:|^please\b)"
)
_ACTION_HEADING = re.compile(r"(?i)[#*\s]*(?:to ?do|action items?|actions|next steps?|needed)[*:\s]*")
_DECISION = re.compile(r"(?i)\**(?:decision|decided|agreed|goal|result|conclusion|summary|note|done)\b")
_GREETING = re.compile(r"(?i)(?:hi|hello|hey|dear|thanks|thank you|cheers|regards|ok|okay)\b.{0,20}$")


class Summary(NamedTuple):
    key_points: list[str]
    action_items: list[str]  # the open checkboxes among them
    open_checkboxes: list[str]


def summarize(bodies: Iterable[str]) -> Summary:
    """Of texts in the order they were sent. A box that a later message ticks is no longer open."""
    points: dict[str, tuple[int, str]] = {}
    actions: dict[str, str] = {}
    boxes: dict[str, str] = {}
    for body in bodies:
        opening, under_actions = True, False
        for line in _prose(body):
            bullet = _BULLET.match(line)
            text = _cut(line[bullet.end() :] if bullet else line)
            if box := _CHECKBOX.match(text):
                text = text[box.end() :]
                if box[1] == " ":
                    boxes[_key(text)] = actions[_key(text)] = text
                else:
                    boxes.pop(_key(text), None)
                    actions.pop(_key(text), None)
            elif not bullet and (line.startswith("#") or line.rstrip("*").endswith(":")):
                under_actions = bool(_ACTION_HEADING.fullmatch(line))
            elif _ACTION.search(text) or (bullet and under_actions):
                actions[_key(text)] = text
            elif not _GREETING.match(text):
                weight = 3 if _DECISION.match(text) else 2 if bullet else int(opening)
                if weight and _key(text):
                    points.setdefault(_key(text), (weight, text))
                opening, under_actions = False, False
    # The weightiest, and of equals the latest, in the order in which they were written.
    ordered = list(points.values())
    best = sorted(range(len(ordered)), key=lambda index: (ordered[index][0], index))[-_MAX_POINTS:]
    return Summary(
        [ordered[index][1] for index in sorted(best)],
        list(actions.values())[-_MAX_ACTIONS:],
        list(boxes.values())[-_MAX_ACTIONS:],
    )


def _prose(body: str) -> Iterator[str]:
    """Its lines, less code, quotations and the signature."""
    fenced = False
    for raw in body.splitlines():
        line = raw.strip()
        if raw == "-- ":
            return
        if _FENCE.match(line):
            fenced = not fenced
        elif line and not fenced and not line.startswith((">", "|")):
            yield line


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_LINE else text[:_MAX_LINE].rsplit(" ", 1)[0] + "…"


def _key(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
