"""A metric's statistics for every turn of a run, and their sums over groups of turns."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def ratio(sums: Floats) -> Floats:
    """The first statistic over the second: a mean, when each turn gives (score, 1)."""
    return divide(sums[..., 0], sums[..., 1])


def divide(top: Floats, bottom: Floats) -> Floats:
    """`top / bottom`, and 0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom != 0)


def sum_by(groups: Ints, rows: Floats, count: int) -> Floats:
    """Add up the rows of each of `count` groups."""
    return np.stack([np.bincount(groups, column, count) for column in rows.T], axis=-1)


class ClusterStatistics(NamedTuple):
    """Statistics summed over some turns, and what each dialogue's removal would take from them."""

    total: Floats
    parts: Floats


@dataclass(frozen=True)
class Tally:
    """A metric's statistics for each turn that counts."""

    turns: Ints
    """The turns that count, as indices into the run's samples, in rising order."""
    rows: Floats
    """The statistics of each of those turns."""
    items: Ints | None = None
    """For metrics that count distinct things: one (row, item) pair for each item in each row.

    The first statistic is then the number of distinct items, which does not add across turns.
    """

    @classmethod
    def of(cls, rows: Iterable[Sequence[float] | None]) -> Self:
        """A tally of each turn's statistics, with None for a turn that does not count."""
        counted = {turn: row for turn, row in enumerate(rows) if row is not None}
        return cls(np.array(list(counted), np.int64), np.array(list(counted.values()), np.float64))

    @classmethod
    def of_scores(cls, scores: Iterable[float | None]) -> Self:
        """The tally of a mean, from each turn's score."""
        return cls.of(None if score is None else (score, 1) for score in scores)

    @classmethod
    def of_distinct(cls, turns: Iterable[Sequence[Hashable]]) -> Self:
        """A tally of each turn's items. The statistics are (distinct items, all items)."""
        ids: dict[Hashable, int] = {}
        rows, pairs = [], []
        for row, items in enumerate(turns):
            distinct = dict.fromkeys(items)
            rows.append((len(distinct), len(items)))
            pairs += [(row, ids.setdefault(item, len(ids))) for item in distinct]
        items_seen = np.array(pairs, np.int64).reshape(-1, 2)
        return cls(np.arange(len(rows)), np.array(rows, np.float64), items_seen)

    def select(self, keep: NDArray[np.bool_]) -> Tally:
        """The tally of some turns only. `keep` has an entry for each of the run's samples."""
        kept = keep[self.turns]
        items = self.items
        if items is not None:
            items = items[kept[items[:, 0]]]
            items[:, 0] = (np.cumsum(kept) - 1)[items[:, 0]]
        return Tally(self.turns[kept], self.rows[kept], items)

    def shares(self, dialogues: Ints) -> tuple[Ints, ClusterStatistics]:
        """Sum by dialogue, given each sample's. Also returns the dialogues that count."""
        present, groups = np.unique(dialogues[self.turns], return_inverse=True)
        parts = sum_by(groups, self.rows, len(present))
        total = parts.sum(axis=0)
        if self.items is not None:
            # Leaving a dialogue out loses only the items that no other dialogue has.
            item, group = self.items[:, 1], groups[self.items[:, 0]]
            owner = np.full(item.max(initial=0) + 1, -1)
            owner[item] = group
            total[0] = np.count_nonzero(owner >= 0)
            owner[item[owner[item] != group]] = -1
            parts[:, 0] = np.bincount(owner[owner >= 0], minlength=len(present))
        return present, ClusterStatistics(total, parts)
