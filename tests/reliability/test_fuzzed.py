"""The fuzzers' targets, on their seeds and on each input that has broken one. It needs no atheris."""

import pytest

from tests.reliability import targets

FOUND = []


@pytest.mark.parametrize(
    ("target", "data"),
    [*((target, seed) for target, seeds in targets.SEEDS.items() for seed in seeds), *FOUND],
    ids=lambda value: getattr(value, "__name__", None) or ascii(value[:30]),
)
def test_the_target_holds(target, data):
    target(data)
