"""The difference between two runs on the same dialogues, and how sure it is.

Leaving one dialogue out of both runs at once cancels whatever makes that dialogue hard or easy, so
the jackknife of the difference is the difference of the two runs' leave-one-out values.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from harness.stats.interval import CONFIDENCE, critical_value, leave_one_out, standard_error
from harness.stats.tally import Floats, Shares
from harness.store.results import Estimate

ALPHA = round(1 - CONFIDENCE, 10)

# Anything smaller is the rounding of a sum.
_NOISE = 1e-12


class Jackknife(NamedTuple):
    """One run's value, and its value without each dialogue in turn."""

    value: float
    others: Floats
    """On a log scale, their logarithms."""
    counted: NDArray[np.bool_]
    """Which dialogues have a part in the value."""
    log: bool

    @classmethod
    def of(cls, shares: Shares, reduce: Callable[[Floats], Floats], log: bool = False) -> Self:
        """`shares` has a row for every dialogue, with zeros for those that do not count."""
        others, counted = leave_one_out(shares, reduce), np.any(shares.parts, axis=1)
        return cls(float(reduce(shares.total)), np.log(others) if log else others, counted, log)


class Difference(Estimate):
    """The second run's value less the first's, with its paired interval."""

    value: float
    first: float
    second: float
    relative: bool
    """On a log scale the difference is a share of the first value: 0.02 is 2% higher."""
    dialogues: int
    p: float | None = None
    """Two-sided, for no difference. One dialogue gives none."""
    error: float | None = None
    """The standard error; if `relative`, that of the ratio's logarithm."""


def difference(first: Jackknife, second: Jackknife) -> Difference:
    from scipy.special import stdtr

    counted = first.counted | second.counted
    count = int(counted.sum())
    gap = math.log(second.value / first.value) if first.log else second.value - first.value
    gap = gap if abs(gap) > _NOISE else 0.0

    def unit(value: float) -> float:
        return math.expm1(min(value, 700.0)) if first.log else value  # within a float

    found = Difference(
        value=unit(gap), first=first.value, second=second.value, relative=first.log, dialogues=count
    )
    if min(first.counted.sum(), second.counted.sum()) < 2:
        return found
    error = standard_error((second.others - first.others)[counted])
    if error > _NOISE:
        p = float(2 * stdtr(count - 1, -abs(gap) / error))
    else:
        # Every dialogue moved alike, so t is undefined. The sign test still says how often that
        # happens by chance: for two dialogues, half of the time.
        error, p = 0.0, 0.5 ** (count - 1) if gap else 1.0
        if gap and p >= ALPHA:
            return found.model_copy(update={"p": p})
    margin = critical_value(count) * error
    ends = {"low": unit(gap - margin), "high": unit(gap + margin)}
    return found.model_copy(update=ends | {"p": p, "error": error})


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction: of all these tests, any is wrongly under ALPHA at most that often."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for position, (p, index) in enumerate(ranked):
        highest = corrected[index] = min(1.0, max(highest, p * (len(ranked) - position)))
    return corrected
