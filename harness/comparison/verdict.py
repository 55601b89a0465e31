"""Pass, fail or inconclusive, from a paired difference and a tolerance.

A significance test alone passes whatever it is too weak to see. Here a pass needs evidence too.
"""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Self

from pydantic import Field

from harness.comparison.options import EVERY
from harness.comparison.series import Quantity, Series, pair
from harness.comparison.sums import Sums
from harness.comparison.unscored import excess_at_worst
from harness.errors import InputError
from harness.metric.violation import Violation
from harness.stats.paired import ALPHA, Difference, holm
from harness.util.record import Record

log = logging.getLogger(__name__)

CheckVerdict = Literal["pass", "fail", "inconclusive"]

_ROUNDS_TO_DRIFT = 4
"""By default, drift may use up its metric's tolerance in this many rounds."""

_POWER = 0.8
"""How often the number of dialogues that a check asks for does decide."""


class Finding(Record):
    """One line of a check."""

    name: str
    """A quantity, followed by ` floor`, ` ceiling` or ` coverage`; `rule NAME`; or `dialogues`."""
    verdict: CheckVerdict
    reason: str
    difference: Difference | None = None
    """The run less the baseline."""
    tolerance: float | None = None
    p: float | None = None
    """The p-value, corrected for the number of metrics."""
    dialogues_needed: int | None = None
    violations: list[Violation] = Field(default_factory=list)
    """Some of the violations behind a verdict that is no pass."""


class Gate(NamedTuple):
    """One quantity's difference from the baseline, and the drop that it is allowed."""

    difference: Difference
    tolerance: float
    higher_is_better: bool = True
    hidden: int = 0
    """The run's excess of unscored turns, if it would not pass with them at their worst."""
    estimated: bool = False
    """Whether the baseline's value is only the best that its file allows."""
    fixed_suite: bool = False
    """Whether the dialogues are scripts, which are the whole test and no sample of anything."""

    @classmethod
    def of(
        cls,
        quantity: Quantity,
        before: Series,
        after: Series,
        tolerances: Mapping[str, float],
        fixed_suite: bool = False,
    ) -> Self:
        found = pair(quantity, before, after)
        level = pair(quantity.level, before, after) if quantity.drift else found
        tolerance = tolerance_for(quantity, level.first, tolerances)
        gate = cls(found, tolerance, quantity.metric.higher_is_better, fixed_suite=fixed_suite)
        excess, at_worst = excess_at_worst(quantity, before, after)
        if excess and not gate._replace(difference=pair(quantity, before, at_worst)).passes:
            gate = gate._replace(hidden=excess)
        return gate._replace(estimated=quantity.counts_broken and isinstance(before, Sums))

    def drop(self, change: float) -> float:
        """How much worse a change makes the value."""
        return -change if self.higher_is_better else change

    @property
    def unharmed(self) -> bool:
        """Whether no dialogue got worse, and they are a fixed suite or half stayed as they were."""
        found = self.difference
        worse = found.lower if self.higher_is_better else found.higher
        steady = self.fixed_suite or 2 * (found.higher + found.lower) <= found.dialogues
        return not worse and steady

    @property
    def passes(self) -> bool:
        """Whether the interval rules out a drop beyond the tolerance, or no dialogue shows one."""
        found = self.difference
        if self.fixed_suite and self.unharmed and self.drop(found.value) <= 0:
            return True
        if found.error is None or self.drop(found.value) > self.tolerance:
            return False
        # Without these two, a small set could pass neither an unchanged run nor a pure repair.
        if self.unharmed or found.error == 0:
            return True
        ends = (found.low, found.high)
        return all(end is not None and self.drop(end) <= self.tolerance for end in ends)


class Decision(NamedTuple):
    verdict: CheckVerdict
    p: float | None
    needed: int | None = None
    """About how many counted dialogues would decide, if the difference and its spread hold."""


def tolerance_for(quantity: Quantity, baseline: float, given: Mapping[str, float]) -> float:
    """The user's tolerance, or else the default."""
    # A number alone is in a metric's units. Half a point of a rating is not half the dialogues.
    fallback = None if quantity.drift or quantity.counts_broken else given.get(EVERY)
    tolerance = given.get(quantity.name, fallback)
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
    """The drop that is accepted by default. `baseline` is the metric's value, also for a drift."""
    least, most = quantity.metric.bounds
    if quantity.metric.scale == "log":
        tolerance = 0.02
    elif quantity.counts_broken:
        tolerance = 0.01
    elif math.isfinite(most - least):
        # One point of F1 is small, but 0.01 of DIST-1 can be half of its value.
        tolerance = min(0.01 * (most - least), 0.1 * (baseline - least))
    else:
        tolerance = 0.05 * max(1.0, abs(baseline))
    return tolerance / _ROUNDS_TO_DRIFT if quantity.drift else tolerance


def decide(gates: Sequence[Gate]) -> list[Decision]:
    """Each gate's verdict, with its p-value corrected for the number of gates."""
    corrected = holm([gate.difference.p for gate in gates])
    return [_decide(gate, p, len(gates)) for gate, p in zip(gates, corrected, strict=True)]


def worst_of(verdicts: Iterable[CheckVerdict]) -> CheckVerdict:
    return max(verdicts, key=("pass", "inconclusive", "fail").index)


def _decide(gate: Gate, p: float | None, tests: int) -> Decision:
    # Unscored turns can hide a drop but not feign one, and an estimated baseline the reverse.
    if gate.passes:
        return Decision("inconclusive" if gate.hidden else "pass", p)
    if p is not None and p < ALPHA and gate.drop(gate.difference.value) > gate.tolerance:
        return Decision("inconclusive" if gate.estimated else "fail", p)
    return Decision("inconclusive", p, _needed(gate, tests))


def _needed(gate: Gate, tests: int) -> int | None:
    """The fewest dialogues that decide with `_POWER`, in steps of about a tenth."""
    from scipy.special import stdtrit

    found = gate.difference
    changes = found.value, gate.drop(gate.tolerance)
    if found.relative:
        changes = math.log1p(max(changes[0], -1 + 1e-12)), math.log1p(changes[1])
    drop, tolerance = map(gate.drop, changes)
    if not found.error or math.isclose(drop, tolerance, abs_tol=1e-9):
        return None
    spread = found.error * math.sqrt(found.dialogues)

    def decides(count: int) -> bool:
        error = spread / math.sqrt(count)
        luck = stdtrit(count - 1, _POWER) * error
        if drop > tolerance:  # a fail needs both significance and a drop beyond the tolerance
            margin = stdtrit(count - 1, 1 - ALPHA / tests / 2) * error
            return bool(drop - luck > max(tolerance, margin))
        return bool(drop + luck + stdtrit(count - 1, 1 - ALPHA / 2) * error <= tolerance)

    count = found.dialogues + 1
    while not decides(count):
        count = int(float(f"{math.ceil(count * 1.1):.2g}"))
    return count
