from relay.pacing import DAY, next_slot
from relay.providers import PROVIDERS

SMALL = PROVIDERS["generic"]._replace(per_minute=2, per_day=10)


def test_the_minutes_limit():
    assert next_slot(SMALL, [(100, 1)], 1) == 0
    assert next_slot(SMALL, [(90, 1), (100, 1), (110, 1)], 1) == 160


def test_the_days_limit_counts_recipients():
    assert next_slot(SMALL, [(100, 9)], 1) == 0
    assert next_slot(SMALL, [(100, 4), (200, 4)], 3) == 100 + DAY
    assert next_slot(SMALL, [(100, 4), (200, 4)], 7) == 200 + DAY
