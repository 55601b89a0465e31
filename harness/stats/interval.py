"""95% intervals over dialogues, by the leave-one-dialogue-out jackknife with Student's t.

Turns of one dialogue are correlated, so the dialogue is the unit. The jackknife needs no random
numbers, takes linear time, and also suits DIST, which resampling with replacement would bias.
"""

import math
from collections.abc import Callable

import numpy as np

from harness.metric import Metric
from harness.stats.tally import Floats, Shares, ratio
from harness.store.results import Estimate

CONFIDENCE = 0.95


def leave_one_out(shares: Shares, reduce: Callable[[Floats], Floats]) -> Floats:
    """The value without each dialogue in turn."""
    return reduce(shares.total - shares.parts)


def standard_error(values: Floats) -> float:
    """The jackknife's, from leave-one-out values or from differences between two runs' values."""
    return math.sqrt((len(values) - 1) * values.var())


def critical_value(dialogues: int, confidence: float = CONFIDENCE) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(dialogues - 1, (1 + confidence) / 2))


def symmetric(shares: Shares, reduce: Callable[[Floats], Floats]) -> Estimate:
    """The value, plus or minus t standard errors. One dialogue gives no interval."""
    value, count = float(reduce(shares.total)), len(shares.parts)
    if count < 2:
        return Estimate(value=value)
    margin = critical_value(count) * standard_error(leave_one_out(shares, reduce))
    return Estimate(value=value, low=value - margin, high=value + margin)


def estimate(shares: Shares, metric: Metric) -> Estimate:
    """The metric's value, with an interval that suits its scale and stays within its bounds."""
    return _bounded(shares, metric.reduce, metric.scale, metric.bounds)


def rate(shares: Shares) -> Estimate:
    """Successes over trials. No dialogue gives no value."""
    return _bounded(shares, ratio, "rate", (0, 1)) if len(shares.parts) else Estimate(value=None)


def _bounded(
    shares: Shares, reduce: Callable[[Floats], Floats], scale: str, bounds: tuple[float, float]
) -> Estimate:
    value, count = float(reduce(shares.total)), len(shares.parts)
    if count < 2:
        return Estimate(value=value)
    others, t = leave_one_out(shares, reduce), critical_value(count)
    if scale == "rate":
        low, high = wilson(value, standard_error(others), t, count)
    elif scale == "log":
        factor = math.exp(min(t * standard_error(np.log(others)), 700.0))  # within a float
        low, high = value / factor, value * factor
    else:
        margin = t * standard_error(others)
        low, high = value - margin, value + margin
    least, most = bounds
    return Estimate(value=value, low=min(value, max(low, least)), high=max(value, min(high, most)))


def wilson(share: float, error: float, t: float, dialogues: int) -> tuple[float, float]:
    """Wilson's interval at the number of independent trials that would give this standard error.

    With no spread to go by, as when every turn fails, each dialogue counts as one trial: 0 of 20
    must not read as a certain 0.
    """
    trials = share * (1 - share) / error**2 if error > 1e-12 else dialogues
    pull = t**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return centre - margin, centre + margin
