"""Where each sample stands in a run, and which dialogues count as independent evidence."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from harness.dialogue import RoundKey
from harness.metric import Metric
from harness.metric.tally import Ints, Tally

TABLE_ROUNDS = 10
"""The most rows of a table by round. A longer run is shown in bins."""


class Bin(NamedTuple):
    """One round, or several in a row."""

    first: int
    last: int | None
    """None if it is the first."""
    inside: NDArray[np.bool_]
    """Which samples are of these rounds."""

    def of(self, tally: Tally, metric: Metric) -> Tally:
        """The statistics that give the metric's point on a curve for these rounds."""
        if metric.as_of_round and len(tally.turns):
            return Tally(tally.turns, metric.as_of_round(tally.rows, self.last or self.first))
        return tally.select(self.inside)


class Layout(NamedTuple):
    """Each sample's dialogue, round and cluster. Dialogues and clusters are numbered from 0."""

    dialogues: Ints
    rounds: Ints
    clusters: Ints
    """An interval leaves out one cluster at a time. See `find_clusters`."""

    @classmethod
    def of(cls, keys: Iterable[RoundKey], clusters: Ints | None = None) -> Self:
        """The layout of these rounds. Without `clusters`, each dialogue is its own cluster."""
        numbers: dict[str, int] = {}
        pairs = [(numbers.setdefault(dialogue, len(numbers)), round_) for dialogue, round_ in keys]
        dialogues, rounds = np.array(pairs, np.int64).reshape(-1, 2).T
        return cls(dialogues, rounds, dialogues if clusters is None else clusters[dialogues])

    @property
    def dialogue_clusters(self) -> Ints:
        """Each dialogue's cluster."""
        clusters = np.zeros(self.dialogues.max(initial=-1) + 1, np.int64)
        clusters[self.dialogues] = self.clusters
        return clusters

    def bins(self, most: int) -> Iterator[Bin]:
        """Split the rounds into at most `most` equal bins that span the run."""
        end = int(self.rounds.max())
        width = -(-end // most)
        for first in range(1, end + 1, width):
            last = min(first + width - 1, end)
            inside = (first <= self.rounds) & (self.rounds <= last)
            yield Bin(first, last if last > first else None, inside)


def find_clusters(*labelings: Sequence[Hashable | None]) -> Ints:
    """Each dialogue's cluster, numbered in order of appearance.

    Each labeling has a label, or None, for every dialogue. Dialogues that share a label in any
    labeling are in one cluster, as copies are, or the dialogues of one group.
    """
    parent = list(range(len(labelings[0])))

    def root(dialogue: int) -> int:
        while parent[dialogue] != dialogue:
            parent[dialogue] = parent[parent[dialogue]]
            dialogue = parent[dialogue]
        return dialogue

    for labels in labelings:
        first: dict[Hashable, int] = {}
        for dialogue, label in enumerate(labels):
            if label is not None and (other := first.setdefault(label, dialogue)) != dialogue:
                earlier, later = sorted((root(other), root(dialogue)))
                parent[later] = earlier
    return np.unique([root(dialogue) for dialogue in range(len(parent))], return_inverse=True)[1]
