"""Ranks that follow the order of the values, and claim no more than the data shows."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, groupby, islice

from harness.comparison.seeds import pair_groups
from harness.comparison.series import Incomparable, Quantity
from harness.comparison.unscored import excess_at_worst
from harness.stats.paired import ALPHA, Difference, difference, holm

from .entries import Entry

MAX_EXHAUSTIVE = 30
"""The most runs for which every pair is tested."""
_RIVALS = 5
"""With more runs, the search for those that beat a run ends after this many have failed to."""


def paired(metric: str, first: Entry, second: Entry) -> Difference | None:
    """Return `second` less `first` on the turns that both scored, or None if they cannot pair."""
    if len(first.scored_turns[metric] | second.scored_turns[metric]) > 1:
        try:
            return pair_groups(first.seeds(metric, second), second.seeds(metric, first))
        except Incomparable:
            return None
    if not Quantity.named(metric).same_units(first.shares[metric], second.shares[metric]):
        return None
    return difference(first.jackknives[metric], second.jackknives[metric])


class PairedTests:
    """Paired tests of one metric among named runs, on the turns that both scored, made lazily."""

    def __init__(self, metric: str, entries: Sequence[Entry]) -> None:
        self._name, self._quantity = metric, Quantity.named(metric)
        self._entries = {entry.name: entry for entry in entries}
        self._unscored = {entry.name: entry.unscored(metric) for entry in entries}
        self._tested: dict[tuple[str, str], Difference | None] = {}
        self._sign = 1 if self._quantity.metric.higher_is_better else -1
        self.scores = {e.name: self._sign * e.jackknives[metric].value for e in entries}
        """Each run's value, signed so that more is better."""
        self.order = sorted(self.scores, key=lambda name: -self.scores[name])

    def difference(self, run: str, other: str) -> Difference | None:
        """Return `run` less `other`, or None if the two count in different tokens."""
        if (run, other) not in self._tested:
            self._tested[run, other] = paired(self._name, self._entries[other], self._entries[run])
        return self._tested[run, other]

    def p(self, run: str, other: str) -> float | None:
        found = self.difference(run, other)
        return found.p if found else None

    def corrected(self, run: str, other: str) -> float | None:
        """Return the pair's p, corrected for the number of pairs.

        Without that, chance alone would put some of many equal models below others. Holm's
        correction needs the p of every pair, and Bonferroni's only their number.
        """
        if len(self.order) <= MAX_EXHAUSTIVE:
            return self._holm[frozenset((run, other))]
        p = self.p(run, other)
        return None if p is None else min(1.0, p * math.comb(len(self.order), 2))

    @cached_property
    def _holm(self) -> dict[frozenset[str], float | None]:
        pairs = list(combinations(self.order, 2))
        corrected = holm([self.p(*pair) for pair in pairs])
        return dict(zip(map(frozenset, pairs), corrected, strict=True))

    def excess(self, run: str, other: str) -> float:
        """Count how many more turns `run` has without a score than `other`."""
        return max(self._unscored[run] - self._unscored[other], 0)

    def beats(self, run: str, other: str) -> bool:
        """Tell whether `run` is better after correction, whatever its excess turns scored."""
        return self._leads(self.difference(run, other), self._level) and (
            not self.excess(run, other) or self._leads(self._at_worst(run, other), self._level)
        )

    def lead_is_inflated(self, run: str, other: str) -> bool:
        """Tell whether `run` seems clearly ahead only because of its unscored turns."""
        shown = difference(*(self._entries[name].jackknives[self._name] for name in (other, run)))
        return self._leads(shown, ALPHA) and self._sign * self._at_worst(run, other).value <= 0

    @cached_property
    def _level(self) -> float:
        """The raw p under which the corrected one is under `ALPHA`."""
        pairs = math.comb(len(self.order), 2)
        if len(self.order) <= MAX_EXHAUSTIVE:
            pairs -= sum(p is not None and p < ALPHA for p in self._holm.values())
        return ALPHA / max(pairs, 1)

    def _leads(self, found: Difference | None, level: float) -> bool:
        if found is None or found.p is None:
            return False
        return found.p < level and self._sign * found.value > 0

    def _at_worst(self, run: str, other: str) -> Difference:
        """Return `run` less `other`, with its excess of unscored turns at the worst value."""
        first, second = self._entries[other], self._entries[run]
        theirs, ours = first.seeds(self._name, second), second.seeds(self._name, first)
        fullest = min(theirs.series, key=lambda series: series.unscored.sum())
        filled = [excess_at_worst(self._quantity, fullest, series)[1] for series in ours.series]
        return pair_groups(theirs, ours._replace(series=filled))


def rank(tests: PairedTests) -> tuple[dict[str, int], list[str]]:
    """Return the ranks, and the runs left unranked for owing their place to unscored turns.

    A rank is one more than the number of runs that beat the run or a better one.
    """
    order = tests.order
    rivals = len(order) if len(order) <= MAX_EXHAUSTIVE else _RIVALS
    ranks = _places(order, tests, rivals)

    def is_inflated(name: str, below: Sequence[str]) -> bool:
        fuller = (other for other in below if tests.excess(name, other))
        return any(
            tests.beats(other, name)
            or (ranks[name] < ranks[other] and tests.lead_is_inflated(name, other))
            for other in islice(fuller, rivals)
        )

    inflated = [name for at, name in enumerate(order) if is_inflated(name, order[at + 1 :])]
    if inflated:
        ranks = _places([name for name in order if name not in inflated], tests, rivals)
    return ranks, inflated


def _places(order: Sequence[str], tests: PairedTests, rivals: int) -> dict[str, int]:
    """Rank down from the best value. A run that has once won is ahead of all that follow."""
    ranks: dict[str, int] = {}
    winless: list[str] = []
    for _, group in groupby(order, key=tests.scores.__getitem__):
        equals = list(group)
        for name in equals:
            misses = 0
            for other in list(winless):
                if tests.beats(other, name):
                    winless.remove(other)
                elif (misses := misses + 1) == rivals:
                    break
        ranks |= dict.fromkeys(equals, 1 + len(ranks) - len(winless))
        winless += equals
    return ranks
