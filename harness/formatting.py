"""How metric values are written for people."""

from harness.metric import Metric
from harness.store.results import Estimate

MISSING = "-"


def label(name: str, metric: Metric) -> str:
    return f"{name} (%)" if metric.percent else name


def format_value(value: float | None, metric: Metric, sign: str = "") -> str:
    """Pass `sign="+"` for a difference."""
    if value is None:
        return MISSING
    if metric.percent:
        return f"{100 * value:{sign}z.2f}"
    return f"{value:{sign}z.{3 if metric.bounds[1] <= 1 else 2}f}"


def format_interval(estimate: Estimate, metric: Metric, sign: str = "") -> str:
    if estimate.low is None or estimate.high is None:
        return MISSING
    low, high = (format_value(end, metric, sign) for end in (estimate.low, estimate.high))
    return f"{low} to {high}"


def format_drift(drift: Estimate | None, metric: Metric) -> str:
    """The slope and its margin: in the value's own unit, or in percent of it on a log scale."""
    if drift is None or drift.value is None:
        return MISSING

    def write(value: float, sign: str = "") -> str:
        return f"{value:{sign}z.1%}" if metric.scale == "log" else format_value(value, metric, sign)

    margin = "" if drift.high is None else f" ± {write(drift.high - drift.value)}"
    return write(drift.value, "+") + margin
