"""`harness compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.console import progress, show, show_table
from harness.cli.flags import JsonFlag
from harness.comparison.options import CompareOptions
from harness.errors import RunError

if TYPE_CHECKING:
    from harness.comparison.compare import Comparison

_COLUMNS = ("A", "B", "B - A", "95% interval", "p", "Dialogues")
_ROUNDS_SHOWN = 10
_CHARACTERS_SHOWN = 300


def compare(
    a: Annotated[Path, typer.Argument(help="A run folder.")],
    b: Annotated[Path, typer.Argument(help="Another, on the same dialogues.")],
    options: CompareOptions,
    as_json: JsonFlag = False,
) -> None:
    """Show what changed between two runs, with paired intervals and p-values."""
    from harness.cli.preferences import show_preferences
    from harness.cli.report import say_usage
    from harness.comparison.compare import compare as compare_runs
    from harness.store.results import MIN_COVERAGE

    found = compare_runs(a, b, progress=progress, **options.given())
    if as_json:
        print(found.model_dump_json(indent=2, ensure_ascii=True))
    else:
        show(f"A: {found.models[0]} ({a})\nB: {found.models[1]} ({b})", "bold")
        show(f"{found.task}: {found.dialogues:,} dialogues, {found.turns:,} turns")
        for note in found.notes:
            show(note, "yellow")
        _show_tables(found)
        _show_turns(found)
        if found.pairwise:
            show_preferences(found.pairwise)
    if found.pairwise and found.pairwise.usage:
        say_usage("judge", found.pairwise.usage)
    if found.pairwise and not found.pairwise.complete:
        raise RunError(
            f"The comparison is incomplete: the judge settled under {MIN_COVERAGE:.0%} of the "
            "dialogues." + " The same command asks again." * bool(found.pairwise.usage)
        )


def _show_tables(found: "Comparison") -> None:
    from harness.comparison.series import Quantity
    from harness.report.check import cells
    from harness.stats.formatting import format_p, label
    from harness.stats.paired import Difference

    def row(name: str, quantity: Quantity, change: Difference) -> list[str]:
        return [name, *cells(quantity, change), format_p(change.p), f"{change.dialogues:,}"]

    rows = []
    for name, change in found.metrics.items():
        quantity = Quantity.named(name)
        rows.append(row(label(name, quantity.metric), quantity, change))
        if change.drift:
            rows.append(row("  drift a round", quantity._replace(drift=True), change.drift))
    show("")
    show_table(["Metric", *_COLUMNS], rows, numbers=len(_COLUMNS))

    quantity, curve = Quantity.named(found.by), found.metrics[found.by].by_round
    show(f"\n{label(found.by, quantity.metric)} by round", "bold")
    rows = [row(str(point.round), quantity, point) for point in curve[:_ROUNDS_SHOWN]]
    show_table(["Round", *_COLUMNS], rows, numbers=len(_COLUMNS) + 1)
    show("--by picks another metric, and --json has every round of each.", "dim")


def _show_turns(found: "Comparison") -> None:
    from harness.comparison.series import Quantity
    from harness.stats.formatting import format_value
    from harness.util.text import clip, one_line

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
