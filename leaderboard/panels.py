"""The smaller tables under a ranking: MIDI's gain, metrics by part, and the scorers' quality."""

from collections.abc import Iterator, Sequence
from itertools import product

from harness.comparison.series import Quantity, paired
from harness.plugins import registry
from harness.report.check import cells
from harness.stats.formatting import MISSING, format_p
from harness.stats.paired import Difference

from .entries import Entry
from .model import Column, Figure, Gain, Panel, Row
from .privacy import redacted
from .titles import title

_QUALITY = {"auc": "AUC", "brier": "Brier score", "calibration_error": "Calibration error"}


def gains(entries: Sequence[Entry], columns: Sequence[Column]) -> list[Gain]:
    """For each MIDI-tuned run and each fine-tuned run on the same base weights."""
    found = []
    for (ft, base, weights), (midi, _, theirs) in product(
        _tuned(entries, "ft"), _tuned(entries, "midi")
    ):
        metrics = {
            name: change
            for name in (column.name for column in columns)
            if weights == theirs and name in ft.shares and name in midi.shares
            if (change := paired(Quantity.named(name), ft.run, midi.run, ft.run.results.dialogues))
        }
        if metrics:
            found.append(Gain(base=redacted(base), ft=ft.name, midi=midi.name, metrics=metrics))
    return found


def _tuned(entries: Sequence[Entry], method: str) -> Iterator[tuple[Entry, str, str]]:
    """Each run of this method, with its base's name and hash."""
    for entry in entries:
        match entry.run.manifest.provider.get("training"):
            case {"method": used, "base": {"model": str(base), "weights": str(weights)}}:
                if used == method:
                    yield entry, base, weights
            case _ if entry.run.results.model.startswith(f"{method}-"):
                # Replies that were made elsewhere have only their name to go by.
                base = entry.run.results.model.removeprefix(f"{method}-")
                yield entry, base, base


def panels(columns: Sequence[Column], rows: Sequence[Row], found: Sequence[Gain]) -> list[Panel]:
    made = [
        *map(_gain, found),
        *(_parts(column, rows) for column in columns),
        *map(_estimator, columns),
        *(_coverage(column, rows) for column in columns),
    ]
    return [panel for panel in made if panel]


def _gain(gain: Gain) -> Panel:
    def row(name: str, change: Difference) -> list[str]:
        quantity = Quantity.named(name)
        share = f"{change.second / change.first - 1:+z.1%}" if change.first > 0 else MISSING
        return [title(name, quantity.metric), *cells(quantity, change), format_p(change.p), share]

    return Panel(
        title=f"MIDI's gain over FT on {gain.base.rpartition('/')[2]}",
        note=f"Paired on the turns that both scored: {gain.midi} less {gain.ft}.",
        columns=["Metric", "FT", "MIDI", "Difference", "95% interval", "p", "Relative"],
        rows=[row(name, change) for name, change in gain.metrics.items()],
    )


def _parts(column: Column, rows: Sequence[Row]) -> Panel | None:
    def text(figure: Figure | None) -> str:
        if figure is None:
            return MISSING
        return figure.text if figure.low is None else f"{figure.text} ({figure.interval})"

    metric = registry.METRICS.get(column.name)
    measured = {row.name: row.cells[column.name] for row in rows if column.name in row.cells}
    parts = sorted({part for cell in measured.values() for part in cell.parts} - {"references"})
    if not parts:
        return None
    how = "by domain" if column.name.startswith("succ") else "in detail"
    return Panel(
        title=f"{title(column.name)} {how}",
        note="With 95% intervals.",
        columns=["Model", *(title(part, metric.part(part)) for part in parts)],
        rows=[[name, *(text(c.parts.get(part)) for part in parts)] for name, c in measured.items()],
    )


def _estimator(column: Column) -> Panel | None:
    about = column.scorer.get("estimator")
    if not isinstance(about, dict):
        return None
    values = [about.get(name) for name in _QUALITY]
    quality = [f"{value:.3f}" if isinstance(value, int | float) else MISSING for value in values]
    return Panel(
        title="Estimator quality",
        note=f"How well the model behind {title(column.name)} tells held-out replies from "
        "negatives. An AUC of 0.5 is chance; for the other two, lower is better.",
        columns=["Base", *_QUALITY.values()],
        rows=[[str(about.get("base", MISSING)), *quality]],
    )


def _coverage(column: Column, rows: Sequence[Row]) -> Panel | None:
    shares = {row.name: row.cells[column.name].coverage for row in rows if column.name in row.cells}
    judge = column.scorer.get("judge")
    if judge is None and min(shares.values()) == 1:
        return None
    return Panel(
        title=f"{title(column.name)} coverage",
        note=f"Rated by {judge}. " * bool(judge)
        + "A turn without a score is left out of the mean.",
        columns=["Model", "Turns scored"],
        rows=[[name, f"{share:.1%}"] for name, share in shares.items()],
    )
