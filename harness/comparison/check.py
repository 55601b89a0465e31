"""The regression check: a run against a baseline, and against floors and ceilings."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.comparison.baseline import Baseline
from harness.comparison.options import EVERY, CheckOptions
from harness.comparison.scope import Scope, overlap, require_same_signature
from harness.comparison.series import DRIFT, Quantity, RunLike, open_verified
from harness.comparison.verdict import Decision, Gate, Verdict, decide, tolerance_for
from harness.errors import InputError, RunError
from harness.formatting import format_change, format_value
from harness.stats.paired import Difference, difference
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE, Record


class Finding(Record):
    """One line of a check."""

    name: str
    """A metric or drift, followed by ` floor`, ` ceiling` or ` coverage` for those checks."""
    verdict: Verdict
    reason: str
    difference: Difference | None = None
    """The run less the baseline."""
    tolerance: float | None = None
    p: float | None = None
    """Corrected for the number of metrics."""
    dialogues_needed: int | None = None


class Report(Record):
    task: str
    model: str
    baseline: str
    dialogues: int
    verdict: Verdict
    notes: list[str]
    findings: list[Finding]


def check(run: RunLike, baseline: RunLike, **keywords: object) -> Report:
    """`baseline` is a run or a baseline file. Keywords are the command line's options."""
    ours = _open(run)
    options = CheckOptions.parse(keywords).over_config(ours.results.task)
    theirs = _open_baseline(baseline)
    scope = Scope.of(theirs.manifest) if isinstance(theirs, Run) else theirs.scope
    count, notes = overlap(scope, Scope.of(ours.manifest), options.vary is not None)
    before = Baseline.of(theirs, count) if isinstance(theirs, Run) else theirs
    findings = [
        *_against_baseline(before, Baseline.of(ours, count), options),
        *_against_limits(ours, options),
        *_thin_coverage(ours),
    ]
    verdicts = {finding.verdict for finding in findings}
    worst_first: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
    return Report(
        task=ours.results.task,
        model=ours.results.model,
        baseline=before.model,
        dialogues=count,
        verdict=next(verdict for verdict in worst_first if verdict in verdicts),
        notes=notes,
        findings=findings,
    )


def update(run: RunLike, path: Path, metrics: Sequence[str] | None = None) -> Baseline:
    """Write the run's baseline file, with all its metrics or those named."""
    ours = _open(run)
    if not ours.results.complete:
        raise RunError(f"The run in {ours.path} is incomplete, so it cannot be a baseline.")
    names = list(dict.fromkeys(Quantity.named(name).base for name in metrics or ()))
    if missing := [name for name in names if name not in ours.results.metrics]:
        raise InputError(f"The run in {ours.path} did not measure {missing[0]}.")
    baseline = Baseline.of(ours, metrics=names)
    baseline.write(path)
    return baseline


def _open(run: RunLike) -> Run:
    run = run if isinstance(run, Run) else Run(Path(run).expanduser())
    if run.manifest and not run.finished:
        raise RunError(f"The run in {run.path} is unfinished. Repeat its command to resume.")
    return open_verified(run)


def _open_baseline(source: RunLike) -> Run | Baseline:
    if not isinstance(source, Run) and not (path := Path(source).expanduser()).is_dir():
        return Baseline.read(path)
    run = open_verified(source)
    if not run.results.complete:
        raise InputError(f"The run in {run.path} is incomplete, so it cannot be a baseline.")
    return run


def _against_baseline(before: Baseline, after: Baseline, options: CheckOptions) -> list[Finding]:
    tolerances = options.tolerance or {}
    named = [Quantity.named(name) for name in tolerances if name != EVERY]
    drifts = [q.name for q in named if q.drift and q.base in before.metrics]
    gates, findings = {}, {}
    names = dict.fromkeys(options.metrics or [*before.metrics, *drifts])
    for name in names:
        quantity = Quantity.named(name)
        found = _pair(quantity, before, after)
        if isinstance(found, str):
            findings[name] = Finding(name=name, verdict="inconclusive", reason=found)
            continue
        tolerance = tolerance_for(quantity, before.series[quantity.base].value, tolerances)
        gates[name] = Gate(found, tolerance, quantity.metric.higher_is_better)
    for (name, gate), decision in zip(gates.items(), decide(list(gates.values())), strict=True):
        findings[name] = _finding(name, gate, decision, len(after.scope.dialogues))
    return [findings[name] for name in names]


