"""Ranks that follow the order of the values, and claim no more than the data shows."""

import math
from collections.abc import Sequence
from itertools import combinations, groupby, islice

from harness.comparison.series import Quantity, Series, pair, paired, shared_layout
from harness.comparison.unscored import excess_at_worst
from harness.stats.paired import ALPHA, Difference, difference, holm

from .entries import Entry

MAX_EXHAUSTIVE = 30
"""The most runs for which every pair is tested."""
_RIVALS = 5
"""With more runs, the search for those that beat a run ends after this many have failed to."""


class PairedTests:
    """Paired tests of one metric among named runs, on the turns that both scored, made lazily."""

    def __init__(self, metric: str, entries: Sequence[Entry]) -> None:
        self._name, self._quantity = metric, Quantity.named(metric)
        self._entries = {entry.name: entry for entry in entries}
        self._unscored = {entry.name: entry.results[metric].unscored for entry in entries}
        self._tested: dict[tuple[str, str], Difference | None] = {}
        self._sign = 1 if self._quantity.metric.higher_is_better else -1
        self.scores = {e.name: self._sign * e.jackknives[metric].value for e in entries}
        """Each run's value, signed so that more is better."""

    def difference(self, run: str, other: str) -> Difference | None:
        """Return `run` less `other`, or None if the two count in different tokens."""
        if (run, other) not in self._tested:
            self._tested[run, other] = self._pair(self._entries[other], self._entries[run])
        return self._tested[run, other]

    def p(self, run: str, other: str) -> float | None:
        found = self.difference(run, other)
        return found.p if found else None

    def excess(self, run: str, other: str) -> int:
        """Count how many more turns `run` has without a score than `other`."""
        return max(self._unscored[run] - self._unscored[other], 0)

    def beats(self, run: str, other: str, level: float) -> bool:
        """Tell whether `run` is better at a p under `level`, whatever its excess turns scored."""
        return self._leads(self.difference(run, other), level) and (
            not self.excess(run, other) or self._leads(self._at_worst(run, other), level)
        )

    def lead_is_inflated(self, run: str, other: str) -> bool:
        """Tell whether `run` seems clearly ahead only because of its unscored turns."""
        shown = difference(*(self._entries[name].jackknives[self._name] for name in (other, run)))
        return self._leads(shown, ALPHA) and self._sign * self._at_worst(run, other).value <= 0

    def _leads(self, found: Difference | None, level: float) -> bool:
        if found is None or found.p is None:
            return False
        return found.p < level and self._sign * found.value > 0

    def _pair(self, first: Entry, second: Entry) -> Difference | None:
        name = self._name
        if not first.scored_alike(second, name):
            return paired(self._quantity, first.run, second.run, first.run.results.dialogues)
        if not self._quantity.same_units(first.shares[name], second.shares[name]):
            return None
        return difference(first.jackknives[name], second.jackknives[name])

    def _at_worst(self, run: str, other: str) -> Difference:
        """Return `run` less `other`, with its excess of unscored turns at the worst value."""
        quantity, runs = self._quantity, [self._entries[name].run for name in (other, run)]
        layout = shared_layout(runs, runs[0].results.dialogues)
        theirs, ours = (Series.of(found, quantity, layout) for found in runs)
        return pair(quantity, theirs, excess_at_worst(quantity, theirs, ours)[1])


def rank(tests: PairedTests) -> tuple[dict[str, int], list[str]]:
    """Return the ranks, and the runs left unranked for owing their place to unscored turns.

    A rank is one more than the number of runs that beat the run or a better one.
    """
    order = sorted(tests.scores, key=lambda name: -tests.scores[name])
    level = _level(order, tests)
    rivals = len(order) if len(order) <= MAX_EXHAUSTIVE else _RIVALS
    ranks = _places(order, tests, level, rivals)

    def is_inflated(name: str, below: Sequence[str]) -> bool:
        fuller = (other for other in below if tests.excess(name, other))
        return any(
            tests.beats(other, name, level)
            or (ranks[name] < ranks[other] and tests.lead_is_inflated(name, other))
            for other in islice(fuller, rivals)
        )

    inflated = [name for at, name in enumerate(order) if is_inflated(name, order[at + 1 :])]
    if inflated:
        ranks = _places([name for name in order if name not in inflated], tests, level, rivals)
    return ranks, inflated


def _places(order: Sequence[str], tests: PairedTests, level: float, rivals: int) -> dict[str, int]:
    """Rank down from the best value. A run that has once won is ahead of all that follow."""
    ranks: dict[str, int] = {}
    winless: list[str] = []
    for _, group in groupby(order, key=tests.scores.__getitem__):
        equals = list(group)
        for name in equals:
            misses = 0
            for other in list(winless):
                if tests.beats(other, name, level):
                    winless.remove(other)
                elif (misses := misses + 1) == rivals:
                    break
        ranks |= dict.fromkeys(equals, 1 + len(ranks) - len(winless))
        winless += equals
    return ranks


def _level(order: Sequence[str], tests: PairedTests) -> float:
    """Return the p under which a pair is significant, corrected for the number of pairs.

    Without one, chance alone would put some of many equal models below others. Holm's correction
    needs the p of every pair, and Bonferroni's only their number.
    """
    if len(order) > MAX_EXHAUSTIVE:
        return ALPHA / math.comb(len(order), 2)
    raw = [tests.p(first, second) for first, second in combinations(order, 2)]
    passed = sum(p is not None and p < ALPHA for p in holm(raw))
    return ALPHA / max(len(raw) - passed, 1)
