"""From a tally to what a run reports: the value, the curve by round, and the drift."""

import numpy as np

from harness.errors import InputError
from harness.metric import BROKEN, Metric
from harness.metric.tally import ClusterStatistics, Ints, Tally, ratio, sum_by
from harness.stats.estimate import Estimate, RoundEstimate, Summary
from harness.stats.interval import estimate, symmetric
from harness.stats.layout import Layout

__all__ = ["BROKEN", "Layout", "broken", "dialogue_slopes", "drift", "drift_shares", "summarise"]

_ROUNDING = 1e-6


def summarise(
    tally: Tally, layout: Layout, metric: Metric, by_round: list[RoundEstimate] | None = None
) -> Summary:
    """`by_round` spares the work for a curve that is already known."""
    if not len(tally.turns):
        return Summary(value=None, turns=0)
    shares = tally.shares(layout.clusters)[1]
    _require_bounds(float(metric.reduce(shares.total)), metric)
    return Summary(
        **vars(estimate(shares, metric)),
        turns=len(tally.turns),
        by_round=_curve(tally, layout, metric) if by_round is None else by_round,
        drift=drift(tally, layout, metric),
    )


def _curve(tally: Tally, layout: Layout, metric: Metric) -> list[RoundEstimate]:
    curve = []
    for number in np.unique(layout.rounds[tally.turns]).tolist():
        turns = tally.select(layout.rounds == number)
        point = estimate(turns.shares(layout.clusters)[1], metric)
        curve.append(RoundEstimate(round=number, turns=len(turns.turns), **vars(point)))
    return curve


def _require_bounds(value: float, metric: Metric) -> None:
    """Intervals are cut off at the bounds, so a metric that misstates them would get false ones."""
    least, most = metric.bounds
    if not least - _ROUNDING <= value <= most + _ROUNDING:
        raise InputError(
            f"The metric for {metric.summary!r} gave {value:g}, but its `bounds` are {least:g} to "
            f"{most:g}. The replies are kept."
        )


def broken(tally: Tally, layout: Layout, metric: Metric) -> Tally:
    """Whether each dialogue has a turn at the metric's `fatal` value or worse.

    A dialogue's one row stands at its first scored turn.
    """
    if metric.fatal is None or not len(tally.turns):
        return Tally.of([])
    _, first, dialogue = np.unique(
        layout.dialogues[tally.turns], return_index=True, return_inverse=True
    )
    values = metric.reduce(tally.rows)
    fatal = values <= metric.fatal if metric.higher_is_better else values >= metric.fatal
    rows = np.column_stack([np.bincount(dialogue, fatal) > 0, np.ones(len(first))])
    return Tally(tally.turns[first], rows)


def drift(tally: Tally, layout: Layout, metric: Metric) -> Estimate | None:
    """The change in a turn's value from one round to the next. None if no dialogue has two."""
    if not len(tally.turns):
        return None
    _, slopes = drift_shares(tally, layout, metric)
    return symmetric(slopes, ratio) if len(slopes.parts) else None


def drift_shares(tally: Tally, layout: Layout, metric: Metric) -> tuple[Ints, ClusterStatistics]:
    """The clusters that have a slope, and the sums of their dialogues' `dialogue_slopes`."""
    dialogues, slopes = dialogue_slopes(tally, layout, metric)
    present, cluster = np.unique(layout.dialogue_clusters[dialogues], return_inverse=True)
    return present, ClusterStatistics(slopes.total, sum_by(cluster, slopes.parts, len(present)))


def dialogue_slopes(tally: Tally, layout: Layout, metric: Metric) -> tuple[Ints, ClusterStatistics]:
    """The dialogues with two or more counted turns, and (slope * turns, turns) for each.

    The slope is that of a turn's value on its round, by least squares within the dialogue. Late
    rounds hold only the long dialogues, so a slope across dialogues would mix change over time
    with the difference between long and short ones. The drift is the `ratio` of the sums.
    """
    present, groups = np.unique(layout.dialogues[tally.turns], return_inverse=True)
    values = metric.reduce(tally.rows)
    points = np.column_stack(
        [
            layout.rounds[tally.turns].astype(np.float64),
            np.log(values) if metric.scale == "log" else values,
        ]
    )
    turns = np.bincount(groups)
    x, y = (points - (sum_by(groups, points, len(present)) / turns[:, None])[groups]).T
    slopes = ratio(sum_by(groups, np.column_stack([x * y, x * x]), len(present)))
    parts = np.column_stack([slopes * turns, turns])[turns > 1]
    return present[turns > 1], ClusterStatistics(parts.sum(axis=0), parts)
