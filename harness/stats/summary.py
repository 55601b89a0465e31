"""From a tally to what a run reports: the value, the curve by round, and the drift."""

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.metric import Metric
from harness.metric.tally import Tally, ratio, sum_by
from harness.stats.estimate import RoundEstimate, Summary
from harness.stats.interval import estimate, slope
from harness.stats.layout import TABLE_ROUNDS, Layout

_ROUNDING = 1e-6


def summarise(
    tally: Tally, layout: Layout, metric: Metric, by_round: list[RoundEstimate] | None = None
) -> Summary:
    """A tally's value, curve and drift. Pass `by_round` if the curve is already known."""
    if not len(tally.turns):
        return Summary(value=None, turns=0)
    stats = tally.shares(layout.clusters)[1]
    _require_bounds(float(metric.reduce(stats.total)), metric)
    slopes = dialogue_slopes(tally, layout, metric)
    end = int(layout.rounds.max())
    by_round = _curve(tally, layout, metric, end) if by_round is None else by_round
    is_long = by_round and end > TABLE_ROUNDS
    return Summary(
        **vars(estimate(stats, metric)),
        turns=len(tally.turns),
        by_round=by_round,
        rounds=_curve(tally, layout, metric, TABLE_ROUNDS) if is_long else [],
        drift=slope(slopes.shares(layout.clusters)[1]) if len(slopes.turns) else None,
    )


def _curve(tally: Tally, layout: Layout, metric: Metric, points: int) -> list[RoundEstimate]:
    curve = []
    for span in layout.bins(points):
        if count := len((turns := span.of(tally, metric)).turns):
            point = estimate(turns.shares(layout.clusters)[1], metric)
            curve.append(
                RoundEstimate(round=span.first, last=span.last, turns=count, **vars(point))
            )
    return curve


def _require_bounds(value: float, metric: Metric) -> None:
    """Intervals are cut off at the bounds, so a metric that misstates them would get false ones."""
    least, most = metric.bounds
    if not least - _ROUNDING <= value <= most + _ROUNDING:
        raise InputError(
            f"The metric for {metric.summary!r} gave {value:g}, but its `bounds` are {least:g} to "
            f"{most:g}. The replies are kept."
        )


def is_fatal(tally: Tally, metric: Metric) -> NDArray[np.bool_]:
    """Whether each of the tally's turns is at the metric's `fatal` value or worse."""
    values = metric.reduce(tally.rows)
    if metric.fatal is None:
        return np.zeros(len(values), np.bool_)
    return values <= metric.fatal if metric.higher_is_better else values >= metric.fatal


def broken(tally: Tally, layout: Layout, metric: Metric) -> Tally:
    """A row for each dialogue: whether it has a turn at the metric's `fatal` value or worse.

    The row stands at the dialogue's first scored turn.
    """
    if metric.fatal is None or not len(tally.turns):
        return Tally.of([])
    _, first, dialogue = np.unique(
        layout.dialogues[tally.turns], return_index=True, return_inverse=True
    )
    rows = np.column_stack(
        [np.bincount(dialogue, is_fatal(tally, metric)) > 0, np.ones(len(first))]
    )
    return Tally(tally.turns[first], rows)


def dialogue_slopes(tally: Tally, layout: Layout, metric: Metric) -> Tally:
    """A row of (slope * turns, turns) for each dialogue with two or more counted turns.

    The slope is that of a turn's value on its round, by least squares within the dialogue. Late
    rounds hold only the long dialogues, so a slope across dialogues would mix change over time
    with the difference between long and short ones. The drift is the `ratio` of the rows' sum.
    """
    _, first, dialogue, turns = np.unique(
        layout.dialogues[tally.turns], return_index=True, return_inverse=True, return_counts=True
    )
    values = metric.reduce(tally.rows)
    values = np.log(values) if metric.scale == "log" else values
    points = np.column_stack([layout.rounds[tally.turns], values])
    x, y = (points - (sum_by(dialogue, points, len(first)) / turns[:, None])[dialogue]).T
    slopes = ratio(sum_by(dialogue, np.column_stack([x * y, x * x]), len(first)))
    return Tally(tally.turns[first][turns > 1], np.column_stack([slopes * turns, turns])[turns > 1])
