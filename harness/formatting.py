"""How metric values, and text that users or models wrote, are written for people."""

import html
import math
import re
from collections.abc import Callable, Iterable, Sequence

from harness.metric import Metric
from harness.store.results import Estimate

MISSING = "-"

_MOST_EXTRA_DECIMALS = 5

_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]+")
# Markup, and what GitHub would turn into a link, an emoji or a formula.
_MARKDOWN = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_MENTION = re.compile(r"@(?=\w*[a-zA-Z])")


def label(name: str, metric: Metric) -> str:
    return f"{name} (%)" if metric.percent else name


def decimals(metric: Metric) -> int:
    if metric.decimals is not None:
        return metric.decimals
    return 3 if metric.bounds[1] <= 1 and not metric.percent else 2


def format_value(value: float | None, metric: Metric, sign: str = "", more: int = 0) -> str:
    """The value as tables show it, with `more` decimals than usual."""
    if value is None:
        return MISSING
    shown = 100 * value if metric.percent else value
    return f"{shown:{sign}z.{decimals(metric) + more}{'f' if abs(shown) < 1e9 else 'e'}}"


def format_change(value: float | None, metric: Metric, sign: str = "+", more: int = 0) -> str:
    """A difference or a slope: in the value's own unit, or in percent of it on a log scale."""
    if value is not None and metric.scale == "log":
        return f"{100 * value:{sign}z.{1 + more}{'f' if abs(value) < 1e7 else 'e'}}%"
    return format_value(value, metric, sign, more)


def digits_to_tell(write: Callable[..., str], pairs: Sequence[tuple[float, float]]) -> int:
    """How many `more` decimals `write` needs to tell the two numbers of each pair apart."""
    unequal = [(a, b) for a, b in pairs if not math.isclose(a, b, abs_tol=1e-9)]
    for more in range(_MOST_EXTRA_DECIMALS):
        if all(write(a, more=more) != write(b, more=more) for a, b in unequal):
            return more
    return _MOST_EXTRA_DECIMALS


def format_interval(
    estimate: Estimate, metric: Metric, *, change: bool = False, more: int = 0
) -> str:
    if estimate.low is None or estimate.high is None:
        return MISSING
    write = format_change if change else format_value
    return f"{write(estimate.low, metric, more=more)} to {write(estimate.high, metric, more=more)}"


def format_drift(drift: Estimate | None, metric: Metric) -> str:
    """The slope and its margin."""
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


def one_line(text: str) -> str:
    """Without line breaks, or characters that steer a terminal or are illegal in XML."""
    return _UNPRINTABLE.sub(" ", text).strip()


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def markdown_text(text: str) -> str:
    """Text that Markdown shows as it is, and that notifies nobody when GitHub shows it."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", html.escape(one_line(text), quote=False))
    return _MENTION.sub("@&#8203;", escaped)


def markdown_table(columns: Sequence[str], rows: Iterable[Sequence[str]], numbers: range) -> str:
    """A table of plain text, in which the columns in `numbers` are set to the right."""
    rule = ["---:" if index in numbers else "---" for index in range(len(columns))]
    lines = [map(markdown_text, columns), rule, *(map(markdown_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
