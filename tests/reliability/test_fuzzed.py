"""The fuzzers' targets on their seeds, so that they keep in step with the product. It needs no atheris."""

import pytest

from tests.reliability.targets import SEEDS


@pytest.mark.parametrize(
    ("target", "data"),
    [(target, seed) for target, seeds in SEEDS.items() for seed in seeds],
    ids=lambda value: getattr(value, "__name__", None) or ascii(value[:30]),
)
def test_the_target_holds(target, data):
    target(data)
