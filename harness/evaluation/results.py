"""Turns a run's samples into its results, beside the results that its folder already has."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.dialogue import RoundKey
from harness.evaluation.plan import Plan
from harness.metric import Case, Measure, Measurement, Metric
from harness.metric.tally import Ints, Tally
from harness.metric.violation import without_reviewed
from harness.options import ScoringOptions
from harness.plugins.options import with_plugins
from harness.provider import Usage
from harness.stats.estimate import Summary
from harness.stats.layout import Layout
from harness.store.manifest import DataInfo
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE, MetricResult, ReplacedResult, Results
from harness.store.summaries import cluster_dialogues, restate
from harness.store.writer import RunWriter


def write_results(
    plan: Plan, cases: Sequence[Case], data: DataInfo, earlier: Run, writer: RunWriter
) -> None:
    """Measure the plan's metrics. Other metrics of `earlier` are kept, failed ones included."""
    metrics = dict(earlier.results.metrics) if earlier.finished else {}
    kept = [name for name in metrics if name not in plan.metrics]
    unscored = {name: earlier.unscored(name) for name in kept}
    tallies = {
        key: earlier.tallies[key]
        for name in kept
        for key in (name, *(f"{name}.{part}" for part in metrics[name].parts))
        if key in earlier.tallies
    }
    violations = [violation for violation in earlier.violations if violation.metric in kept]
    scoring = with_plugins(ScoringOptions).model_fields.keys() - {"metrics"}
    options = plan.options.model_dump(mode="json", exclude_defaults=True, include=scoring)
    reviewed: set[RoundKey] = set()
    for name, (metric, measure) in plan.metrics.items():
        found, unscored[name] = _measure(metric, measure, cases)
        tallies[name] = found.tally
        tallies |= {f"{name}.{part}": tally for part, tally in found.parts.items()}
        metrics[name] = MetricResult(  # `restate` fills in the figures
            value=None,
            turns=len(found.tally.turns),
            signature=measure.signature,
            unscored=found.unscored,
            parts=dict.fromkeys(found.parts, Summary(value=None, turns=0)),
            details=found.details,
            options=options,
            rules=dict(found.rules),
            qualifier=found.qualifier,
            notes=list(found.notes),
            priority=found.priority,
            applies=found.applies,
        )
        violations += [v.model_copy(update={"metric": name}) for v in found.violations]
        reviewed.update(found.reviewed)
    places = {sample.key: place for place, sample in enumerate(writer.samples)}
    violations = sorted(without_reviewed(violations, reviewed), key=lambda v: places[v.key])
    groups = [dialogue.group for dialogue in plan.job.dataset.dialogues]
    clusters = cluster_dialogues(data, writer.samples, groups)
    layout = Layout.of((case.round.key for case in cases), clusters)
    results = restate(_results(plan, cases, metrics, earlier), data, layout, tallies)
    writer.finish(results, layout, tallies, unscored, cases, violations)


def usage_of(plan: Plan, cases: Sequence[Case]) -> dict[str, Usage]:
    """What the samples' replies and the plan's verdicts took of remote models."""
    usage = {
        "model": Usage.total(sample.usage for _, sample in cases),
        "simulator": Usage.total(sample.user_usage for _, sample in cases),
    }
    for name, scorer in plan.scorers.items():
        usage[name] = Usage.total(sample.verdict(scorer.key).usage for _, sample in cases)
    return {name: total for name, total in usage.items() if total.requests or total.reused}


def kept_usage(plan: Plan, earlier: Run) -> dict[str, Usage]:
    """What the scorers of the folder's other metrics took."""
    if not earlier.finished:
        return {}
    others = earlier.results.metrics.keys() - plan.metrics.keys()
    return {name: usage for name, usage in earlier.results.usage.items() if name in others}


def _measure(metric: Metric, measure: Measure, cases: Sequence[Case]) -> tuple[Measurement, Ints]:
    """The measurement, and the unscored turns. A turn with no reply is never scored as empty."""
    if measure.sees_unanswered:
        found = measure.compute(cases)
        unscored = np.array(found.unscored_turns, np.int64)
        return replace(found, unscored=len(unscored)), unscored
    answered = np.flatnonzero([metric.needs != "reply" or not s.failure for _, s in cases])
    due = np.arange(len(cases))
    if len(answered) < len(cases) and not measure.scorer:
        due = measure.compute(cases).tally.turns  # some metrics count only a few turns
    missing = np.setdiff1d(due, answered)
    if not len(answered):
        return Measurement(Tally.of([]), unscored=len(missing)), missing
    found = measure.compute([cases[index] for index in answered.tolist()])

    def placed(tally: Tally) -> Tally:
        return replace(tally, turns=answered[tally.turns])

    tally, parts = placed(found.tally), {name: placed(part) for name, part in found.parts.items()}
    whole = replace(found, tally=tally, parts=parts, unscored=found.unscored + len(missing))
    return whole, np.setdiff1d(due, tally.turns) if found.unscored else missing


def _results(
    plan: Plan, cases: Sequence[Case], metrics: dict[str, MetricResult], earlier: Run
) -> Results:
    return Results(
        task=plan.job.name,
        model=plan.model,
        dialogues=len(plan.job.dataset.dialogues),
        turns=len(cases),
        origin=plan.job.dataset.origin,
        skipped=plan.job.dataset.skipped,
        truncated=sum(case.sample.truncated for case in cases),
        cut_short=sum(case.sample.cut_short for case in cases),
        complete=all(result.coverage >= MIN_COVERAGE for result in metrics.values()),
        metrics=metrics,
        unanswered=sum(case.sample.failure is not None for case in cases),
        user=plan.simulator.key.user if plan.simulator else None,
        incomplete_dialogues=len({sample.dialogue_id for _, sample in cases if sample.failure}),
        usage=usage_of(plan, cases) | kept_usage(plan, earlier),
        replaced=_replaced(earlier.results, metrics) if earlier.finished else [],
    )


def _replaced(earlier: Results, metrics: dict[str, MetricResult]) -> list[ReplacedResult]:
    """Every earlier result whose signature is not its metric's current one."""
    latest = [
        ReplacedResult(metric=name, usage=earlier.usage.get(name), **vars(result))
        for name, result in earlier.metrics.items()
    ]
    return [r for r in (*earlier.replaced, *latest) if r.signature != metrics[r.metric].signature]
