"""Carries out a plan: picks the run folder, has the work done, and writes the results."""

import logging
import platform
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from harness import __version__, config
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.metric import Case, Measure, Measurement, Metric
from harness.options import OutputOptions
from harness.plan import Plan
from harness.progress import Progress
from harness.provider import Checked, Described
from harness.replay import Replay
from harness.stats.summary import Layout, summarise
from harness.store.manifest import DataInfo, Manifest, RunKey
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE, MetricResult, Results
from harness.store.writer import open_run
from harness.work import Worker

log = logging.getLogger(__name__)


def execute(plan: Plan, options: OutputOptions, source: dict[str, str], progress: Progress) -> Run:
    """`source` is the model or predictions file as the user gave it, for the manifest."""
    dataset = plan.job.dataset
    if isinstance(plan.provider, Checked):
        plan.provider.check([plan.question(round_) for round_ in dataset.rounds], plan.decoding)
    manifest = _manifest(plan, options, source)
    path = options.out.expanduser() if options.out else _default_folder(manifest.run)
    with open_run(path, manifest, dataset) as writer:
        earlier = Run(path).results.metrics if Run(path).finished else {}
        if manifest.run.identity.weights is None:
            _refuse_stale_replies(plan, path)
        worker = Worker(plan, writer, progress)
        worker.complete()
        layout = Layout.of(round_.key for round_ in dataset.rounds)
        metrics, tallies = dict(earlier), {}
        for name, (metric, measure) in plan.metrics.items():
            found = measure.compute(worker.cases)
            metrics[name], tallies[name] = _result(metric, measure, found, layout), found.tally
        writer.finish(_results(plan, worker.cases, metrics), tallies)
    return Run(path)


def _manifest(plan: Plan, options: OutputOptions, source: dict[str, str]) -> Manifest:
    dataset, provider = plan.job.dataset, plan.provider
    return Manifest(
        created=datetime.now(UTC),
        run=RunKey(
            task=plan.job.name,
            model=plan.model,
            dialogues=fingerprint(list(dataset.dialogue_hashes.items())),
            instructions=fingerprint(list(dataset.instruction_hashes.values())),
            identity=provider.identity(),
            decoding=None if isinstance(provider, Replay) else plan.decoding,
        ),
        options=source | options.model_dump(mode="json", exclude_defaults=True, exclude={"out"}),
        provider=provider.describe() if isinstance(provider, Described) else {},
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


def _default_folder(key: RunKey) -> Path:
    """Named after the run's key, so that the same command finds it again."""
    slug = re.sub(r"[^\w.-]+", "-", key.model, flags=re.ASCII).strip("-.")[-60:] or "model"
    path = config.home() / "runs" / key.task / f"{slug}-{key.hash[:8]}"
    if key.identity.weights is not None:
        return path
    # A remote model may have changed since a run finished, so only an unfinished one is taken up.
    attempts = (path.with_name(f"{path.name}-{number}") for number in count(1))
    return next(attempt for attempt in attempts if not _is_complete(Run(attempt)))


def _refuse_stale_replies(plan: Plan, path: Path) -> None:
    run = Run(path)
    if not _is_complete(run):
        return
    measured = {(name, result.signature) for name, result in run.results.metrics.items()}
    if all((name, measure.signature) in measured for name, (_, measure) in plan.metrics.items()):
        raise InputError(
            f"{path} holds a finished run of {plan.model}, a remote model that may have changed "
            "since. Choose another --out for a new run."
        )
    log.warning("Scoring the replies that %s gave on %s.", plan.model, run.manifest.created.date())


def _is_complete(run: Run) -> bool:
    return run.finished and run.results.complete


def _result(metric: Metric, measure: Measure, found: Measurement, layout: Layout) -> MetricResult:
    return MetricResult(
        **vars(summarise(found.tally, layout, metric)),
        signature=measure.signature,
        unscored=found.unscored,
        parts={name: summarise(part, layout, metric) for name, part in found.parts.items()},
        details=found.details,
    )


def _results(plan: Plan, cases: Sequence[Case], metrics: dict[str, MetricResult]) -> Results:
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
    )
