"""What one frame of the dashboard tells."""

from __future__ import annotations

from collections import Counter, defaultdict

from gateway import clock
from gateway.cli import ending
from gateway.lean import NamedTuple
from gateway.mail import names
from gateway.post import trust
from gateway.post.attention import STUCK_SECONDS
from gateway.store import activity, census, listing, overview, watches
from gateway.store.database import Database
from gateway.store.listing import Filter, Item
from gateway.store.overview import Standing

_HALF_LIFE_SECONDS = 30 * 60
SLOTS = 240


class Agent(NamedTuple):
    name: str
    state: str
    wait: float | None  # seconds that its oldest unread has waited
    unread: int
    unacked: int
    seen: float | None  # seconds since it was in a watch
    backlog: list[int]  # its unread at the end of each slot
    score: float

    @property
    def stuck(self) -> bool:
        return self.state == watches.ARMED and (self.wait or 0) > STUCK_SECONDS

    @property
    def deaf(self) -> bool:
        return self.state != watches.ARMED and self.unread > 0


class Flow(NamedTuple):
    sender: str
    recipient: str
    messages: int
    unread: int
    unacked: int


class Scene(NamedTuple):
    path: str
    messages: int
    size: int
    agents: list[Agent]  # the most active first
    recent: list[Item]
    flows: list[Flow]
    traffic: list[int]  # deliveries in each slot


def gather(db: Database, window: float, rows: int) -> Scene:
    now = clock.now()
    since = now - int(window * 1e6)
    step = max(1, (now - since) // SLOTS + 1)
    with db.snapshot():
        arrivals, readings = activity.arrivals(db, since, step), activity.readings(db, since, step)
        standings = overview.agents(db)
        recent = listing.page(db, Filter(once=True), rows).items
        count = census.message_count(db)
    traffic = [0] * SLOTS
    scores: Counter[str] = Counter()
    changes: defaultdict[str, Counter[int]] = defaultdict(Counter)
    flows: dict[tuple[str, str], list[int]] = {}
    weights = [0.5 ** ((SLOTS - 1 - slot) * step / 1e6 / _HALF_LIFE_SECONDS) for slot in range(SLOTS)]
    for sender, level, recipient, slot, delivered, unread, unacked, in_inbox in arrivals:
        slot = min(slot, SLOTS - 1)
        traffic[slot] += delivered
        for name in (sender, recipient):
            scores[name] += delivered * weights[slot]
        changes[recipient][slot] += in_inbox
        # Strangers choose their addresses, and can have any number of them.
        shown = names.identity(sender) if level in trust.VERIFIED and "@" not in sender else sender
        flow = flows.setdefault(
            (shown if level in trust.VERIFIED else f"({level})", names.identity(recipient)), [0, 0, 0]
        )
        flow[:] = flow[0] + delivered, flow[1] + unread, flow[2] + unacked
    for name, slot, read in readings:
        changes[name][min(slot, SLOTS - 1)] -= read
    agents = [_agent(one, now, changes[one.account.name], scores[one.account.name]) for one in standings]
    return Scene(
        path=db.home.database,
        messages=count,
        size=ending.store_size(db.home.database),
        agents=sorted(agents, key=lambda agent: (-agent.score, agent.name)),
        recent=recent,
        flows=sorted((Flow(*route, *sums) for route, sums in flows.items()), key=lambda flow: (-flow.messages, flow)),
        traffic=traffic,
    )


def chosen(agents: list[Agent], rows: int) -> list[Agent]:
    """If not all fit, those that listen get rows first, and then those whose mail waits. The order is kept."""
    first = set(map(id, sorted(agents, key=lambda agent: (agent.state != watches.ARMED, not agent.deaf))[:rows]))
    return [agent for agent in agents if id(agent) in first]


def _agent(one: Standing, now: int, changes: Counter[int], score: float) -> Agent:
    backlog, level = [], one.unread
    for slot in reversed(range(SLOTS)):
        backlog.append(max(0, level))
        level -= changes.get(slot, 0)
    wait, seen = (
        None if then is None else max(0, now - then) / 1e6 for then in (one.oldest_unread, one.liveness.last_seen)
    )
    if seen is not None:
        score += 0.5 ** (seen / _HALF_LIFE_SECONDS)
    return Agent(
        names.identity(one.account.name), one.liveness.state, wait, one.unread, one.unacked, seen, backlog[::-1], score
    )
