"""Prints a finished run, or a comparison of two."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from harness.cli.console import say, show, show_table
from harness.cli.usage import say_usage
from harness.comparison.compare import Comparison
from harness.comparison.pairwise.preferences import Preferences
from harness.comparison.series import Quantity
from harness.errors import RunError
from harness.metric.violation import Violation
from harness.provider import Usage
from harness.report.check import quoted
from harness.report.marks import broken_rules, find_marks, mark_table
from harness.report.preferences import preference_table
from harness.report.results import (
    difference_notes,
    difference_table,
    installed,
    metric_notes,
    metric_table,
    round_differences,
    round_table,
)
from harness.report.table import Table
from harness.stats.formatting import format_value
from harness.store.reader import Run, turns_and_failure
from harness.store.results import MIN_COVERAGE, Results
from harness.util.text import clip, one_line

_CHARACTERS_SHOWN = 300


def report(run: Run, as_json: bool) -> None:
    hint = f" To try those turns again, repeat the command that scored them with --out {run.path}"
    marks = [] if as_json else find_marks(run)
    report_results(run.results, as_json, *turns_and_failure(run), run.path, hint, run.reused, marks)


def report_results(
    results: Results,
    as_json: bool,
    rounds: Mapping[int, int],
    failure: str | None,
    place: object,
    hint: str = "",
    reused: Mapping[str, Usage] | None = None,
    marks: Sequence[Violation] = (),
) -> None:
    """Print the results of a local or a served run. `hint` says how to complete the run."""
    if as_json:
        print(results.model_dump_json(indent=2, ensure_ascii=True))
    else:
        _show_tables(results, rounds, marks)
    if results.truncated:
        say(
            f"{results.truncated} turns had part of their prompt cut, "
            "to fit the model's window or the protocol's caps.",
            "yellow",
        )
    if results.cut_short:
        say(f"{results.cut_short} replies ran into the token limit.", "dim")
    if results.unanswered:
        lost = f"{results.unanswered} turns got no reply"
        if results.user:
            lost = f"{results.incomplete_dialogues} dialogues are incomplete, and {lost}"
        say(f"{lost}. The first: {failure}" if failure else f"{lost}.", "yellow")
    for name, usage in results.usage.items():
        say_usage(name, usage, (reused or {}).get(name))
    for note in results.interval_notes:
        say(note, "dim")
    for old in results.replaced:
        say(
            f"An earlier result of {old.metric} is kept under `replaced` in results.json: "
            f"{old.signature}",
            "dim",
        )
    say(f"Saved in {place}", "dim")
    if not results.complete:
        thin = [name for name, found in results.metrics.items() if found.coverage < MIN_COVERAGE]
        raise RunError(
            f"The run is incomplete: {', '.join(thin)} scored under {MIN_COVERAGE:.0%} of turns."
            + (hint if results.usage or results.unanswered else "")  # a local scorer would repeat
        )


def report_comparison(found: Comparison, a: Path, b: Path, as_json: bool) -> None:
    if as_json:
        print(found.model_dump_json(indent=2, ensure_ascii=True))
    else:
        show(f"A: {found.models[0]} ({a})\nB: {found.models[1]} ({b})", "bold")
        show(f"{found.task}: {found.dialogues:,} dialogues, {found.turns:,} turns")
        for note in found.notes:
            show(note, "yellow")
        _show_differences(found)
        _show_changed_turns(found)
        if found.pairwise:
            show_preferences(found.pairwise)
    if found.pairwise and found.pairwise.usage:
        say_usage("judge", found.pairwise.usage)
    if found.pairwise and not found.pairwise.complete:
        hint = " The same command asks again." if found.pairwise.usage else ""
        raise RunError(
            f"The comparison is incomplete: the judge settled under {MIN_COVERAGE:.0%} of the "
            f"dialogues.{hint}"
        )


def show_preferences(found: Preferences) -> None:
    table = preference_table(found)
    show(f"\n{table.title}", "bold")
    _show(table)
    show(table.note, "dim")


def _show_tables(results: Results, turns: Mapping[int, int], marks: Sequence[Violation]) -> None:
    table = metric_table(results)
    show(table.title, "bold")
    show(f"{table.note}\n")
    _show(table)
    if strangers := sorted(results.metrics.keys() - installed(results).keys()):
        say(f"Not installed here, so shown only by --json: {', '.join(strangers)}.", "yellow")
    if curves := round_table(results, turns):
        show("")
        _show(curves, labels=0)
    if marks:
        table = mark_table(marks, results.dialogues)
        show(f"\n{table.title}", "bold")
        _show(table, labels=2)
        for mark in (rule.marks[0] for rule in broken_rules(marks)):
            show(f"Suspected in {quoted(mark)}" if mark.suspected else quoted(mark))
    _show_notes(metric_notes(results))


def _show_differences(found: Comparison) -> None:
    show("")
    _show(difference_table(found))
    _show_notes(difference_notes(found))
    table = round_differences(found)
    show(f"\n{table.title}", "bold")
    _show(table, labels=0)
    show("--by picks another metric, and --json has every round of each.", "dim")


def _show(table: Table, labels: int = 1) -> None:
    show_table(table.columns, table.rows, numbers=len(table.columns) - labels)


def _show_notes(notes: Iterable[str]) -> None:
    if text := "\n".join(notes):
        show(f"\n{text}", "dim")


def _show_changed_turns(found: Comparison) -> None:
    source = Quantity.named(found.by).source
    if found.changed:
        show(f"\nThe turns whose {source.name} changed most", "bold")
    for turn in found.changed:
        before, after = (format_value(value, source.metric) for value in turn.values)
        show(f"\nDialogue {one_line(turn.dialogue_id)}, round {turn.round}: {before} to {after}")
        texts = (turn.user, turn.reference, *turn.responses)
        for who, text in zip(("User", "Reference", "A", "B"), texts, strict=True):
            if text is not None:
                line = f"  {who:<10} {clip(one_line(text), _CHARACTERS_SHOWN)}"
                show(line, None if who in ("A", "B") else "dim")
