"""Builds the ranked table of a league of comparable runs."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.comparison.series import leading_first
from harness.plugins import registry
from harness.report.results import caveats, skipped_notes
from harness.stats.formatting import decimals
from harness.store.results import MIN_COVERAGE, MetricResult
from harness.task import ORIGINS

from . import provenance
from .cells import make_cell, make_curve, make_gap
from .entries import Entry
from .grouping import League, differences
from .model import Column, Gap, Ranking, Row
from .options import BoardOptions
from .panels import breaks, gains, pairwise_results, panels
from .privacy import redacted
from .ranking import PairedTests, rank
from .titles import ORIGIN_LABELS, title

_ABOUT_SCORER = ("estimator", "judge", "nli")
_HIDDEN = "a hidden test, with one round of each dialogue"
_SEEDS = (
    "Runs that differ only in the seed are one row: their mean ± their standard deviation, with an "
    "interval that covers both dialogues and seeds."
)


class _Standings(NamedTuple):
    """One metric's ranks, and the differences from its leader, by the entries' names."""

    ranks: dict[str, int]
    gaps: dict[str, Gap]


def make_table(league: League, others: Sequence[Entry], options: BoardOptions) -> Ranking:
    """Rank a league. `others` are the board's entries outside it."""
    entries, results = league.entries, league.entries[0].run.results
    leading = leading_first({n: found[0] for e in entries for n, found in e.results.items()})
    leading = [name for name in dict.fromkeys([*league.preferred, *leading]) if name in leading]
    names = [name for name in dict.fromkeys(options.columns or leading) if name in leading]
    notes = [
        *_simulation_notes(entries),
        *_judge_notes(entries),
        *_exclusion_notes(entries, others, options),
    ]
    standings = {name: _rank(name, entries, notes) for name in names}
    notes += _data_notes(entries)
    ranked_by = next((name for name in leading if standings[name].ranks), leading[0])
    rows = [_row(entry, standings) for entry in entries]
    rows = [rows[index] for index in _order(rows, ranked_by)]
    named = {entry.name: entry for entry in entries}
    columns = [_column(name, entries, rows) for name in names]
    found, broken = gains(entries, columns), list(breaks([named[row.name] for row in rows]))
    return Ranking(
        key=league.key,
        task=results.task,
        title=league.title,
        origin=results.origin,
        origin_label="Hidden test" if league.hidden else ORIGIN_LABELS[results.origin],
        data=_HIDDEN if league.hidden else _data(entries[0]),
        user=redacted(results.user),
        dialogues=results.dialogues,
        turns=results.turns,
        ranked_by=ranked_by,
        notes=notes,
        columns=columns,
        rows=rows,
        gains=found,
        panels=[*broken, *panels(columns, rows, found)],
        leading_panels=len(broken),
        contests=list(pairwise_results(entries, others)),
    )


def _order(rows: Sequence[Row], name: str) -> list[int]:
    """The rows' positions from best to worst, then the unranked, then those without a value."""
    sign = -1 if registry.METRICS.get(name).higher_is_better else 1

    def standing(index: int) -> tuple[float, float]:
        cell = rows[index].cells.get(name)
        if cell is None or cell.value is None:
            return math.inf, math.inf
        return cell.rank or math.inf, sign * cell.value

    return sorted(range(len(rows)), key=standing)


def _data(entry: Entry) -> str:
    data = entry.run.manifest.data
    if len(data.dialogues) == data.available:
        return ORIGINS[data.origin]
    return f"the first {len(data.dialogues):,} of {data.available:,}; {ORIGINS[data.origin]}"


def _data_notes(entries: Sequence[Entry]) -> list[str]:
    every = [member.run.results for entry in entries for member in entry.members]
    notes = [note for found in every for note in (*skipped_notes(found), *found.interval_notes)]
    return list(dict.fromkeys([_SEEDS, *notes] if len(every) > len(entries) else notes))


def _simulation_notes(entries: Sequence[Entry]) -> Iterator[str]:
    if key := entries[0].run.manifest.run.simulator:
        yield f"Each model talked with {redacted(key.user)} as the user, for {key.rounds} rounds."
        for entry in entries:
            if count := sum(member.run.results.incomplete_dialogues for member in entry.members):
                yield f"{count:,} of the dialogues of {entry.name} are incomplete."


def _judge_notes(entries: Sequence[Entry]) -> Iterator[str]:
    for metric in dict.fromkeys(metric for entry in entries for metric in entry.scorings):
        scorings = [entry.scorings[metric] for entry in entries if metric in entry.scorings]
        signatures = {scoring.signature for scoring in scorings}
        names = signatures if len(signatures) > 1 else {n for s in scorings for n in s.served}
        if len(names) > 1:
            yield f"The model behind {title(metric)} varies: {', '.join(redacted(sorted(names)))}."


