"""A run's stored statistics as one row for each dialogue, which is the form that pairs."""

import math
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from harness import registry
from harness.errors import InputError
from harness.metric import Metric
from harness.stats.paired import Jackknife
from harness.stats.summary import drift_shares
from harness.stats.tally import Floats, Ints, Shares, ratio
from harness.store.reader import RESULTS, Run

RunLike = Run | str | PathLike[str]

DRIFT = "_drift"

CHARACTER_METRICS = ("consistency", "c_score", "judge")
"""Those that say whether a reply is in character. They lead wherever one metric is chosen."""
_LEADING = (*CHARACTER_METRICS, "f1", "word_f1")


class Quantity(NamedTuple):
    """A metric's value or its drift, as in `f1` and `f1_drift`."""

    base: str
    metric: Metric
    drift: bool = False

    @classmethod
    def named(cls, name: str) -> Self:
        base = name if name in registry.METRICS.names() else name.removesuffix(DRIFT)
        return cls(base, registry.METRICS.get(base), drift=base != name)

    @property
    def name(self) -> str:
        return self.base + DRIFT * self.drift

    def jackknife(self, shares: Shares) -> Jackknife:
        if self.drift:
            return Jackknife.of(shares, ratio)
        return Jackknife.of(shares, self.metric.reduce, log=self.metric.scale == "log")

    def shares(self, run: Run, dialogues: int, round_: int | None = None) -> Shares | None:
        """Over the run's first `dialogues`, or one round of them. None if no turn counts."""
        layout = run.layout
        keep = layout.dialogues < dialogues
        if round_ is not None:
            keep &= layout.rounds == round_
        tally = run.tally(self.base).select(keep)
        if not len(tally.turns):
            return None
        present, found = (
            drift_shares(tally, layout, self.metric)
            if self.drift
            else tally.shares(layout.dialogues)
        )
        return _spread(present, found, dialogues) if len(present) else None

    def by_turn(self, run: Run) -> Floats:
        """Each sample's own value, and NaN for those that do not count."""
        tally, values = run.tally(self.base), np.full(run.results.turns, np.nan)
        if len(tally.turns):
            values[tally.turns] = self.metric.reduce(tally.rows)
        return values

    def same_units(self, first: Shares, second: Shares) -> bool:
        """False for perplexities over different tokenizers, which one signature covers."""
        if self.metric.needs != "likelihood" or self.drift:
            return True
        return np.array_equal(first.parts[:, -1], second.parts[:, -1])


def open_verified(run: RunLike) -> Run:
    """A finished run whose files are whole, and whose results follow from its statistics."""
    run = run if isinstance(run, Run) else Run(Path(run).expanduser())
    run.verify()
    for name in run.results.metrics.keys() & registry.METRICS.all():
        quantity, stated = Quantity.named(name), run.results.metrics[name].value
        if shares := quantity.shares(run, run.results.dialogues):
            value = float(quantity.metric.reduce(shares.total))
            if stated is None or not math.isclose(value, stated, abs_tol=1e-9):
                raise InputError(
                    f"{run.path} is damaged: {name} in {RESULTS} does not match its statistics."
                )
    return run


def leading_first(names: Iterable[str]) -> list[str]:
    """The metrics, with those first that say most about a reply."""
    return sorted(names, key=lambda n: _LEADING.index(n) if n in _LEADING else len(_LEADING))


def _spread(present: Ints, shares: Shares, dialogues: int) -> Shares:
    parts = np.zeros((dialogues, len(shares.total)))
    parts[present] = shares.parts
    return Shares(shares.total, parts)
