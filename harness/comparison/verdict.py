"""Pass, fail or inconclusive, from a paired difference and a tolerance.

A significance test alone passes whatever it is too weak to see. Here a pass needs evidence too.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from harness.comparison.options import EVERY
from harness.comparison.series import Quantity
from harness.errors import InputError
from harness.stats.interval import critical_value
from harness.stats.paired import ALPHA, Difference, holm

log = logging.getLogger(__name__)

Verdict = Literal["pass", "fail", "inconclusive"]

_ROUNDS_TO_DRIFT = 4
"""By default, drift may use up its metric's tolerance in this many rounds."""


class Gate(NamedTuple):
    difference: Difference
    tolerance: float
    higher_is_better: bool = True


class Decision(NamedTuple):
    verdict: Verdict
    p: float | None
    """Corrected for the number of gates."""
    needed: int | None = None
    """About how many counted dialogues would decide, if the difference and its spread hold."""


def tolerance_for(quantity: Quantity, baseline: float, given: Mapping[str, float]) -> float:
    """The user's tolerance, or else the default."""
    tolerance = given.get(quantity.name, None if quantity.drift else given.get(EVERY))
    if tolerance is None:
        return default_tolerance(quantity, baseline)
    metric, (least, most) = quantity.metric, quantity.metric.bounds
    problem = (
        f"A tolerance of {tolerance:g} for {quantity.name} accepts any drop that matters. "
        "Tolerances are fractions: 0.01 is one point of F1, or 1% of a perplexity."
    )
    if tolerance >= (1 if metric.scale == "log" else most - least):
        raise InputError(problem)
    if metric.higher_is_better and tolerance > baseline - least:
        log.warning("%s", problem)
    return tolerance


def default_tolerance(quantity: Quantity, baseline: float) -> float:
    """`baseline` is the metric's value there, also for a drift."""
    least, most = quantity.metric.bounds
    if quantity.metric.scale == "log":
        tolerance = 0.02
    elif math.isfinite(most - least):
        # One point of F1 is small, but 0.01 of DIST-1 can be half of its value.
        tolerance = min(0.01 * (most - least), 0.1 * (baseline - least))
    else:
        tolerance = 0.05 * max(1.0, abs(baseline))
    return tolerance / _ROUNDS_TO_DRIFT if quantity.drift else tolerance


def decide(gates: Sequence[Gate]) -> list[Decision]:
    corrected = holm([gate.difference.p for gate in gates])
    return [_decide(gate, p, len(gates)) for gate, p in zip(gates, corrected, strict=True)]


def _decide(gate: Gate, p: float | None, tests: int) -> Decision:
    found, worse = gate.difference, -1 if gate.higher_is_better else 1
    if p is None or found.low is None or found.high is None:
        return Decision("inconclusive", p)
    if max(worse * found.low, worse * found.high) <= gate.tolerance:
        return Decision("pass", p)
    drop = worse * found.value
    if drop > gate.tolerance and p < ALPHA:
        return Decision("fail", p)
    # The interval has to shrink until it clears no change, or else the tolerance.
    goal, alpha = (0.0, ALPHA / tests) if drop > gate.tolerance else (worse * gate.tolerance, ALPHA)
    scale = (lambda share: math.log(max(1 + share, 1e-300))) if found.relative else float
    return Decision("inconclusive", p, _needed(found, abs(scale(found.value) - scale(goal)), alpha))


def _needed(found: Difference, distance: float, alpha: float) -> int | None:
    """The fewest dialogues whose margin is under `distance`, in steps of about a tenth."""
    if not (found.error and distance):
        return None
    spread, count = found.error * math.sqrt(found.dialogues), found.dialogues + 1
    while critical_value(count, 1 - alpha) * spread / math.sqrt(count) > distance:
        count = int(float(f"{math.ceil(count * 1.1):.2g}"))
    return count
