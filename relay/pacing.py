"""When the next message may go, so that the account stays below its provider's limits."""

from collections.abc import Sequence

from relay.providers import Provider

DAY = 86400


def next_slot(provider: Provider, submissions: Sequence[tuple[float, int]], recipients: int) -> float:
    """The earliest time for a message to so many recipients, given the last day's submissions, oldest first."""
    slot = 0.0
    if 0 < provider.per_minute <= len(submissions):
        slot = submissions[-provider.per_minute][0] + 60
    if provider.per_day:
        for moment, count in reversed(submissions):
            recipients += count
            if recipients > provider.per_day:
                return max(slot, moment + DAY)
    return slot
