"""Carries out a plan: picks the run folder, has the work done, and writes the results."""

import platform
from datetime import UTC, datetime
from pathlib import Path

from harness.evaluation.plan import Plan
from harness.evaluation.results import kept_usage, usage_of, write_results
from harness.evaluation.resume import default_folder, resume
from harness.evaluation.work import Worker
from harness.hashing import fingerprint
from harness.models.replay import Replay
from harness.options import ApiOptions, ScaleOptions
from harness.provider import SupportsCheck, SupportsDescribe
from harness.store.manifest import FORMAT, DataInfo, Manifest, RunKey
from harness.store.reader import Run
from harness.store.writer import open_run
from harness.util.lazy import Mapped
from harness.util.version import __version__

_UNSTORED = {"out", *ApiOptions.model_fields, *ScaleOptions.model_fields}
"""Where and how fast a run is done is no part of it."""


def execute(plan: Plan, with_report: bool = True) -> Run:
    """Do whatever work the run still lacks, and store its results and its task's report."""
    dataset = plan.job.dataset
    if isinstance(plan.provider, SupportsCheck):
        plan.provider.check(Mapped(plan.likelihood_request, dataset.rounds), plan.decoding)
    path, manifest = locate(plan)
    with open_run(path, manifest, dataset) as writer:
        worker, earlier = Worker(plan, writer), Run(path)
        resume(plan, earlier, worker.cases)
        reused = kept_usage(plan, earlier) | usage_of(plan, worker.cases)
        worker.complete()
        write_results(plan, worker.cases, manifest.data, earlier, writer)
    run = Run(path, reused)
    if with_report and (report := getattr(plan.job.task, "report", None)):
        report(run)
    return run


def locate(plan: Plan) -> tuple[Path, Manifest]:
    """The run's folder, which may not exist yet, and its manifest."""
    manifest, out = _manifest(plan), plan.options.out
    return out.expanduser() if out else default_folder(manifest), manifest


def _manifest(plan: Plan) -> Manifest:
    dataset, provider = plan.job.dataset, plan.provider
    working = plan.replicas or provider
    options = plan.options.model_dump(mode="json", exclude_defaults=True, exclude=_UNSTORED)
    if plan.stored:
        return plan.stored.model_copy(update={"format": FORMAT, "options": options})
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
        options=plan.source | options,
        provider=working.describe() if isinstance(working, SupportsDescribe) else {},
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
