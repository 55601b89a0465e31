"""The checks that need no baseline: floors, ceilings and coverage."""

from collections.abc import Iterator
from functools import partial

from harness.comparison.options import EVERY, CheckOptions
from harness.comparison.series import Quantity, Series
from harness.comparison.unscored import all_at_worst
from harness.comparison.verdict import CheckVerdict, Finding
from harness.errors import InputError
from harness.stats.formatting import digits_to_tell, format_change, format_value
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE


def against_limits(run: Run, options: CheckOptions) -> Iterator[Finding]:
    for kind, limits in (("floor", options.floor), ("ceiling", options.ceiling)):
        for name, limit in (limits or {}).items():
            if name == EVERY:
                raise InputError(f"A {kind} needs its metric's name, as in f1={limit:g}.")
            quantity = Quantity.named(name)
            least, most = quantity.metric.bounds
            if not (quantity.drift or least <= limit <= most):
                raise InputError(
                    f"The {kind} of {limit:g} is outside what {name} can be. "
                    "Values are fractions, as in results.json: 0.2 is an F1 of 20."
                )
            verdict, reason = _against_limit(run, quantity, kind, limit)
            yield Finding(name=f"{name} {kind}", verdict=verdict, reason=reason)


def thin_coverage(run: Run) -> Iterator[Finding]:
    for name, result in run.results.metrics.items():
        if result.coverage < MIN_COVERAGE:
            reason = f"the run is incomplete: only {result.coverage:.1%} of turns were scored"
            if run.results.usage or run.results.unanswered:  # a local scorer would fail again
                reason += f". {retry_advice(run, name)}"
            yield Finding(name=f"{name} coverage", verdict="inconclusive", reason=reason)


def retry_advice(run: Run, metric: str) -> str:
    flags = f"--metrics {metric} --out {run.path}"
    return f"To try those turns again, repeat the run's command with {flags}"


def _against_limit(
    run: Run, quantity: Quantity, kind: str, limit: float
) -> tuple[CheckVerdict, str]:
    def value_of(series: Series) -> float | None:
        stats = series.by_cluster(quantity)
        return quantity.value(stats) if stats else None

    def breaks(value: float) -> bool:
        return value < limit if kind == "floor" else value > limit

    if why := quantity.missing_from(run):
        return "inconclusive", f"the run {why}"
    series = Series.of(run, quantity, run.layout)
    if (value := value_of(series)) is None:
        return "inconclusive", "the run scored too few turns to give it"
    write = partial(format_change if quantity.drift else format_value, metric=quantity.metric)
    more = digits_to_tell(write, [(value, limit)])
    shown, bound = write(value, more=more), f"the {kind} of {write(limit, more=more)}"
    if breaks(value):
        return "fail", f"{shown} breaks {bound}"
    if unscored := run.results.metrics[quantity.base].unscored:
        worst = value_of(all_at_worst(quantity, series, unscored))
        if worst is not None and breaks(worst):
            return "inconclusive", (
                f"{shown} keeps {bound}, but would break it with the {unscored:,} unscored turns "
                f"at their worst. {retry_advice(run, quantity.base)}"
            )
    return "pass", f"{shown} keeps {bound}"
