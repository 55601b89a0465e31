"""Divides a cluster among workers, and work into chunks of whole dialogues."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

SMALLEST, LARGEST = 8, 256
"""In dialogues. Fewer would not fill a batch, and more would make a large message."""


class Placement(NamedTuple):
    """How many workers a cluster gets, and what each of them reserves."""

    workers: int
    cpus: int
    gpus: int


def place_workers(
    nodes: Sequence[Mapping[str, float]], workers: int | None, on_gpus: bool
) -> Placement:
    """Divide the nodes' free resources. By default, each GPU gets a worker, or else each node."""
    cpus = [int(node.get("CPU", 0)) for node in nodes]
    if on_gpus:
        return Placement(workers or max(1, sum(int(node.get("GPU", 0)) for node in nodes)), 1, 1)
    workers = workers or max(1, sum(map(bool, cpus)))
    # A worker cannot span nodes, so an even share of the total may fit nowhere.
    shares = range(1, max(cpus, default=0) + 1)
    fitting = (share for share in shares if sum(n // share for n in cpus) >= workers)
    return Placement(workers, max(fitting, default=1), 0)


@dataclass
class Chunk:
    left: dict[int, str]
    """The dialogue of each item that has no result yet, by the item's index."""
    losses: int = 0
    """How many workers were lost while they held it."""


def cut(dialogues: Sequence[str], workers: int) -> Iterator[Chunk]:
    """Yield chunks of the items, given each one's dialogue. They shrink, so workers end together.

    A dialogue stays whole because its rounds share their computation.
    """
    indices = defaultdict(list)
    for index, dialogue in enumerate(dialogues):
        indices[dialogue].append(index)
    rest = list(indices.values())
    smallest = min(SMALLEST, math.ceil(len(rest) / workers))
    while rest:
        size = min(max(math.ceil(len(rest) / (2 * workers)), smallest), LARGEST)
        yield Chunk({index: dialogues[index] for group in rest[:size] for index in group})
        rest = rest[size:]
