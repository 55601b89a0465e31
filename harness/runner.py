"""Carries out a plan: picks the run folder, has the work done, and writes the results."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from harness import __version__
from harness.hashing import fingerprint
from harness.metric import Case, Measure, Measurement, Metric
from harness.options import ApiOptions, OutputOptions, ScaleOptions
from harness.plan import Plan
from harness.progress import Progress
from harness.provider import Checked, Described
from harness.replay import Replay
from harness.reuse import default_folder, take_up
from harness.stats.summary import Layout, summarise
from harness.stats.tally import Tally
from harness.store.manifest import DataInfo, Manifest, RunKey
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE, MetricResult, Results
from harness.store.writer import open_run
from harness.usage import Usage
from harness.work import Worker

_UNSTORED = {"out", *ApiOptions.model_fields, *ScaleOptions.model_fields}
"""Where and how fast a run is done is no part of it."""


def execute(plan: Plan, options: OutputOptions, source: dict[str, str], progress: Progress) -> Run:
    """`source` is the model or predictions file as the user gave it, for the manifest."""
    dataset = plan.job.dataset
    if isinstance(plan.provider, Checked):
        plan.provider.check([plan.question(round_) for round_ in dataset.rounds], plan.decoding)
    path, manifest = locate(plan, options, source)
    with open_run(path, manifest, dataset) as writer:
        worker, earlier = Worker(plan, writer, progress), Run(path)
        metrics, tallies = take_up(plan, earlier, worker.cases), {}
        usage = earlier.results.usage if earlier.finished else {}
        worker.complete()
        layout = Layout.of(round_.key for round_ in dataset.rounds)
        for name, (metric, measure) in plan.metrics.items():
            found = _measure(metric, measure, worker.cases)
            metrics[name], tallies[name] = _result(metric, measure, found, layout), found.tally
        writer.finish(_results(plan, worker.cases, metrics, usage), tallies)
    return Run(path)


def locate(plan: Plan, options: OutputOptions, source: dict[str, str]) -> tuple[Path, Manifest]:
    """The run's folder, which may not exist yet, and its manifest."""
    manifest = _manifest(plan, options, source)
    return options.out.expanduser() if options.out else default_folder(manifest), manifest


def _manifest(plan: Plan, options: OutputOptions, source: dict[str, str]) -> Manifest:
    dataset, provider = plan.job.dataset, plan.provider
    working = plan.replicas or provider
    return Manifest(
        created=datetime.now(UTC),
        run=RunKey(
            task=plan.job.name,
            model=plan.model,
            dialogues=fingerprint(list(dataset.dialogue_hashes.items())),
            instructions=fingerprint(list(dataset.instruction_hashes.values())),
            identity=provider.identity(),
            decoding=None if isinstance(provider, Replay) else plan.decoding,
            simulator=plan.simulator.key if plan.simulator else None,
        ),
        options=source | options.model_dump(mode="json", exclude_defaults=True, exclude=_UNSTORED),
        provider=working.describe() if isinstance(working, Described) else {},
        versions={"dialogue-harness": __version__, "python": platform.python_version()},
        data=DataInfo(
            family=plan.job.task.family,
            origin=dataset.origin,
            files=list(dataset.files),
            available=len(dataset.everything),
            dialogues=dataset.dialogue_hashes,
            instructions=dataset.instruction_hashes,
        ),
    )


def _measure(metric: Metric, measure: Measure, cases: Sequence[Case]) -> Measurement:
    """A turn that got no reply is unscored, never scored as empty."""
    answered = np.flatnonzero([sample.failure is None for _, sample in cases])
    if metric.needs != "reply" or len(answered) == len(cases):
        return measure.compute(cases)
    # Most metrics count every turn, but Succ., for one, counts only a few.
    due = np.arange(len(cases)) if measure.scorer else measure.compute(cases).tally.turns
    missing = len(np.setdiff1d(due, answered))
    if not len(answered):
        return Measurement(Tally.of([]), unscored=missing)
    found = measure.compute([cases[index] for index in answered.tolist()])

    def placed(tally: Tally) -> Tally:
        return replace(tally, turns=answered[tally.turns])

    parts = {name: placed(part) for name, part in found.parts.items()}
    return replace(found, tally=placed(found.tally), parts=parts, unscored=found.unscored + missing)


def _result(metric: Metric, measure: Measure, found: Measurement, layout: Layout) -> MetricResult:
    return MetricResult(
        **vars(summarise(found.tally, layout, metric)),
        signature=measure.signature,
        unscored=found.unscored,
        parts={
            name: summarise(part, layout, metric.parts.get(name, metric))
            for name, part in found.parts.items()
        },
        details=found.details,
    )


def _results(
    plan: Plan, cases: Sequence[Case], metrics: dict[str, MetricResult], earlier: dict[str, Usage]
) -> Results:
    """`earlier` is the usage in the results so far, which goes with the metrics that are kept."""
    kept = {name: earlier[name] for name in earlier if name in metrics and name not in plan.metrics}
    return Results(
        task=plan.job.name,
        model=plan.model,
        dialogues=len(plan.job.dataset.dialogues),
        turns=len(cases),
        origin=plan.job.dataset.origin,
        truncated=sum(case.sample.truncated for case in cases),
        cut_short=sum(case.sample.cut_short for case in cases),
        complete=all(result.coverage >= MIN_COVERAGE for result in metrics.values()),
        metrics=metrics,
        unanswered=sum(case.sample.failure is not None for case in cases),
        user=plan.simulator.key.user if plan.simulator else None,
        incomplete_dialogues=len({sample.dialogue_id for _, sample in cases if sample.failure}),
        usage=_usage(plan, cases) | kept,
    )


def _usage(plan: Plan, cases: Sequence[Case]) -> dict[str, Usage]:
    usage = {
        "model": Usage.total(sample.usage for _, sample in cases),
        "simulator": Usage.total(sample.user_usage for _, sample in cases),
    }
    for name, (_, measure) in plan.metrics.items():
        if measure.scorer:
            key = measure.scorer.key
            verdicts = ((sample.verdicts or {}).get(key, {}) for _, sample in cases)
            usage[name] = Usage.total(Usage.model_validate(v.get("usage", {})) for v in verdicts)
    return {name: total for name, total in usage.items() if total.requests}
