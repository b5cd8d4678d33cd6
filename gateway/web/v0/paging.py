"""Pages, and the filters of the lists of mail."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Annotated, Protocol, TypeVar

from pydantic import AfterValidator, BaseModel, Field

from gateway.errors import Invalid
from gateway.post import api_keys, shapes
from gateway.post.shapes import Json
from gateway.store import mailboxes
from gateway.store.listing import Filter
from gateway.web.v0.calls import Call
from gateway.web.v0.fields import QueryList, QueryTime, micros

T = TypeVar("T")

_MAX_LIMIT, _MAX_SEARCH_LIMIT = 1000, 100


class Paging(BaseModel):
    limit: Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, _MAX_LIMIT))] = 50
    page_token: str | None = None

    @property
    def position(self) -> int | None:
        """The token of a list that is paged by one number."""
        if not self.page_token:
            return None
        if not (self.page_token.isascii() and self.page_token.isdigit() and len(self.page_token) < 16):
            raise Invalid("That is no page_token. Pass the one that the previous page gave, or none for the first.")
        return int(self.page_token)

    def page(self, name: str, items: Sequence[Json], next_token: object) -> Json:
        more = {} if next_token is None else {"next_page_token": str(next_token)}
        return {"count": len(items), "limit": self.limit, **more, name: items}


class Numbered(Protocol):
    @property
    def id(self) -> int: ...


N = TypeVar("N", bound=Numbered)


class Ordered(Paging):
    ascending: bool = False

    def by_id(self, name: str, oldest_first: Sequence[N], show: Callable[[N], Json]) -> Json:
        """By key, so that removing one while paging skips no other."""
        past = self.position
        rest = [
            one
            for one in (oldest_first if self.ascending else reversed(oldest_first))
            if past is None or (one.id > past if self.ascending else one.id < past)
        ]
        shown = rest[: self.limit]
        return self.page(name, list(map(show, shown)), shown[-1].id if len(rest) > len(shown) else None)


class Ranked(Paging):
    limit: Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, _MAX_SEARCH_LIMIT))] = 50
    q: str = Field(min_length=1, max_length=1000)

    def by_offset(self, name: str, found: Iterable[T], show: Callable[[T], Json]) -> Json:
        start = self.position or 0
        rest = list(islice(found, start, start + self.limit + 1))
        return self.page(name, list(map(show, rest[: self.limit])), start + self.limit if rest[self.limit :] else None)


class Labelled(Ordered):
    labels: QueryList = Field(default=[])
    before: QueryTime = None
    after: QueryTime = None

    def filter(self, call: Call) -> Filter:
        return Filter(call.account_ids, labels=self.labels, before=micros(self.before), after=micros(self.after))


class Mail(Labelled):
    subject: QueryList = Field(default=[])
    include_spam: bool = False
    include_blocked: bool = False
    include_unauthenticated: bool = False
    include_trash: bool = False

    def filter(self, call: Call) -> Filter:
        """Asking for a hidden kind by its label includes it."""
        named = {label.lower() for label in self.labels}
        included = [label for label in shapes.HIDDEN if label in named or getattr(self, f"include_{label}")]
        for label in included:
            call.caller.require(api_keys.permission_for(label))
        wanted = shapes.showing(super().filter(call), included)
        if shapes.BLOCKED in named:  # All of Quarantine is shown as blocked, though not all of it has that keyword.
            others = [label for label in self.labels if label.lower() != shapes.BLOCKED]
            wanted = wanted._replace(labels=others, folders=[mailboxes.QUARANTINE])
        return wanted._replace(subjects=self.subject, once=call.account is None)
