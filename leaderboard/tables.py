"""Builds the ranked table of a group of comparable runs."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from harness.comparison.series import leading_first
from harness.metric import Metric
from harness.plugins import registry
from harness.stats.estimate import Estimate
from harness.stats.formatting import MISSING, decimals, format_drift, format_interval, format_value
from harness.store.results import MIN_COVERAGE, MetricResult
from harness.task import ORIGINS

from . import provenance
from .entries import Entry
from .model import Cell, Column, Figure, Ranking, Row
from .panels import gains, pairwise_results, panels
from .privacy import redacted
from .ranking import PairedTests, rank
from .titles import title

MAX_ROUNDS = 40
"""The last round that curves and transcripts show."""

_ABOUT_SCORER = ("estimator", "judge", "nli")


def make_table(entries: Sequence[Entry], others: Sequence[Entry]) -> Ranking:
    """Rank `entries`. `others` are the board's runs outside this table."""
    names = leading_first({name: found for e in entries for name, found in e.results.items()})
    notes = [
        *_simulation_notes(entries),
        *_judge_notes(entries),
        *_exclusion_notes(entries, others),
    ]
    ranks = {name: _rank(name, entries, notes) for name in names}
    notes += dict.fromkeys(note for entry in entries for note in entry.run.results.interval_notes)
    ranked_by = max(names, key=lambda name: len(ranks[name]))
    sign = -1 if registry.METRICS.get(ranked_by).higher_is_better else 1

    def standing(row: Row) -> tuple[float, float]:
        cell = row.cells.get(ranked_by)
        if cell is None or cell.value is None:
            return math.inf, math.inf
        return cell.rank or math.inf, sign * cell.value

    rows = sorted((_row(entry, ranks) for entry in entries), key=standing)
    columns = [_column(name, entries) for name in names]
    results, found = entries[0].run.results, gains(entries, columns)
    return Ranking(
        task=results.task,
        title=f"{title(results.task)}, simulated" if results.user else title(results.task),
        origin=results.origin,
        data=_data(entries[0]),
        user=redacted(results.user),
        dialogues=results.dialogues,
        turns=results.turns,
        ranked_by=ranked_by,
        notes=notes,
        columns=columns,
        rows=rows,
        gains=found,
        panels=panels(columns, rows, found),
        contests=list(pairwise_results(entries, others)),
    )


def _data(entry: Entry) -> str:
    data = entry.run.manifest.data
    if len(data.dialogues) == data.available:
        return ORIGINS[data.origin]
    return f"the first {len(data.dialogues):,} of {data.available:,}; {ORIGINS[data.origin]}"


def _simulation_notes(entries: Sequence[Entry]) -> Iterator[str]:
    if key := entries[0].run.manifest.run.simulator:
        yield f"Each model talked with {redacted(key.user)} as the user, for {key.rounds} rounds."
        for entry in entries:
            if count := entry.run.results.incomplete_dialogues:
                yield f"{count:,} of the dialogues of {entry.name} are incomplete."


def _judge_notes(entries: Sequence[Entry]) -> Iterator[str]:
    for metric in dict.fromkeys(metric for entry in entries for metric in entry.scorings):
        scorings = [entry.scorings[metric] for entry in entries if metric in entry.scorings]
        signatures = {scoring.signature for scoring in scorings}
        names = signatures if len(signatures) > 1 else {n for s in scorings for n in s.served}
        if len(names) > 1:
            yield f"The model behind {title(metric)} varies: {', '.join(redacted(sorted(names)))}."


def _exclusion_notes(entries: Sequence[Entry], others: Sequence[Entry]) -> Iterator[str]:
    reasons = Counter(
        " and ".join(sorted({reason for entry in entries for reason in entry.differences(other)}))
        for other in others
        if other.run.results.task == entries[0].run.results.task
    )
    for reason, count in reasons.items():
        runs = "1 run of this task is" if count == 1 else f"{count} runs of this task are"
        yield f"{runs} listed apart, for a difference in {reason}."


def _rank(name: str, entries: Sequence[Entry], notes: list[str]) -> dict[str, int]:
    """Rank the runs by one metric, and add to `notes` why any of them has no rank."""
    entries = [entry for entry in entries if name in entry.results]
    thin = [entry.name for entry in entries if entry.results[name].coverage < MIN_COVERAGE]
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
    if registry.METRICS.get(name).needs == "likelihood" and not all(
        tests.difference(ranked[0].name, entry.name) for entry in ranked[1:]
    ):
        notes.append(f"{title(name)} is not ranked, because the models' tokenizers differ.")
        return {}
    ranks, inflated = rank(tests)
    if inflated:
        notes.append(
            f"{title(name)} is not ranked for {', '.join(inflated)}, whose place would rest on "
            "turns without a score. Repeat the run's command to retry them."
        )
    return ranks


def _column(name: str, entries: Sequence[Entry]) -> Column:
    metric = registry.METRICS.get(name)
    fullest = max((e.results[name] for e in entries if name in e.results), key=lambda r: r.turns)
    references = fullest.parts.get("references")
    return Column(
        name=name,
        title=title(name, metric),
        summary=metric.summary,
        signature=redacted(fullest.signature),
        higher_is_better=metric.higher_is_better,
        percent=metric.percent,
        decimals=decimals(metric),
        log=metric.scale == "log",
        ceiling=references.by_round[:MAX_ROUNDS] if references else [],
        scorer={
            key: redacted(fullest.details[key]) for key in _ABOUT_SCORER if key in fullest.details
        },
    )


def _row(entry: Entry, ranks: dict[str, dict[str, int]]) -> Row:
    return Row(
        name=entry.name,
        references=entry.references,
        decoding="the reference replies" if entry.references else provenance.decoding(entry.run),
        cells={
            name: _cell(result, registry.METRICS.get(name), ranks[name].get(entry.name))
            for name, result in entry.results.items()
        },
        provenance=provenance.facts(entry.run, setup=not entry.submitted),
        command=entry.submitted or provenance.command(entry.run),
    )


def _cell(result: MetricResult, metric: Metric, place: int | None) -> Cell:
    slope = result.drift
    span = format_interval(slope, metric, change=True) if slope else MISSING
    return Cell(
        **vars(_figure(result, metric)),
        rank=place,
        coverage=result.coverage,
        drift=slope and Figure(**vars(slope), text=format_drift(slope, metric), interval=span),
        by_round=result.by_round[:MAX_ROUNDS],
        parts={n: _figure(part, metric.part(n)) for n, part in result.parts.items()},
    )


def _figure(found: Estimate, metric: Metric) -> Figure:
    text, interval = format_value(found.value, metric), format_interval(found, metric)
    return Figure(value=found.value, low=found.low, high=found.high, text=text, interval=interval)