def _exclusion_notes(
    entries: Sequence[Entry], others: Sequence[Entry], options: BoardOptions
) -> Iterator[str]:
    reasons: Counter[str] = Counter()
    for other in others:
        if other.run.results.task == entries[0].run.results.task:
            found = {why for entry in entries for why in differences(entry, other, options.varied)}
            reasons[" and ".join(sorted(found))] += len(other.members)
    for reason, count in reasons.items():
        runs = "1 run of this task is" if count == 1 else f"{count} runs of this task are"
        advice = " --vary instructions ranks them together." if reason == "instructions" else ""
        yield f"{runs} listed apart, for a difference in {reason}.{advice}"


def _rank(name: str, entries: Sequence[Entry], notes: list[str]) -> _Standings:
    """Rank the entries by one metric, and add to `notes` why any of them has no rank."""
    metric, entries = registry.METRICS.get(name), [e for e in entries if name in e.metrics]
    thin = [entry.name for entry in entries if entry.coverage(name) < MIN_COVERAGE]
    if thin:
        notes.append(
            f"{title(name)} scored under {MIN_COVERAGE:.0%} of the turns of {', '.join(thin)}, "
            "and is not ranked there."
        )
    ranked = [e for e in entries if name in e.shares and not e.references and e.name not in thin]
    # One dialogue allows no test. Nor does DIST-2 of one-word replies, which is 0 of 0.
    untestable = [e.name for e in ranked if e.jackknives[name].counted.sum() < 2]
    if untestable:
        notes.append(
            f"{title(name)} rests on fewer than two independent dialogues of "
            f"{', '.join(untestable)}, and is not ranked there."
        )
    ranked = [entry for entry in ranked if entry.name not in untestable]
    tests = PairedTests(name, ranked)
    if metric.needs == "likelihood" and not all(
        tests.difference(ranked[0].name, entry.name) for entry in ranked[1:]
    ):
        notes.append(f"{title(name)} is not ranked, because the models' tokenizers differ.")
        return _Standings({}, {})
    ranks, inflated = rank(tests)
    if inflated:
        notes.append(
            f"{title(name)} is not ranked for {', '.join(inflated)}, whose place would rest on "
            "turns without a score. Repeat the run's command to retry them."
        )
    leader, *followers = ranks or [""]
    gaps = {
        other: make_gap(leader, found, tests.corrected(leader, other), metric)
        for other in followers
        if (found := tests.difference(other, leader))
    }
    return _Standings(ranks, gaps)


def _column(name: str, entries: Sequence[Entry], rows: Sequence[Row]) -> Column:
    metric, having = registry.METRICS.get(name), [e for e in entries if name in e.metrics]
    fullest = max(having, key=lambda entry: entry.results[name][0].turns)
    result = fullest.results[name][0]
    references = result.parts.get("references")
    said = {e.name: [n for r in e.results[name] for n in caveats(metric, r)] for e in having}
    shared = [note for note in caveats(metric, result) if all(note in n for n in said.values())]
    own = [f"{who}: {note}" for who, notes in said.items() for note in notes if note not in shared]
    return Column(
        name=name,
        title=title(name, metric),
        qualifier=result.qualifier,
        summary=metric.summary,
        notes=[*shared, *_estimator_notes(result)],
        notes_on_rows=list(dict.fromkeys(own)),
        signature=redacted(result.signature),
        higher_is_better=metric.higher_is_better,
        percent=metric.percent,
        decimals=decimals(metric),
        log=metric.scale == "log",
        order=_order(rows, name),
        ceiling=make_curve(fullest, f"{name}.references", references) if references else [],
        scorer={
            key: redacted(result.details[key]) for key in _ABOUT_SCORER if key in result.details
        },
    )


def _estimator_notes(result: MetricResult) -> Iterator[str]:
    match result.details.get("estimator"):
        case {"auc": float(auc)}:
            yield f"On held-out replies this estimator's AUC is {auc:.3f}, where 0.5 is chance."


def _row(entry: Entry, standings: dict[str, _Standings]) -> Row:
    return Row(
        name=entry.name,
        team=entry.team,
        references=entry.references,
        seeds=len(entry.members),
        decoding=provenance.describe(entry),
        cells={
            name: make_cell(entry, name, ranks, gaps.get(entry.name))
            for name, (ranks, gaps) in standings.items()
            if name in entry.metrics
        },
        provenance=provenance.facts(entry),
        command=provenance.commands(entry),
    )
