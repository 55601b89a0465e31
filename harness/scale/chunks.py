"""Cuts a stage's work into chunks of whole dialogues, whose rounds share their computation."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

SMALLEST, LARGEST = 8, 256
"""In dialogues. Fewer would not fill a batch, and more would make a large message."""


@dataclass
class Chunk:
    left: dict[int, str]
    """The dialogue of each item that has no result yet, by the item's index."""
    losses: int = 0
    """How many workers were lost while they held it."""


def cut(dialogues: Sequence[str], workers: int) -> Iterator[Chunk]:
    """`dialogues` has each item's id. Chunks shrink, so that the workers finish together."""
    indices = defaultdict(list)
    for index, dialogue in enumerate(dialogues):
        indices[dialogue].append(index)
    rest = list(indices.values())
    smallest = min(SMALLEST, math.ceil(len(rest) / workers))
    while rest:
        size = min(max(math.ceil(len(rest) / (2 * workers)), smallest), LARGEST)
        yield Chunk({index: dialogues[index] for group in rest[:size] for index in group})
        rest = rest[size:]
