"""The worst that a run's unscored turns could hide.

A filter or a judge that refuses tends to refuse the bad replies, so the rest look too good.
"""

import math

import numpy as np

from harness.comparison.series import Quantity, Series, mask
from harness.metric import Metric
from harness.metric.tally import Floats, Ints, Tally, ratio
from harness.stats.summary import broken


def excess_at_worst(quantity: Quantity, baseline: Series, run: Series) -> tuple[int, Series]:
    """How many more unscored turns the run has, and the run with that many at the worst value.

    Only the excess counts, or two equal models whose judge refuses at random would never pass.
    """
    lost = baseline.tally.select(run.unscored)
    excess = len(lost.turns) - int(baseline.unscored[run.tally.turns].sum())
    if excess <= 0:
        return 0, run
    seen = np.concatenate([baseline.tally.rows, run.tally.rows])
    return excess, _filled(quantity, run, lost, excess, seen)


def all_at_worst(quantity: Quantity, run: Series, count: int) -> Series:
    """The run with its `count` unscored turns at the worst value, each of a typical size."""
    turns = np.flatnonzero(run.unscored)
    typical = np.tile(run.tally.rows.mean(axis=0), (len(turns), 1))
    return _filled(quantity, run, Tally(turns, typical), count, run.tally.rows)


def _filled(quantity: Quantity, run: Series, lost: Tally, count: int, seen: Floats) -> Series:
    """The run with the `count` most harmful `lost` turns at their worst, each of its own size."""
    chosen = _most_harmful(quantity, run, lost)[:count]
    turns = np.concatenate([run.tally.turns, lost.turns[chosen]])
    rows = np.concatenate([run.tally.rows, _worst(quantity.source.metric, lost.rows[chosen], seen)])
    order, items = np.argsort(turns), run.tally.items
    if items is not None:
        items = np.column_stack([np.argsort(order)[items[:, 0]], items[:, 1]])
    filled = mask(lost.turns[chosen], len(run.scored))
    tally = Tally(turns[order], rows[order], items)
    return Series(tally, run.layout, run.scored | filled, run.unscored & ~filled)


def _most_harmful(quantity: Quantity, run: Series, lost: Tally) -> Ints:
    """The order of the lost turns, by how much their fall to the worst value would cost."""
    metric, dialogues = quantity.source.metric, run.layout.dialogues
    if not quantity.counts_broken:
        values = metric.reduce(lost.rows)
        return np.argsort(-values if metric.higher_is_better else values, kind="stable")
    # A dialogue breaks only once.
    found = broken(run.tally, run.layout, metric)
    already = np.isin(dialogues[lost.turns], dialogues[found.turns[found.rows[:, 0] > 0]])
    repeated = np.diff(dialogues[lost.turns], prepend=-1) == 0
    return np.argsort(already | repeated, kind="stable")


def _worst(metric: Metric, rows: Floats, seen: Floats) -> Floats:
    """Turns of the size of `rows` at the metric's worst bound, or like the worst turn seen."""
    bound = metric.bounds[0 if metric.higher_is_better else 1]
    if metric.reduce is ratio and math.isfinite(bound):
        return np.column_stack([bound * rows[:, 1], rows[:, 1:]])
    if metric.higher_is_better and bound == 0:
        # As in corpus F1 or BLEU: the turn keeps its lengths, and loses whatever earns credit.
        total = seen.sum(axis=0)
        earns_credit = metric.reduce(total - np.diag(total) / 1000) < metric.reduce(total)
        return np.where(earns_credit, 0.0, rows)
    values = metric.reduce(seen)
    worst = seen[values.argmin() if metric.higher_is_better else values.argmax()]
    return np.full_like(rows, worst)
