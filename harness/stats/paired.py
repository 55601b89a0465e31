"""The difference between two runs on the same dialogues, and how sure it is.

Leaving one cluster of dialogues out of both runs at once cancels whatever makes it hard or easy, so
the jackknife of the difference is the difference of the two runs' leave-one-out values.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from harness.metric.tally import ClusterStatistics, Floats
from harness.stats.estimate import Estimate
from harness.stats.interval import CONFIDENCE, Noise, leave_one_out, margin, p_value, standard_error

ALPHA = round(1 - CONFIDENCE, 10)

# Anything smaller is the rounding of a sum.
_NOISE = 1e-12


class Jackknife(NamedTuple):
    """One run's value, and its value without each cluster of dialogues in turn."""

    value: float
    others: Floats
    """The leave-one-out values, or on a log scale their logarithms."""
    own: Floats
    """Each cluster's value on its own."""
    counted: NDArray[np.bool_]
    """Which clusters have a part in the value."""
    log: bool
    bounds: tuple[float, float]
    seeds: tuple[Noise, ...] = ()
    """For a mean over runs, the error that the choice of seeds adds. See `harness.stats.seeds`."""

    @classmethod
    def of(
        cls,
        stats: ClusterStatistics,
        reduce: Callable[[Floats], Floats],
        log: bool = False,
        bounds: tuple[float, float] = (-math.inf, math.inf),
    ) -> Self:
        """The jackknife of a row for every cluster, with zeros for those that do not count."""
        others, counted = leave_one_out(stats, reduce), np.any(stats.parts, axis=1)
        others = np.log(others) if log else others
        return cls(float(reduce(stats.total)), others, reduce(stats.parts), counted, log, bounds)


class Difference(Estimate):
    """The second run's value less the first's, with its paired interval."""

    value: float
    first: float
    second: float
    relative: bool
    """On a log scale the difference is a share of the first value: 0.02 is 2% higher."""
    dialogues: int
    """How many dialogues count. Equal dialogues, or those of one group, count as one."""
    higher: int = 0
    """In how many of those the second run's value is higher."""
    lower: int = 0
    p: float | None = None
    """The two-sided p-value for no difference. One dialogue gives none."""
    error: float | None = None
    """The standard error; if `relative`, that of the ratio's logarithm."""


def difference(first: Jackknife, second: Jackknife) -> Difference:
    """The second value less the first, with a paired t interval and p-value."""
    counted = first.counted | second.counted
    count = int(counted.sum())
    gap = math.log(second.value / first.value) if first.log else second.value - first.value
    gap = gap if abs(gap) > _NOISE else 0.0
    moves = (second.own - first.own)[counted]

    def unit(value: float) -> float:
        return math.expm1(min(value, 700.0)) if first.log else value  # within a float

    found = partial(
        Difference,
        value=unit(gap),
        first=first.value,
        second=second.value,
        relative=first.log,
        dialogues=count,
        higher=np.count_nonzero(moves > _NOISE),
        lower=np.count_nonzero(moves < -_NOISE),
    )
    if min(np.count_nonzero(first.counted), np.count_nonzero(second.counted)) < 2:
        return found()
    dialogues = Noise(standard_error((second.others - first.others)[counted]), count)
    sources = [dialogues, *first.seeds, *second.seeds]
    if (error := math.hypot(*(source.error for source in sources))) > _NOISE:
        reach, p = margin(sources), p_value(gap, sources)
        return found(low=unit(gap - reach), high=unit(gap + reach), p=p, error=error)
    # Every dialogue moved alike, so t is undefined. The sign test still says how often that
    # happens by chance: for two dialogues, half of the time.
    p = 0.5 ** (count - 1) if gap else 1.0
    if gap and p >= ALPHA:
        return found(p=p)
    least, most = first.bounds
    if first.log or math.isinf(most - least):
        return found(p=p, error=0.0)
    # The dialogues that a set of this size can miss might move by the metric's whole range.
    unseen = missable_share(count)
    low, high = (gap + unseen * (end - gap) for end in (least - most, most - least))
    low, high = max(low, least - first.value), min(high, most - first.value)
    return found(low=low, high=high, p=p, error=0.0)


def missable_share(dialogues: int) -> float:
    """The largest share of faulty dialogues that a set this large misses one time in twenty."""
    return float(1 - ALPHA ** (1 / dialogues))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction: of all these tests, any is wrongly under ALPHA at most that often."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for position, (p, index) in enumerate(ranked):
        highest = corrected[index] = min(1.0, max(highest, p * (len(ranked) - position)))
    return corrected
