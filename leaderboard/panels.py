"""The tables under a ranking: gains, parts, scorer quality, votes and the papers' figures."""

import logging
import tomllib
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from pathlib import Path

from harness.comparison.pairwise.pair import digest
from harness.comparison.pairwise.preferences import summarise
from harness.comparison.pairwise.votes import Votes, vote_files
from harness.comparison.series import Quantity, paired
from harness.data.files import read_text
from harness.errors import InputError
from harness.plugins import registry
from harness.report.check import difference_cells
from harness.report.preferences import preference_table
from harness.report.table import Table
from harness.stats.formatting import MISSING, format_p
from harness.stats.paired import Difference

from .entries import Entry
from .model import Column, Gain, PairwiseResult, Reported, Row, figure_text
from .privacy import redacted
from .titles import title

_QUALITY = {"auc": "AUC", "brier": "Brier score", "calibration_error": "Calibration error"}
_REPORTED = Path(__file__).parent / "assets" / "reported.toml"

log = logging.getLogger(__name__)


def gains(entries: Sequence[Entry], columns: Sequence[Column]) -> list[Gain]:
    """Pair each MIDI-tuned run with each fine-tuned run on the same base weights."""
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
    """Yield each run that was tuned by this method, with its base's name and hash."""
    for entry in entries:
        match entry.run.manifest.provider.get("training"):
            case {"method": used, "base": {"model": str(base), "weights": str(weights)}}:
                if used == method:
                    yield entry, base, weights
            case _ if entry.run.results.model.startswith(f"{method}-"):
                # Replies that were made elsewhere have only their name to go by.
                base = entry.run.results.model.removeprefix(f"{method}-")
                yield entry, base, base


def panels(columns: Sequence[Column], rows: Sequence[Row], found: Sequence[Gain]) -> list[Table]:
    made = [
        *map(_gain, found),
        *(_parts(column, rows) for column in columns),
        *map(_estimator, columns),
        *(_coverage(column, rows) for column in columns),
    ]
    return [panel for panel in made if panel]


def _gain(gain: Gain) -> Table:
    def row(name: str, change: Difference) -> list[str]:
        quantity = Quantity.named(name)
        share = f"{change.second / change.first - 1:+z.1%}" if change.first > 0 else MISSING
        figures = difference_cells(quantity, change)
        return [title(name, quantity.metric), *figures, format_p(change.p), share]

    return Table(
        title=f"MIDI's gain over FT on {gain.base.rpartition('/')[2]}",
        note=f"Paired on the turns that both scored: {gain.midi} less {gain.ft}.",
        columns=["Metric", "FT", "MIDI", "Difference", "95% interval", "p", "Relative"],
        rows=[row(name, change) for name, change in gain.metrics.items()],
    )


def _parts(column: Column, rows: Sequence[Row]) -> Table | None:
    metric = registry.METRICS.get(column.name)
    cells = {row.name: row.cells[column.name] for row in rows if column.name in row.cells}
    parts = sorted({part for cell in cells.values() for part in cell.parts} - {"references"})
    if not parts:
        return None
    how = "by domain" if column.name.startswith("succ") else "in detail"
    return Table(
        title=f"{title(column.name)} {how}",
        note="With 95% intervals.",
        columns=["Model", *(title(part, metric.part(part)) for part in parts)],
        rows=[[name, *(figure_text(c.parts.get(p)) for p in parts)] for name, c in cells.items()],
    )


def _estimator(column: Column) -> Table | None:
    about = column.scorer.get("estimator")
    if not isinstance(about, dict):
        return None
    values = [about.get(name) for name in _QUALITY]
    quality = [f"{value:.3f}" if isinstance(value, int | float) else MISSING for value in values]
    return Table(
        title="Estimator quality",
        note=f"How well the model behind {title(column.name)} tells held-out replies from "
        "negatives. An AUC of 0.5 is chance; for the other two, lower is better.",
        columns=["Base", *_QUALITY.values()],
        rows=[[str(about.get("base", MISSING)), *quality]],
    )


def _coverage(column: Column, rows: Sequence[Row]) -> Table | None:
    shares = {row.name: row.cells[column.name].coverage for row in rows if column.name in row.cells}
    judge = column.scorer.get("judge")
    if judge is None and min(shares.values()) == 1:
        return None
    note = "A turn without a score is left out of the mean."
    return Table(
        title=f"{title(column.name)} coverage",
        note=f"Rated by {judge}. {note}" if judge else note,
        columns=["Model", "Turns scored"],
        rows=[[name, f"{share:.1%}"] for name, share in shares.items()],
    )


def pairwise_results(entries: Sequence[Entry], others: Sequence[Entry]) -> Iterator[PairwiseResult]:
    """Summarise the votes stored with `entries`, if the other run is on the board as well."""
    pairs: dict[frozenset[str], list[Votes]] = {}
    for path in (path for entry in entries for path in vote_files(entry.run)):
        try:
            votes = Votes.read(path)
        except InputError as error:
            log.warning("Skipping some votes: %s", error)
        else:
            pairs.setdefault(frozenset(votes.runs), []).append(votes)
    if not pairs:
        return
    names = {digest(entry.run): entry.name for entry in [*others, *entries]}
    for runs, stored in pairs.items():
        if len(runs) == 2 and runs <= names.keys():
            stored.sort(key=lambda votes: (not votes.judge, votes.judge))
            first, second = stored[0].runs
            aligned = [votes.seen_from(first) for votes in stored]
            for votes in aligned:
                yield _pairwise(names[first], names[second], votes, aligned)


def _pairwise(first: str, second: str, votes: Votes, everyone: Sequence[Votes]) -> PairwiseResult:
    found = summarise(votes, everyone)
    # A board is made to be published, and raters have not agreed to that.
    found = found.model_copy(update={"raters": [f"#{n + 1}" for n in range(len(found.raters))]})
    found = found.model_validate(redacted(found.model_dump()))
    table = preference_table(found)
    heading = {"title": f"{first} (A) against {second} (B)", "note": f"{table.title}. {table.note}"}
    panel = table.model_copy(update=heading)
    return PairwiseResult(first=first, second=second, preferences=found, panel=panel)


def reported(tasks: Collection[str]) -> list[Reported]:
    """Read the papers' tables for these tasks, digit for digit."""
    found = []
    for table in tomllib.loads(read_text(_REPORTED))["table"]:
        rows = {model: figures.split() for model, figures in table["rows"].items()}
        headings = list(table["columns"].values())
        scales = [100 if heading.endswith("(%)") else 1 for heading in headings]
        values = {
            model: {
                metric: round(float(figure) / scale, 6)
                for metric, figure, scale in zip(table["columns"], figures, scales, strict=True)
            }
            for model, figures in rows.items()
        }
        panel = Table(
            title=f"Reported, not measured here: {title(table['tasks'][0])}",
            note=f"From {table['source']}. {table['note']}",
            columns=["Model", *headings],
            rows=[[model, *figures] for model, figures in rows.items()],
        )
        found += [
            Reported(task=task, source=table["source"], values=values, panel=panel)
            for task in table["tasks"]
            if task in tasks
        ]
    return found
