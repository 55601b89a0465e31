"""95% intervals over dialogues, by the leave-one-cluster-out jackknife with Student's t.

Turns of one dialogue are correlated, so the unit is the dialogue, or a cluster of related ones. The
jackknife needs no random numbers, takes linear time, and also suits DIST, which resampling with
replacement would bias.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from harness.metric import Metric
from harness.metric.tally import ClusterStatistics, Floats, ratio
from harness.stats.estimate import Estimate

Reduce = Callable[[Floats], Floats]

CONFIDENCE = 0.95

# A smaller standard error is the rounding of a sum.
_NO_SPREAD = 1e-12


def leave_one_out(stats: ClusterStatistics, reduce: Reduce) -> Floats:
    """The value without each cluster in turn."""
    return reduce(stats.total - stats.parts)


def standard_error(values: Floats) -> float:
    """The jackknife standard error, from leave-one-out values or two runs' differences in them."""
    return math.sqrt((len(values) - 1) * values.var())


def critical_value(dialogues: int, confidence: float = CONFIDENCE) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(dialogues - 1, (1 + confidence) / 2))


class Noise(NamedTuple):
    """One independent source of error in a value: the choice of dialogues, or that of seeds."""

    error: float
    units: int
    """How many dialogues or seeds the standard error was estimated from."""


def margin(sources: Sequence[Noise], confidence: float = CONFIDENCE) -> float:
    """Half the width of an interval: the sources' own t margins, added in quadrature.

    This is Banerjee's interval. Satterthwaite's degrees of freedom would make it too narrow where
    two or three seeds happen to agree.
    """
    return math.hypot(*(error * critical_value(units, confidence) for error, units in sources))


def p_value(gap: float, sources: Sequence[Noise]) -> float:
    """The two-sided p-value for no gap, which is the level at which the interval just reaches 0."""
    from scipy.special import stdtr

    size = abs(gap) / math.hypot(*(source.error for source in sources))
    alone = [float(2 * stdtr(source.units - 1, -size)) for source in sources]
    low, high = min(alone), max(alone)
    while high - low > 1e-4 * high + _NO_SPREAD:
        middle = (low + high) / 2
        low, high = (middle, high) if margin(sources, 1 - middle) > abs(gap) else (low, middle)
    return high


def estimate(stats: ClusterStatistics, metric: Metric) -> Estimate:
    """The metric's value, with an interval that suits its scale and stays within its bounds."""
    return _estimate(stats, metric.reduce, metric.scale, metric.bounds)


def rate(stats: ClusterStatistics) -> Estimate:
    """Successes over trials, with Wilson's interval. Without dialogues there is no value."""
    return _estimate(stats, ratio, "rate", (0, 1)) if len(stats.parts) else Estimate(value=None)


def slope(stats: ClusterStatistics) -> Estimate:
    """A weighted mean of slopes. It has no bounds, and so no interval if they are all equal."""
    return _estimate(stats, ratio, "linear", (-math.inf, math.inf))


def _estimate(
    stats: ClusterStatistics, reduce: Reduce, scale: str, bounds: tuple[float, float]
) -> Estimate:
    value, count = float(reduce(stats.total)), len(stats.parts)
    if count < 2:
        return Estimate(value=value)
    others = leave_one_out(stats, reduce)
    error = standard_error(np.log(others) if scale == "log" else others)
    return around(value, error, critical_value(count), count, scale, bounds)


def around(
    value: float, error: float, t: float, count: int, scale: str, bounds: tuple[float, float]
) -> Estimate:
    """The interval of `t` standard errors around a value that rests on `count` dialogues."""
    least, most = bounds
    if scale == "rate" or error < _NO_SPREAD:
        # Dialogues that all agree do not prove that the next one will. Only the bounds can say how
        # far off it might be.
        if scale == "log" or math.isinf(most - least):
            return Estimate(value=value)
        share = min(max((value - least) / (most - least), 0.0), 1.0)
        ends = wilson(share, error / (most - least), t, count)
        low, high = (least + end * (most - least) for end in ends)
    elif scale == "log":
        factor = math.exp(min(t * error, 700.0))  # within a float
        low, high = value / factor, value * factor
    else:
        low, high = value - t * error, value + t * error
    return Estimate(value=value, low=min(value, max(low, least)), high=max(value, min(high, most)))


def wilson(share: float, error: float, t: float, dialogues: int) -> tuple[float, float]:
    """Wilson's interval at the number of independent trials that would give this standard error.

    With no spread to go by, as when every turn fails, each dialogue counts as one trial: 0 of 20
    must not read as a certain 0.
    """
    trials = share * (1 - share) / error**2 if error >= _NO_SPREAD else dialogues
    pull = t**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return centre - reach, centre + reach