def _pair(quantity: Quantity, before: Baseline, after: Baseline) -> Difference | str:
    """Or the reason why there is no difference to give."""
    count, shares = len(after.scope.dialogues), []
    for who, side in (("run", after), ("baseline", before)):
        if quantity.base not in side.metrics:
            return f"the {who} did not measure it"
    for name in dict.fromkeys([quantity.base, quantity.name]):
        old, new = before.series.get(name), after.series.get(name)
        if old and new:
            require_same_signature(quantity.base, old.signature, new.signature)
        theirs, ours = old and old.shares(count), new and new.shares(count)
        if old and old.total and not theirs:
            return f"the baseline file has it only for all {len(old.dialogues):,} dialogues"
        if not (theirs and ours):
            return f"too few turns were scored to give {'a drift' if DRIFT in name else 'a value'}"
        if theirs.total.shape != ours.total.shape:
            raise InputError(f"The baseline is damaged: {name} has the wrong statistics.")
        shares.append((theirs, ours))
    if not quantity._replace(drift=False).same_units(*shares[0]):
        return "the models split the references into different tokens, so check word_ppl"
    return difference(*map(quantity.jackknife, shares[-1]))


def _finding(name: str, gate: Gate, decision: Decision, dialogues: int) -> Finding:
    # Some metrics count in only a share of the dialogues, as Succ. does.
    needed = decision.needed and math.ceil(decision.needed * dialogues / gate.difference.dialogues)
    if decision.verdict == "pass":
        reason = "a drop beyond the tolerance is ruled out"
    elif decision.verdict == "fail":
        reason = "significantly worse, and beyond the tolerance"
    else:
        reason = f"about {needed:,} dialogues would decide" if needed else "needs more dialogues"
    return Finding(
        name=name,
        verdict=decision.verdict,
        reason=reason,
        difference=gate.difference,
        tolerance=gate.tolerance,
        p=decision.p,
        dialogues_needed=needed,
    )


def _against_limits(run: Run, options: CheckOptions) -> Iterator[Finding]:
    for kind, limits in (("floor", options.floor), ("ceiling", options.ceiling)):
        for name, limit in (limits or {}).items():
            if name == EVERY:
                raise InputError(f"A {kind} needs its metric's name, as in f1={limit:g}.")
            base, metric, drift = Quantity.named(name)
            if not (drift or metric.bounds[0] <= limit <= metric.bounds[1]):
                raise InputError(
                    f"The {kind} of {limit:g} is outside what {name} can be. "
                    "Values are fractions, as in results.json: 0.2 is an F1 of 20."
                )
            result = run.results.metrics.get(base)
            found = result and (result.drift if drift else result)
            verdict: Verdict = "inconclusive"
            reason = "the run did not measure it"
            if found and found.value is not None:
                write = format_change if drift else format_value
                broken = found.value < limit if kind == "floor" else found.value > limit
                verdict, does = ("fail", "breaks") if broken else ("pass", "keeps")
                reason = f"{write(found.value, metric)} {does} the {kind} of {write(limit, metric)}"
            yield Finding(name=f"{name} {kind}", verdict=verdict, reason=reason)


def _thin_coverage(run: Run) -> Iterator[Finding]:
    for name, result in run.results.metrics.items():
        if result.coverage < MIN_COVERAGE:
            reason = f"the run is incomplete: only {result.coverage:.1%} of turns were scored"
            yield Finding(name=f"{name} coverage", verdict="inconclusive", reason=reason)
