"""From a tally to what a run reports: the value, the curve by round, and the drift."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from harness.dialogue import RoundKey
from harness.errors import InputError
from harness.metric import Metric
from harness.stats.interval import estimate, symmetric
from harness.stats.tally import Ints, Shares, Tally, ratio, sum_by
from harness.store.results import RoundEstimate, Summary

_ROUNDING = 1e-6


class Layout(NamedTuple):
    """Each sample's dialogue, numbered in order of appearance, and its round."""

    dialogues: Ints
    rounds: Ints

    @classmethod
    def of(cls, keys: Iterable[RoundKey]) -> Self:
        numbers: dict[str, int] = {}
        pairs = [(numbers.setdefault(dialogue, len(numbers)), round_) for dialogue, round_ in keys]
        return cls(*np.array(pairs, np.int64).reshape(-1, 2).T)


def summarise(tally: Tally, layout: Layout, metric: Metric) -> Summary:
    if not len(tally.turns):
        return Summary(value=None, turns=0)
    shares = tally.shares(layout.dialogues)[1]
    _require_bounds(float(metric.reduce(shares.total)), metric)
    curve = []
    for number in np.unique(layout.rounds[tally.turns]).tolist():
        turns = tally.select(layout.rounds == number)
        point = estimate(turns.shares(layout.dialogues)[1], metric)
        curve.append(RoundEstimate(round=number, turns=len(turns.turns), **vars(point)))
    _, slopes = drift_shares(tally, layout, metric)
    return Summary(
        **vars(estimate(shares, metric)),
        turns=len(tally.turns),
        by_round=curve,
        drift=symmetric(slopes, ratio) if len(slopes.parts) else None,
    )


def _require_bounds(value: float, metric: Metric) -> None:
    """Intervals are cut off at the bounds, so a metric that misstates them would get false ones."""
    least, most = metric.bounds
    if not least - _ROUNDING <= value <= most + _ROUNDING:
        raise InputError(
            f"The metric for {metric.summary!r} gave {value:g}, but its `bounds` are {least:g} to "
            f"{most:g}. The replies are kept."
        )


def drift_shares(tally: Tally, layout: Layout, metric: Metric) -> tuple[Ints, Shares]:
    """Each dialogue's share of the least-squares slope of a turn's value on its round.

    Every dialogue has its own intercept. Late rounds hold only the long dialogues, so a slope
    across dialogues would mix change over time with the difference between long and short ones.
    The slope is the `ratio` of the shares; dialogues with a single counted turn have none.
    """
    present, groups = np.unique(layout.dialogues[tally.turns], return_inverse=True)
    values = metric.reduce(tally.rows)
    points = np.column_stack(
        [
            layout.rounds[tally.turns].astype(np.float64),
            np.log(values) if metric.scale == "log" else values,
        ]
    )
    means = sum_by(groups, points, len(present)) / np.bincount(groups)[:, None]
    x, y = (points - means[groups]).T
    parts = sum_by(groups, np.column_stack([x * y, x * x]), len(present))
    sloped = parts[:, 1] > 0
    return present[sloped], Shares(parts[sloped].sum(axis=0), parts[sloped])
