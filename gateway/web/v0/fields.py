"""The kinds of value that requests hold."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import from_json

from gateway.errors import Invalid

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_FILTERS = 50


class Body(BaseModel):
    """A misspelt field is refused: passing over `body` for `text` would send an empty message."""

    model_config = ConfigDict(extra="forbid")

    def has(self, field: str) -> bool:
        """In a PATCH, null clears a field and absence leaves it."""
        return field in self.model_fields_set


def micros(moment: datetime | None) -> int | None:
    """A time without a zone is UTC."""
    if moment is None:
        return None
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1)


def deadline(moment: datetime | None, field: str) -> int | None:
    """For a time that is stored, and shown again."""
    if moment and not 1970 < moment.year < 9999:
        raise Invalid(f"{field} is out of range. Give a time such as 2027-01-31T09:00:00Z.")
    return micros(moment)


def listed(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def _spread(values: list[str]) -> list[str]:
    """The SDK sends a list as one JSON array; other clients repeat the key. "[urgent]" is a subject, not an array."""
    found: list[str] = []
    for value in values:
        try:
            array = from_json(value) if value.startswith("[") else None
        except ValueError:
            array = None
        found += array if isinstance(array, list) and all(isinstance(one, str) for one in array) else [value]
    if len(found) > _MAX_FILTERS:
        raise ValueError(f"give {_MAX_FILTERS} at most")
    return found


def _with_plus(value: object) -> object:
    """An offset's + that was not escaped arrives as a space."""
    return value.replace(" ", "+") if isinstance(value, str) and "T" in value else value


Strings = str | list[str] | None
QueryList = Annotated[list[str], AfterValidator(_spread), Field(description="One JSON array, or the key repeated.")]
QueryTime = Annotated[datetime | None, BeforeValidator(_with_plus)]
ClientId = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9._~-]{1,256}$", description="A repeat with this id returns the first object.")
]
Short = Annotated[str, Field(max_length=256)]
