"""A run's results and a comparison of two as tables, for the terminal and for notebooks."""

from collections.abc import Iterator, Mapping

from harness.comparison.compare import Comparison
from harness.comparison.series import Quantity, leading_first
from harness.metric import Metric
from harness.plugins import registry
from harness.report.check import difference_cells
from harness.report.table import Table
from harness.stats.estimate import Summary
from harness.stats.formatting import (
    format_drift,
    format_interval,
    format_p,
    format_rounds,
    format_value,
    label,
)
from harness.stats.paired import Difference
from harness.store.results import MetricResult, Results
from harness.task import ORIGINS
from harness.util.text import counted

_DIFFERENCE = ("A", "B", "B - A", "95% interval", "p", "Dialogues")


def installed(results: Results) -> dict[str, Metric]:
    """The run's metrics, the headline first. An earlier command may have had more plugins."""
    known = registry.METRICS.all()
    return {name: known[name] for name in leading_first(results.metrics) if name in known}


def metric_table(results: Results) -> Table:
    """Tabulate each metric and its parts. The title and the note say what was run."""
    rows = []
    for name, metric in installed(results).items():
        found = results.metrics[name]
        rows.append(_row(label(name, metric, found.qualifier), found, metric))
        if found.unscored or metric.option:
            rows[-1][-1] += f" ({found.coverage:.1%} scored)"
        for part, summary in found.parts.items():
            own = metric.part(part)
            rows.append(_row(f"  {part if own is metric else label(part, own)}", summary, own))
    partner = f", with {results.user} as the user" if results.user else ""
    size = f"{counted(results.dialogues, 'dialogue')}, {counted(results.turns, 'turn')}"
    return Table(
        title=f"{results.model} on {results.task}{partner}",
        note=" ".join([f"{size}: {ORIGINS[results.origin]}.", *skipped_notes(results)]),
        columns=["Metric", "Value", "95% interval", "Drift a round", "Turns"],
        rows=rows,
    )


def _row(name: str, summary: Summary, metric: Metric) -> list[str]:
    return [
        name,
        format_value(summary.value, metric),
        format_interval(summary, metric),
        format_drift(summary.drift, metric),
        f"{summary.turns:,}",
    ]


def skipped_notes(results: Results) -> Iterator[str]:
    if results.skipped:
        yield f"Left out, as the agent never replies there: {counted(results.skipped, 'record')}."


def caveats(metric: Metric, result: MetricResult) -> list[str]:
    """The sentences that say how far a value, or a mark of this metric, can be trusted."""
    return list(dict.fromkeys(filter(None, [*result.notes, metric.validity])))


def metric_notes(results: Results) -> Iterator[str]:
    for name, metric in installed(results).items():
        if found := caveats(metric, results.metrics[name]):
            yield f"{name}: {' '.join(found)}"


def round_table(results: Results, turns: Mapping[int, int] | None = None) -> Table | None:
    """Tabulate the metrics by round, in bins if the run is long. `turns` counts each round's."""
    metrics = installed(results)
    curves = {
        name: {point.span: point for point in found.rounds or found.by_round}
        for name in metrics
        if (found := results.metrics[name]).by_round
    }
    rows = []
    for span in sorted({span for curve in curves.values() for span in curve}, key=min):
        points = {name: curve[span] for name, curve in curves.items() if span in curve}
        count = (
            sum(turns.get(n, 0) for n in span) if turns else max(p.turns for p in points.values())
        )
        values = (
            format_value(points[n].value if n in points else None, metrics[n]) for n in curves
        )
        rows.append([format_rounds(span), f"{count:,}", *values])
    return Table(columns=["Round", "Turns", *curves], rows=rows) if rows else None


def difference_table(found: Comparison) -> Table:
    """Tabulate each metric's difference, and that of its drift."""
    rows = []
    for name, change in found.metrics.items():
        quantity = Quantity.named(name)
        rows.append(_change(label(name, quantity.metric, change.qualifier), quantity, change))
        if change.drift:
            rows.append(_change("  drift a round", quantity._replace(drift=True), change.drift))
    return Table(columns=["Metric", *_DIFFERENCE], rows=rows)


def difference_notes(found: Comparison) -> Iterator[str]:
    for name in dict.fromkeys(Quantity.named(name).base for name in found.metrics):
        if validity := registry.METRICS.get(name).validity:
            yield f"{name}: {validity}"


def round_differences(found: Comparison) -> Table:
    """Tabulate the leading metric's difference by round, in bins if the runs are long."""
    quantity, change = Quantity.named(found.by), found.metrics[found.by]
    points = change.rounds or change.by_round
    return Table(
        title=f"{label(found.by, quantity.metric)} by round",
        columns=["Round", *_DIFFERENCE],
        rows=[_change(format_rounds(point.span), quantity, point) for point in points],
    )


def _change(name: str, quantity: Quantity, change: Difference) -> list[str]:
    return [name, *difference_cells(quantity, change), format_p(change.p), f"{change.dialogues:,}"]
