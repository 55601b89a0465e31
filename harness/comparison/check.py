"""The regression check: a run against a baseline, and against floors and ceilings."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from harness.comparison.baseline import Baseline
from harness.comparison.limits import against_limits, retry_advice, thin_coverage
from harness.comparison.options import EVERY, CheckOptions
from harness.comparison.scope import Scope, Scoring, overlap, require_same_scoring
from harness.comparison.series import (
    Incomparable,
    Quantity,
    RunLike,
    Series,
    Side,
    open_verified,
    pair,
    shared_layout,
)
from harness.comparison.sums import REWRITE, Sums
from harness.comparison.unscored import excess_at_worst
from harness.comparison.verdict import (
    CheckVerdict,
    Decision,
    Finding,
    Gate,
    decide,
    passes,
    tolerance_for,
    worst_of,
)
from harness.errors import InputError, RunError
from harness.stats.layout import Layout
from harness.stats.paired import missable_share
from harness.store.reader import Run
from harness.util.record import Record

__all__ = ["Finding", "Report", "check", "open_finished", "settle", "try_gate"]


class Report(Record):
    task: str
    model: str
    baseline: str
    dialogues: int
    verdict: CheckVerdict
    notes: list[str]
    findings: list[Finding]


class Reference(NamedTuple):
    """What a run is held against, whether that is a run folder or a baseline file."""

    model: str
    scope: Scope
    metrics: list[str]
    scoring: Callable[[str], Scoring | None]
    layout: Callable[[Run, int], Layout]
    """Of so many of a run's dialogues."""
    side: Callable[[Quantity, Series], Side]

    @classmethod
    def open(cls, source: RunLike) -> Self:
        if not isinstance(source, Run) and not (path := Path(source).expanduser()).is_dir():
            file = Baseline.read(path)
            return cls(file.model, file.scope, file.metrics, file.scoring, file.layout, file.side)
        folder = open_verified(source)
        if not folder.results.complete:
            raise InputError(f"The run in {folder.path} is incomplete, so it cannot be a baseline.")

        def side(quantity: Quantity, run: Series) -> Side:
            if why := quantity.missing_from(folder):
                raise Incomparable(f"the baseline {why}")
            return Series.of(folder, quantity, run.layout)

        return cls(
            folder.results.model,
            Scope.of(folder.manifest),
            list(folder.results.metrics),
            lambda name: Scoring.of(folder, name) if name in folder.results.metrics else None,
            lambda run, dialogues: shared_layout([folder, run], dialogues),
            side,
        )


class Trial(NamedTuple):
    """One quantity's gate, before its p-value is corrected for the others."""

    gate: Gate
    hidden: int = 0
    """The run's excess of unscored turns, if it would not pass with them at their worst."""
    estimated: bool = False
    """Whether the baseline's value is only the best that its file allows."""


def check(run: RunLike, baseline: RunLike, **keywords: object) -> Report:
    """`baseline` is a run or a baseline file. Keywords are the command line's options."""
    ours = open_finished(run)
    options = CheckOptions.parse(keywords).over_config(ours.results.task)
    theirs = Reference.open(baseline)
    count, notes = overlap(theirs.scope, Scope.of(ours.manifest), "instructions" in options.varied)
    quantities = _gated(theirs.metrics, options)
    for name in dict.fromkeys(quantity.base for quantity in quantities):
        if name in ours.results.metrics and (stored := theirs.scoring(name)):
            notes += require_same_scoring(name, stored, Scoring.of(ours, name), options.varied)
    layout = theirs.layout(ours, count)
    findings = [
        *_fewer_dialogues(count, len(theirs.scope.dialogues)),
        *_against_baseline(quantities, theirs, ours, layout, options),
        *against_limits(ours, options),
        *thin_coverage(ours),
    ]
    if not findings:
        raise InputError(
            f"The baseline has only {', '.join(theirs.metrics)}, which check does not gate by "
            "default. Name what to gate with --metrics."
        )
    verdict = worst_of(finding.verdict for finding in findings)
    notes += ours.results.interval_notes
    if not options.metrics:
        notes += _not_gated(list(ours.results.metrics), theirs.metrics, quantities)
    if verdict == "pass":
        clusters = int(layout.clusters.max()) + 1
        notes.append(
            f"A set of {clusters:,} independent dialogues can miss a fault that shows in up to "
            f"{missable_share(clusters):.1%} of dialogues."
        )
    return Report(
        task=ours.results.task,
        model=ours.results.model,
        baseline=theirs.model,
        dialogues=count,
        verdict=verdict,
        notes=notes,
        findings=findings,
    )


def open_finished(run: RunLike) -> Run:
    """A verified run. An unfinished one is work that did not end, and not bad input."""
    run = run if isinstance(run, Run) else Run(Path(run).expanduser())
    if run.manifest and not run.finished:
        raise RunError(f"The run in {run.path} is unfinished. Repeat its command to resume.")
    return open_verified(run)


