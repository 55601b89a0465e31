"""Prints a finished run, a comparison of two, or an estimate of what a run would use."""

from collections.abc import Mapping
from pathlib import Path

from harness.cli.console import counted, say, show, show_table
from harness.cli.usage import say_usage
from harness.comparison.compare import Comparison
from harness.comparison.pairwise.preferences import Preferences
from harness.comparison.series import Quantity
from harness.errors import RunError
from harness.metric import Metric
from harness.plugins import registry
from harness.provider import Usage
from harness.report.check import difference_cells
from harness.report.preferences import preference_table
from harness.stats.estimate import Summary
from harness.stats.formatting import format_drift, format_interval, format_p, format_value, label
from harness.stats.paired import Difference
from harness.store.reader import Run, turns_and_failure
from harness.store.results import MIN_COVERAGE, Results
from harness.task import ORIGINS
from harness.util.text import clip, one_line

_DIFFERENCE = ("A", "B", "B - A", "95% interval", "p", "Dialogues")
_ROUNDS_SHOWN = 10
_CHARACTERS_SHOWN = 300


def report(run: Run, as_json: bool) -> None:
    hint = f" To try those turns again, repeat the command that scored them with --out {run.path}"
    report_results(run.results, as_json, *turns_and_failure(run), run.path, hint, run.reused)


def report_results(
    results: Results,
    as_json: bool,
    rounds: Mapping[int, int],
    failure: str | None,
    place: object,
    hint: str = "",
    reused: Mapping[str, Usage] | None = None,
) -> None:
    """Print the results of a local or a served run. `hint` says how to complete the run."""
    if as_json:
        print(results.model_dump_json(indent=2, ensure_ascii=True))
    else:
        _show_tables(results, rounds)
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
    show_table(table.columns, table.rows, numbers=len(table.columns) - 1)
    show(table.note, "dim")


def _show_tables(results: Results, turns: Mapping[int, int]) -> None:
    known = registry.METRICS.all()  # an earlier command or a service may have had more plugins
    metrics = {name: known[name] for name in results.metrics if name in known}
    partner = f", with {results.user} as the user" if results.user else ""
    show(f"{results.model} on {results.task}{partner}", "bold")
    size = f"{counted(results.dialogues, 'dialogue')}, {counted(results.turns, 'turn')}"
    show(f"{size}: {ORIGINS[results.origin]}\n")
    rows = []
    for name, metric in metrics.items():
        found = results.metrics[name]
        rows.append(_row(label(name, metric), found, metric))
        if found.unscored or metric.option:
            rows[-1][-1] += f" ({found.coverage:.1%} scored)"
        for part, summary in found.parts.items():
            own = metric.part(part)
            rows.append(_row(f"  {part if own is metric else label(part, own)}", summary, own))
    show_table(["Metric", "Value", "95% interval", "Drift a round", "Turns"], rows, numbers=4)
    if strangers := [name for name in results.metrics if name not in known]:
        say(f"Not installed here, so shown only by --json: {', '.join(strangers)}.", "yellow")

    curves = {name: {p.round: p.value for p in results.metrics[name].by_round} for name in metrics}
    rounds = sorted({number for curve in curves.values() for number in curve})
    if not rounds:
        return
    rows = []
    for number in rounds[:_ROUNDS_SHOWN]:
        values = [format_value(curves[name].get(number), metrics[name]) for name in metrics]
        rows.append([str(number), f"{turns[number]:,}", *values])
    show("")
    show_table(["Round", "Turns", *metrics], rows, numbers=len(metrics) + 2)
    if len(rounds) > _ROUNDS_SHOWN:
        show(f"Rounds up to {rounds[-1]} are in results.json.", "dim")


def _row(name: str, summary: Summary, metric: Metric) -> list[str]:
    return [
        name,
        format_value(summary.value, metric),
        format_interval(summary, metric),
        format_drift(summary.drift, metric),
        f"{summary.turns:,}",
    ]


def _show_differences(found: Comparison) -> None:
    def row(name: str, quantity: Quantity, change: Difference) -> list[str]:
        figures = difference_cells(quantity, change)
        return [name, *figures, format_p(change.p), f"{change.dialogues:,}"]

    rows = []
    for name, change in found.metrics.items():
        quantity = Quantity.named(name)
        rows.append(row(label(name, quantity.metric), quantity, change))
        if change.drift:
            rows.append(row("  drift a round", quantity._replace(drift=True), change.drift))
    show("")
    show_table(["Metric", *_DIFFERENCE], rows, numbers=len(_DIFFERENCE))

    quantity, curve = Quantity.named(found.by), found.metrics[found.by].by_round
    show(f"\n{label(found.by, quantity.metric)} by round", "bold")
    rows = [row(str(point.round), quantity, point) for point in curve[:_ROUNDS_SHOWN]]
    show_table(["Round", *_DIFFERENCE], rows, numbers=len(_DIFFERENCE) + 1)
    show("--by picks another metric, and --json has every round of each.", "dim")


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
