"""Puts a job's results into the few words and figures that its row on the page has."""

from collections.abc import Iterator

from harness.plugins import registry
from harness.service.schema import JobSummary, MetricTotal
from harness.stats.formatting import format_interval, format_value, label
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE
from harness.task import ORIGINS


def summarise(run: Run, first: str | None) -> JobSummary:
    """Return the totals, starting with the metric `first`, and what a reader must know of them."""
    known, results = registry.METRICS.all(), run.results
    figures = [
        MetricTotal(
            label=label(name, known[name]),
            value=format_value(found.value, known[name]),
            interval=format_interval(found, known[name]),
            qualifier=found.qualifier,
        )
        for name, found in sorted(results.metrics.items(), key=lambda item: item[0] != first)
        if name in known
    ]
    return JobSummary(figures=figures, notes=list(_notes(run)), complete=results.complete)


def _notes(run: Run) -> Iterator[str]:
    results, data = run.results, run.manifest.data
    if results.origin == "sample":
        yield f"On {ORIGINS['sample']}."
    if len(data.dialogues) < data.available:
        yield f"Only the first {len(data.dialogues):,} of {data.available:,} dialogues."
    for name, found in results.metrics.items():
        if found.coverage < MIN_COVERAGE:
            yield f"Incomplete: {name} scored {found.coverage:.0%} of the turns."
    if results.unanswered:
        yield f"{results.unanswered:,} of {results.turns:,} turns got no reply."
