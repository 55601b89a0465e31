"""The regression check against a baseline, rules, floors and ceilings, and its `--update`."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from harness.comparison.added import without_added
from harness.comparison.baseline import BASELINE, Baseline
from harness.comparison.limits import against_limits, retry_advice, thin_coverage
from harness.comparison.options import EVERY, CheckOptions
from harness.comparison.rules import against_rules, gained
from harness.comparison.scope import Scope, Scoring, overlap, require_same_scoring
from harness.comparison.series import (
    Incomparable,
    Quantity,
    RunLike,
    Series,
    open_verified,
    shared_layout,
)
from harness.comparison.sums import REWRITE
from harness.comparison.verdict import CheckVerdict, Decision, Finding, Gate, decide, worst_of
from harness.errors import InputError, RunError
from harness.stats.layout import Layout
from harness.stats.paired import missable_share
from harness.store.reader import Run
from harness.util.atomic import require_replaceable
from harness.util.display import Displayed
from harness.util.record import Record

__all__ = ["Finding", "Report", "check", "update"]


class Report(Record, Displayed):
    """The outcome of a check: its findings, and the worst of their verdicts."""

    task: str
    model: str
    baseline: str | None
    dialogues: int
    verdict: CheckVerdict
    notes: list[str]
    findings: list[Finding]


class BaselineRun:
    """A run folder as the baseline. It answers what a `Baseline` file does."""

    def __init__(self, source: RunLike) -> None:
        self.run = run = open_verified(source)
        if not run.results.complete:
            raise InputError(f"The run in {run.path} is incomplete, so it cannot be a baseline.")
        self.model, self.metrics = run.results.model, list(run.results.metrics)
        self.scope = Scope.of(run.manifest)

    def scoring(self, metric: str) -> Scoring | None:
        return Scoring.of(self.run, metric) if metric in self.metrics else None

    def layout(self, run: Run, dialogues: int) -> Layout:
        return shared_layout([self.run, run], dialogues)

    def series_for(self, quantity: Quantity, run: Series) -> Series:
        if why := quantity.missing_from(self.run):
            raise Incomparable(f"the baseline {why}")
        return Series.of(self.run, quantity, run.layout)


def check(run: RunLike, baseline: RunLike | None = None, **keywords: object) -> Report:
    """Gate a run on its character's rules, and on another run or a baseline file if one is given.

    Keywords are the command line's options.
    """
    ours = _open_finished(run)
    options = CheckOptions.parse(keywords).over_config(ours.results.task)
    held, count = set(ours.manifest.data.dialogues), ours.results.dialogues
    findings, notes, name = list[Finding](), list[str](), None
    if baseline is not None:
        theirs = _open_baseline(baseline)
        shared, name = without_added(ours, theirs.scope), theirs.model
        findings, notes, count = _compare(shared, theirs, options)
        if added := held - shared.manifest.data.dialogues.keys():
            notes.append(f"{len(added):,} dialogues are new since the baseline, and not compared.")
        # A character file's rules hold whatever the baseline did. Others only add to the baseline.
        if not (_has_rules(ours) and ours.dialogues[0].character.sheet):
            held = added
    elif keywords.get("metrics") or keywords.get("tolerance"):
        raise InputError("--metrics and --tolerance are for a comparison: name a --baseline.")
    findings = [*against_rules(ours, held), *findings, *against_limits(ours, options)]
    if not findings:
        raise InputError(
            f"The baseline has only {', '.join(theirs.metrics)}, which check does not gate by "
            "default. Name what to gate with --metrics."
            if baseline is not None
            else "The run has no rules to hold it to. Name a --baseline, a --floor or a --ceiling."
        )
    findings += thin_coverage(ours)
    verdict = worst_of(finding.verdict for finding in findings)
    notes += ours.results.interval_notes if name else []
    if verdict == "pass":
        clusters = int(ours.layout.clusters[ours.layout.dialogues < count].max()) + 1
        notes.append(
            f"A set of {clusters:,} independent dialogues can miss a fault that shows in up to "
            f"{missable_share(clusters):.1%} of dialogues."
        )
    return Report(
        task=ours.results.task,
        model=ours.results.model,
        baseline=name,
        dialogues=count,
        verdict=verdict,
        notes=notes,
        findings=findings,
    )


def _has_rules(run: Run) -> bool:
    return any(result.rules for result in run.results.metrics.values())


def _compare(
    ours: Run, theirs: Baseline | BaselineRun, options: CheckOptions
) -> tuple[list[Finding], list[str], int]:
    """The findings against the baseline, notes on them, and how many dialogues were compared."""
    count, notes = overlap(theirs.scope, Scope.of(ours.manifest), "instructions" in options.varied)
    quantities = _gated(theirs.metrics, options)
    for name in dict.fromkeys(quantity.base for quantity in quantities):
        if name in ours.results.metrics and (stored := theirs.scoring(name)):
            notes += require_same_scoring(name, stored, Scoring.of(ours, name), options.varied)
            if unscored := ours.results.metrics[name].unscored:
                notes.append(f"{name} says nothing of the run's {unscored:,} unscored turns.")
    layout = theirs.layout(ours, count)
    findings = _against_baseline(quantities, theirs, ours, layout, options)
    if count < (available := len(theirs.scope.dialogues)):
        reason = (
            f"the run has only {count:,} of the baseline's {available:,}. Run them all, or write a "
            "baseline with the same --limit"
        )
        findings.insert(0, Finding(name="dialogues", verdict="inconclusive", reason=reason))
    if not options.metrics:
        notes += _not_gated(list(ours.results.metrics), theirs.metrics, quantities)
    return findings, notes, count


def update(
    run: RunLike, path: Path, metrics: Sequence[str] | None = None, replace: bool = False
) -> Baseline:
    """Write the run's baseline file, with all its metrics or those named.

    An earlier baseline gets new values. Only `replace` lets it lose a task, metric or dialogue.
    """
    require_replaceable(path, BASELINE)
    ours = _open_finished(run)
    if not ours.results.complete:
        raise RunError(f"The run in {ours.path} is incomplete, so it cannot be a baseline.")
    names = list(dict.fromkeys(Quantity.named(name).base for name in metrics or ()))
    if missing := [name for name in names if name not in ours.results.metrics]:
        raise InputError(f"The run in {ours.path} did not measure {missing[0]}.")
    baseline = Baseline.of(ours, names)
    if not replace and path.is_file() and path.stat().st_size:
        _require_no_loss(path, baseline)
    baseline.write(path)
    return baseline


def _open_finished(run: RunLike) -> Run:
    """The run, verified. An unfinished one raises `RunError`, since it is not bad input."""
    run = run if isinstance(run, Run) else Run(Path(run).expanduser())
    if run.manifest and not run.finished:
        raise RunError(f"The run in {run.path} is unfinished. Repeat its command to resume.")
    return open_verified(run)


def _open_baseline(source: RunLike) -> Baseline | BaselineRun:
    if isinstance(source, Run) or (path := Path(source).expanduser()).is_dir():
        return BaselineRun(source)
    return Baseline.read(path)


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


def _against_baseline(
    quantities: Sequence[Quantity],
    theirs: Baseline | BaselineRun,
    ours: Run,
    layout: Layout,
    options: CheckOptions,
) -> list[Finding]:
    gates, findings, series = {}, {}, {}
    scripted = _has_rules(ours) and all(d.live and d.live.script for d in ours.dialogues)
    for quantity in quantities:
        name = quantity.name
        try:
            if why := quantity.missing_from(ours):
                raise Incomparable(f"the run {why}")
            if not theirs.scoring(quantity.base):
                raise Incomparable(f"the baseline did not measure {quantity.base}")
            after = Series.of(ours, quantity, layout)
            before = theirs.series_for(quantity, after)
            suite = scripted and quantity.metric.about_character
            gates[name] = Gate.of(quantity, before, after, options.tolerance or {}, suite)
            series[name] = quantity, before, after
        except Incomparable as reason:
            findings[name] = Finding(name=name, verdict="inconclusive", reason=str(reason))
    dialogues = int(layout.dialogues.max()) + 1
    for (name, gate), decision in zip(gates.items(), decide(list(gates.values())), strict=True):
        findings[name] = _finding(name, gate, decision, dialogues, ours)
        if decision.verdict != "pass" and (violations := gained(ours, *series[name])):
            findings[name] = findings[name].model_copy(update={"violations": violations})
    return [findings[quantity.name] for quantity in quantities]


def _finding(name: str, gate: Gate, decision: Decision, dialogues: int, run: Run) -> Finding:
    needed = None
    if decision.verdict == "pass":
        reason = "a drop beyond the tolerance is ruled out"
        if gate.unharmed:
            reason = "no dialogue got worse"
        elif gate.difference.error == 0:
            reason = "every dialogue moved alike, and none beyond the tolerance"
    elif decision.verdict == "fail":
        reason = "significantly worse, and beyond the tolerance"
    elif gate.estimated and not gate.passes:
        reason = f"the baseline file has only each dialogue's sum, and not its turns: {REWRITE}"
    elif gate.hidden:
        reason = (
            f"the run left {gate.hidden:,} more turns unscored than the baseline, and does not "
            f"pass with those at their worst. {retry_advice(run, Quantity.named(name).base)}"
        )
    elif decision.needed:
        # Some metrics count in only a share of the dialogues, as Succ. does.
        needed = math.ceil(decision.needed * dialogues / gate.difference.dialogues)
        reason = f"about {needed:,} dialogues would decide"
    else:
        reason = "needs more dialogues that differ from each other"
    finding = partial(Finding, name=name, verdict=decision.verdict, reason=reason)
    if gate.estimated:  # its figures are not measured ones, so none is shown
        return finding()
    return finding(
        difference=gate.difference, tolerance=gate.tolerance, p=decision.p, dialogues_needed=needed
    )


def _require_no_loss(path: Path, new: Baseline) -> None:
    advice = "It was left as it is. Choose another path, or add --replace to drop what it holds."
    try:
        old = Baseline.read(path)
    except InputError as error:
        raise InputError(f"{error} {advice}") from None
    if lost := list(_losses(old, new)):
        raise InputError(f"--update would take from {path} {' and '.join(lost)}. {advice}")


def _losses(old: Baseline, new: Baseline) -> Iterator[str]:
    if old.scope.task != new.scope.task:
        yield f"the baseline of another task, {old.scope.task}"
        return
    if old.scope.simulator != new.scope.simulator:
        yield f"its dialogues with other users ({old.scope.simulator or 'the recorded ones'})"
    else:
        # Dialogues that differ only in their instruction have one hash.
        gone = Counter(old.scope.dialogues) - Counter(new.scope.dialogues)
        if gone:
            yield f"{gone.total():,} of its {len(old.scope.dialogues):,} dialogues"
    if metrics := [name for name in old.metrics if name not in new.metrics]:
        yield f"its {', '.join(metrics)}"