def _gated(stored: Sequence[str], options: CheckOptions) -> list[Quantity]:
    """What --metrics names, or else the baseline's gated metrics and whatever has a tolerance."""
    named = [Quantity.named(name) for name in options.tolerance or () if name != EVERY]
    if options.metrics:
        chosen = [Quantity.named(name) for name in options.metrics]
    else:
        chosen = [quantity for quantity in map(Quantity.named, stored) if quantity.metric.gated]
        chosen += [quantity for quantity in named if quantity.base in stored]
    return list({q.name: q for quantity in chosen for q in quantity.with_broken()}.values())


def _not_gated(
    measured: Sequence[str], stored: Sequence[str], gated: Sequence[Quantity]
) -> Iterator[str]:
    if new := [name for name in measured if name not in stored]:
        yield f"Not in the baseline, and so not gated: {', '.join(new)}."
    if idle := [name for name in stored if all(name != quantity.name for quantity in gated)]:
        yield f"Gated only when named in --metrics or --tolerance: {', '.join(idle)}."


def _fewer_dialogues(count: int, stored: int) -> Iterator[Finding]:
    if count < stored:
        reason = (
            f"the run has only {count:,} of the baseline's {stored:,}. Run them all, or write a "
            "baseline with the same --limit"
        )
        yield Finding(name="dialogues", verdict="inconclusive", reason=reason)


def _against_baseline(
    quantities: Sequence[Quantity],
    theirs: Reference,
    ours: Run,
    layout: Layout,
    options: CheckOptions,
) -> list[Finding]:
    trials, findings = {}, {}
    for quantity in quantities:
        name = quantity.name
        try:
            if why := quantity.missing_from(ours):
                raise Incomparable(f"the run {why}")
            if not theirs.scoring(quantity.base):
                raise Incomparable(f"the baseline did not measure {quantity.base}")
            after = Series.of(ours, quantity, layout)
            before = theirs.side(quantity, after)
            trials[name] = try_gate(quantity, before, after, options.tolerance or {})
        except Incomparable as reason:
            findings[name] = Finding(name=name, verdict="inconclusive", reason=str(reason))
    dialogues = int(layout.dialogues.max()) + 1
    for (name, trial), decision in zip(trials.items(), settle(list(trials.values())), strict=True):
        findings[name] = _finding(name, trial, decision, dialogues, ours)
    return [findings[quantity.name] for quantity in quantities]


def try_gate(
    quantity: Quantity, before: Side, after: Series, tolerances: Mapping[str, float]
) -> Trial:
    """Pairs the two sides, and tries the worst case of the run's excess of unscored turns."""
    found = pair(quantity, before, after)
    level = pair(quantity.level, before, after) if quantity.drift else found
    tolerance = tolerance_for(quantity, level.first, tolerances)
    gate = Gate(found, tolerance, quantity.metric.higher_is_better)
    excess, at_worst = excess_at_worst(quantity, before, after)
    if excess and passes(gate._replace(difference=pair(quantity, before, at_worst))):
        excess = 0
    return Trial(gate, excess, quantity.counts_broken and isinstance(before, Sums))


def settle(trials: Sequence[Trial]) -> list[Decision]:
    """Unscored turns can hide a drop but not feign one, and an estimated baseline the reverse."""
    decisions = decide([trial.gate for trial in trials])
    return [
        Decision("inconclusive", decision.p)
        if (trial.hidden and decision.verdict == "pass")
        or (trial.estimated and decision.verdict == "fail")
        else decision
        for trial, decision in zip(trials, decisions, strict=True)
    ]


def _finding(name: str, trial: Trial, decision: Decision, dialogues: int, run: Run) -> Finding:
    gate, needed = trial.gate, None
    if decision.verdict == "pass":
        reason = "a drop beyond the tolerance is ruled out"
        if gate.unharmed:
            reason = "no dialogue got worse"
        elif gate.difference.error == 0:
            reason = "every dialogue moved alike, and none beyond the tolerance"
    elif decision.verdict == "fail":
        reason = "significantly worse, and beyond the tolerance"
    elif trial.estimated and not passes(gate):
        reason = f"the baseline file has only each dialogue's sum, and not its turns: {REWRITE}"
    elif trial.hidden:
        reason = (
            f"the run left {trial.hidden:,} more turns unscored than the baseline, and does not "
            f"pass with those at their worst. {retry_advice(run, Quantity.named(name).base)}"
        )
    elif decision.needed:
        # Some metrics count in only a share of the dialogues, as Succ. does.
        needed = math.ceil(decision.needed * dialogues / gate.difference.dialogues)
        reason = f"about {needed:,} dialogues would decide"
    else:
        reason = "needs more dialogues that differ from each other"
    if trial.estimated:
        return Finding(name=name, verdict=decision.verdict, reason=reason)
    return Finding(
        name=name,
        verdict=decision.verdict,
        reason=reason,
        difference=gate.difference,
        tolerance=gate.tolerance,
        p=decision.p,
        dialogues_needed=needed,
    )
