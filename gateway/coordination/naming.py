"""Names for agents that bring none: an adjective and a noun."""

from __future__ import annotations

import random
from collections.abc import Iterator
from itertools import count

_ADJECTIVES = """
    Amber Azure Black Blue Bold Brave Bright Bronze Calm Clear Copper Coral Crimson Dusty Eager Early Frosty Gentle
    Golden Gray Green Happy Hazel Indigo Ivory Jade Keen Lilac Lively Lucky Mellow Misty Noble Olive Orange Pink Proud
    Purple Quiet Rapid Red Rusty Silver Snowy Steady Sunny Swift Teal Violet White
"""
_NOUNS = """
    Anchor Badger Beacon Bear Bridge Brook Canyon Castle Cedar Cliff Cloud Comet Crane Creek Dune Eagle Falcon Fern
    Forest Fox Glacier Grove Harbor Heron Hill Island Lake Lantern Maple Meadow Moon Mountain Oak Orchard Otter Owl
    Peak Pine Pond Raven Reef Ridge River Sparrow Spring Stone Tower Valley Willow Wolf
"""


def candidates() -> Iterator[str]:
    """Every pair once, from a random start; then every pair again with a number."""
    adjectives, nouns = (random.sample(words, len(words)) for words in (_ADJECTIVES.split(), _NOUNS.split()))
    for number in count(1):
        for shift in range(len(nouns)):
            for index, adjective in enumerate(adjectives):
                yield f"{adjective}{nouns[(index + shift) % len(nouns)]}{number if number > 1 else ''}"
