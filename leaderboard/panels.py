"""The tables under a ranking: breaks, gains, parts, scorer quality and votes."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, product
from statistics import median_low

from harness.comparison.pairwise.pair import digest
from harness.comparison.pairwise.preferences import summarise
from harness.comparison.pairwise.votes import Votes, vote_files
from harness.comparison.seeds import Training
from harness.comparison.series import Quantity
from harness.errors import InputError
from harness.plugins import registry
from harness.report.check import difference_cells
from harness.report.marks import BREAKS, broken_rules
from harness.report.preferences import preference_table
from harness.report.results import caveats
from harness.report.table import Table
from harness.stats.formatting import MISSING, format_p, label, qualified
from harness.stats.paired import Difference

from .entries import Entry
from .model import Column, Gain, PairwiseResult, Row, figure_text
from .privacy import redacted
from .ranking import paired
from .titles import title

_QUALITY = {"auc": "AUC", "brier": "Brier score", "calibration_error": "Calibration error"}
_OWN_RULES = "the character's own rules"

log = logging.getLogger(__name__)


def breaks(entries: Sequence[Entry]) -> Iterator[Table]:
    """Tabulate in how many dialogues each model broke each rule, and from which round."""
    found = {entry.name: _first_breaks(entry) for entry in entries}
    if not (rules := {rule: metric for own in found.values() for metric, rule in own}):
        return

    def cell(entry: Entry, rule: str) -> str:
        if rules[rule] not in entry.shares:
            return MISSING
        total = entry.run.results.dialogues * len(entry.results[rules[rule]])
        rounds = [n for (_, name), own in found[entry.name].items() if name == rule for n in own]
        return f"{len(rounds):,} of {total:,}" + (f", round {median_low(rounds)}" if rounds else "")

    note = "The dialogues with a break of each rule, and the median round of the first."
    if any(len(entry.members) > 1 for entry in entries):
        note += " A dialogue counts once for each seed."
    local = (
        caveats(registry.METRICS.get(mark.metric), entry.result(member, mark.metric))
        for entry in entries
        for member in entry.members
        for mark in {m.metric: m for m in entry.marks(member) if m.found_by == "nli"}.values()
    )
    yield Table(
        title=BREAKS,
        note=" ".join([note, *dict.fromkeys(chain.from_iterable(local))]),
        columns=["Model", *rules],
        rows=[[entry.name, *(cell(entry, rule) for rule in rules)] for entry in entries],
    )


def _first_breaks(entry: Entry) -> dict[tuple[str, str], list[int]]:
    """The rounds of the first breaks in all seeds, by the metric that found them and the rule."""
    found: dict[tuple[str, str], list[int]] = defaultdict(list)
    for member in entry.members:
        marks = entry.marks(member)
        if marks and not entry.quoted:
            own = member.private.rules
            marks = [
                m.model_copy(update={"rule": _OWN_RULES}) if m.rule in own else m for m in marks
            ]
        for rule in broken_rules(marks):
            found[rule.marks[0].metric, rule.name] += rule.first_rounds
    return found


def gains(entries: Sequence[Entry], columns: Sequence[Column]) -> list[Gain]:
    """Pair each MIDI-tuned model with each fine-tuned one that has the same base and prompt."""
    found = []
    for (ft, base, ours), (midi, _, theirs) in product(
        _tuned(entries, "ft"), _tuned(entries, "midi")
    ):
        prompts = {entry.run.manifest.run.instructions for entry in (ft, midi)}
        metrics = {
            name: change
            for name in (column.name for column in columns)
            if ours == theirs and len(prompts) == 1 and name in ft.shares and name in midi.shares
            if (change := paired(name, ft, midi))
        }
        if metrics:
            found.append(Gain(base=redacted(base), ft=ft.name, midi=midi.name, metrics=metrics))
    return found


def _tuned(entries: Sequence[Entry], method: str) -> Iterator[tuple[Entry, str, str]]:
    """Yield each entry that was tuned by this method, with its base's name and hash."""
    for entry in entries:
        if training := Training.of(entry.run):
            if training.method == method:
                yield entry, training.base, training.weights
        elif entry.run.results.model.startswith(f"{method}-"):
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
    # A part that is named after the data, or after a rule, keeps that name.
    headings = [(label if metric.part(p) is metric else title)(p, metric.part(p)) for p in parts]
    how = "by domain" if column.name.startswith("succ") else "in detail"
    return Table(
        title=qualified(f"{title(column.name)} {how}", column.qualifier),
        note="With 95% intervals.",
        columns=["Model", *headings],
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
    for path in (path for e in entries for member in e.members for path in vote_files(member.run)):
        try:
            votes = Votes.read(path)
        except InputError as error:
            log.warning("Skipping some votes: %s", error)
        else:
            pairs.setdefault(frozenset(votes.runs), []).append(votes)
    if not pairs:
        return
    names = {
        digest(member.run): f"{entry.name}, {member.seed}" if entry.members[1:] else entry.name
        for entry in [*others, *entries]
        for member in entry.members
    }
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
