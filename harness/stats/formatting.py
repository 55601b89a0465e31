"""Formats metric values, changes, intervals and p-values for people."""

import math
from collections.abc import Callable, Sequence

from harness.metric import Metric
from harness.stats.estimate import Estimate

MISSING = "-"

_MOST_EXTRA_DECIMALS = 5


def label(name: str, metric: Metric, qualifier: str = "") -> str:
    """A value's name with its unit, and with its qualifier, such as "exact checks only"."""
    return qualified(f"{name} (%)" if metric.percent else name, qualifier)


def qualified(text: str, qualifier: str) -> str:
    return f"{text}, {qualifier}" if qualifier else text


def format_rounds(span: range) -> str:
    return f"{span[0]} to {span[-1]}" if len(span) > 1 else str(span[0])


def decimals(metric: Metric) -> int:
    if metric.decimals is not None:
        return metric.decimals
    return 3 if metric.bounds[1] <= 1 and not metric.percent else 2


def format_value(value: float | None, metric: Metric, sign: str = "", more: int = 0) -> str:
    """Format a value as tables show it, with `more` decimals than usual."""
    if value is None:
        return MISSING
    shown = 100 * value if metric.percent else value
    return f"{shown:{sign}z.{decimals(metric) + more}{'f' if abs(shown) < 1e9 else 'e'}}"


def format_change(value: float | None, metric: Metric, sign: str = "+", more: int = 0) -> str:
    """Format a difference or a slope in the value's unit, or in percent on a log scale."""
    if value is not None and metric.scale == "log":
        return f"{100 * value:{sign}z.{1 + more}{'f' if abs(value) < 1e7 else 'e'}}%"
    return format_value(value, metric, sign, more)


def digits_to_tell(write: Callable[..., str], pairs: Sequence[tuple[float, float]]) -> int:
    """Return how many `more` decimals `write` needs to tell the numbers of each pair apart."""
    unequal = [(a, b) for a, b in pairs if not math.isclose(a, b, abs_tol=1e-9)]
    for more in range(_MOST_EXTRA_DECIMALS):
        if all(write(a, more=more) != write(b, more=more) for a, b in unequal):
            return more
    return _MOST_EXTRA_DECIMALS


def format_mean(value: float | None, spread: float | None, metric: Metric) -> str:
    """A mean over seeds, with their standard deviation if there were several."""
    text = format_value(value, metric)
    # No seed of decoding can move a likelihood, so there a spread of zero says nothing.
    if spread is None or (not spread and metric.needs in ("likelihood", "ranking")):
        return text
    return f"{text} ± {format_value(spread, metric)}"


def format_interval(
    estimate: Estimate, metric: Metric, *, change: bool = False, more: int = 0
) -> str:
    if estimate.low is None or estimate.high is None:
        return MISSING
    write = format_change if change else format_value
    return f"{write(estimate.low, metric, more=more)} to {write(estimate.high, metric, more=more)}"


def with_interval(value: str, interval: str, layout: str = "{} ({})") -> str:
    """Join a formatted value and its formatted interval, if it has one."""
    return value if interval == MISSING else layout.format(value, interval)


def format_drift(drift: Estimate | None, metric: Metric) -> str:
    """Format a slope with its margin of error."""
    if drift is None or drift.value is None:
        return MISSING
    slope = format_change(drift.value, metric)
    if drift.high is None:
        return slope
    return f"{slope} ± {format_change(drift.high - drift.value, metric, sign='')}"


def format_p(p: float | None) -> str:
    if p is None:
        return MISSING
    return "<0.001" if p < 0.001 else f"{p:.3f}"
