"""Suggests projects that belong together, by the words in their names and the mail between them. It grants nothing."""

import math
import re
from collections import Counter, defaultdict
from itertools import combinations
from typing import NamedTuple

from gateway.store import links, profiles, projects
from gateway.store.database import Database
from gateway.store.projects import Project

_RECENT_EVENTS = 10_000
# A word that this many projects share, such as the name of a user or an employer, relates none of them.
_MAX_SHARING = 12
_COMMON = frozenset(("src", "home", "users", "code", "work", "repos", "projects", "dev", "git", "tmp", "the", "app"))


class Related(NamedTuple):
    first: Project
    second: Project
    score: float
    shared_words: list[str]
    messages: int  # lately, both ways
    linked: bool  # whether two of their agents are contacts already


def ranked(db: Database, limit: int = 20) -> list[Related]:
    known = {project.slug: project for project in projects.every(db)}
    having: defaultdict[str, list[str]] = defaultdict(list)
    for project in known.values():
        for word in _words(project):
            having[word].append(project.slug)
    shared: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for word, slugs in sorted(having.items()):
        for both in combinations(slugs, 2) if len(slugs) <= _MAX_SHARING else ():
            shared[both].append(word)

    mail: Counter[tuple[str, ...]] = Counter()
    for source, target, count in projects.traffic(db, _RECENT_EVENTS):
        if source in known and target in known:
            mail[tuple(sorted((source, target)))] += count
    slug_of = {profile.account_id: profile.account.partition(".")[0] for profile in profiles.every(db)}
    linked = {
        tuple(sorted((slug_of.get(link.from_id, ""), slug_of.get(link.to_id, ""))))
        for link in links.every(db)
        if link.status == links.ACCEPTED
    }

    def related(pair: tuple[str, ...]) -> Related:
        # A rare word says more than a common one, and the first few messages more than the thousandth.
        score = sum(2 / len(having[word]) for word in shared[pair]) + math.log2(1 + mail[pair])
        return Related(known[pair[0]], known[pair[1]], round(score, 2), shared[pair], mail[pair], pair in linked)

    return sorted(map(related, sorted({*shared, *mail})), key=lambda pair: -pair.score)[:limit]


def _words(project: Project) -> set[str]:
    """Of its folder's name and, unless that is a user's home, of the folder above."""
    *above, name = project.human_key.split("/")
    parent = above[-1] if len(above) > 1 and above[-2].lower() not in ("home", "users") else ""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", f"{parent} {name}")
    return set(re.findall(r"[^\W\d_]{3,}", spaced.lower())) - _COMMON
