"""Runs, results, comparisons and checks as HTML tables, for Jupyter and its like."""

import html
from collections.abc import Iterable

from harness.comparison.check import Report
from harness.comparison.compare import Comparison
from harness.report import check, results
from harness.report.marks import find_marks, mark_table
from harness.report.preferences import preference_table
from harness.report.table import Table
from harness.store.reader import Run, turns_and_failure
from harness.store.results import Results
from harness.util.display import as_html


@as_html.register
def _run(run: Run) -> str | None:
    if not run.finished:
        return None
    marks = find_marks(run)
    return _blocks(
        *_figures(run.results),
        mark_table(marks, run.results.dialogues).to_html(labels=2) if marks else None,
        _table(results.round_table(run.results, turns_and_failure(run)[0])),
    )


@as_html.register
def _results(found: Results) -> str:
    return _blocks(*_figures(found), _table(results.round_table(found)))


@as_html.register
def _comparison(found: Comparison) -> str:
    title = f"A: {found.models[0]}. B: {found.models[1]}"
    note = f"{found.task}: {found.dialogues:,} dialogues, {found.turns:,} turns."
    return _blocks(
        results.difference_table(found).model_copy(update={"title": title, "note": note}).to_html(),
        _notes([*found.notes, *results.difference_notes(found)]),
        _table(results.round_differences(found)),
        _table(preference_table(found.pairwise) if found.pairwise else None),
    )


@as_html.register
def _report(report: Report) -> str:
    table = check.table(report).model_copy(update={"title": check.headline(report)})
    return _blocks(table.to_html(labels=2), _notes(check.remarks(report)))


def _figures(found: Results) -> list[str]:
    notes = [*results.metric_notes(found), *found.interval_notes]
    if not found.complete:
        notes.insert(0, "The run is incomplete: some metric left too many turns unscored.")
    return [results.metric_table(found).to_html(), _notes(notes)]


def _table(table: Table | None) -> str | None:
    return table.to_html() if table and table.rows else None


def _notes(notes: Iterable[str]) -> str:
    return "".join(f"<p>{html.escape(note)}</p>" for note in notes)


def _blocks(*blocks: str | None) -> str:
    # Without these classes, Jupyter would typeset whatever stands between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(filter(None, blocks))}</div>'
