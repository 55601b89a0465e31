"""Which of two runs in a table is better by one metric. Only turns that both scored count."""

import math
from collections.abc import Sequence

import numpy as np

from harness.comparison.series import Quantity, paired
from harness.stats.paired import ALPHA, Difference, difference

from .entries import Entry


class Duels:
    """The paired tests among some runs, by the runs' names. Each is made when it is asked for."""

    def __init__(self, metric: str, entries: Sequence[Entry]) -> None:
        self._name, self._quantity = metric, Quantity.named(metric)
        self._entries = {entry.name: entry for entry in entries}
        self._unscored = {entry.name: entry.results[metric].unscored for entry in entries}
        self._tested: dict[tuple[str, str], Difference | None] = {}
        self._sign = 1 if self._quantity.metric.higher_is_better else -1
        self.merits = {e.name: self._sign * e.jackknives[metric].value for e in entries}
        """Each run's value, signed so that more is better."""

    def difference(self, run: str, other: str) -> Difference | None:
        """`run` less `other`. None if the two count in different tokens."""
        if (run, other) not in self._tested:
            self._tested[run, other] = self._pair(self._entries[other], self._entries[run])
        return self._tested[run, other]

    def p(self, run: str, other: str) -> float | None:
        found = self.difference(run, other)
        return found.p if found else None

    def excess(self, run: str, other: str) -> int:
        """How many more turns `run` has without a score."""
        return max(self._unscored[run] - self._unscored[other], 0)

    def beats(self, run: str, other: str, level: float) -> bool:
        """Whether `run` is better at a p under `level`, whatever its excess turns would score."""
        found = self.difference(run, other)
        if not found or found.p is None or found.p >= level or self._sign * found.value <= 0:
            return False
        if not self.excess(run, other):
            return True
        least = found.low if self._sign > 0 else found.high
        return self._holds(found.value if least is None else least, found, run, other)

    def flatters(self, run: str, other: str) -> bool:
        """Whether the values shown give `run` a clear lead that is down to its unscored turns."""
        shown = difference(*(self._entries[name].jackknives[self._name] for name in (other, run)))
        if shown.p is None or shown.p >= ALPHA:
            return False
        found = self.difference(run, other)
        return not (found and self._holds(found.value, found, run, other))

    def _pair(self, first: Entry, second: Entry) -> Difference | None:
        name = self._name
        if not first.scored_alike(second, name):
            return paired(self._quantity, first.run, second.run, first.run.results.dialogues)
        if not self._quantity.same_units(first.shares[name], second.shares[name]):
            return None
        return difference(first.jackknives[name], second.jackknives[name])

    def _holds(self, lead: float, found: Difference, run: str, other: str) -> bool:
        """Whether a lead is left of `run`'s once its excess turns count at the worst value."""
        excess, worst = self.excess(run, other), self._worst(run, other)
        share = excess / (excess + self._entries[run].results[self._name].turns)
        if found.relative:
            return self._sign * (math.log1p(lead) + share * math.log(worst / found.second)) > 0
        return self._sign * (lead + share * (worst - found.second)) > 0

    def _worst(self, *names: str) -> float:
        """The metric's bound, or where it has none, the worst turn of these runs."""
        metric = self._quantity.metric
        bound = metric.bounds[0 if metric.higher_is_better else 1]
        if math.isfinite(bound) and (bound > 0 or metric.scale != "log"):
            return bound
        turns = [self._sign * self._quantity.by_turn(self._entries[name].run) for name in names]
        return self._sign * float(np.nanmin(turns))
