"""What a check says."""

from typing import NamedTuple

OK, WARNING, FAILED = "ok", "warning", "failed"


class Finding(NamedTuple):
    check: str
    status: str
    detail: str
    cure: str | None = None


def of_error(check: str, error: Exception) -> Finding:
    """Our errors end with their cure."""
    detail, _, cure = str(error).rpartition(". ")
    return Finding(check, FAILED, f"{detail}." if detail else cure, cure if detail else "Mend that, and check again.")


def some(names: list[str]) -> str:
    return "; ".join(names[:5]) + (f"; and {len(names) - 5} more" if len(names) > 5 else "")
