"""Which of two runs in a table is better by one metric. Only turns that both scored count."""

from collections.abc import Sequence

from harness.comparison.series import Quantity, Series, pair, paired, shared_layout
from harness.comparison.unscored import excess_at_worst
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
        return self._leads(self.difference(run, other), level) and (
            not self.excess(run, other) or self._leads(self._at_worst(run, other), level)
        )

    def flatters(self, run: str, other: str) -> bool:
        """Whether the values shown give `run` a clear lead that is down to its unscored turns."""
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
        """`run` less `other`, with the excess of its unscored turns at the worst value."""
        quantity, runs = self._quantity, [self._entries[name].run for name in (other, run)]
        layout = shared_layout(runs, runs[0].results.dialogues)
        theirs, ours = (Series.of(found, quantity, layout) for found in runs)
        return pair(quantity, theirs, excess_at_worst(quantity, theirs, ours)[1])
