"""Carries out a plan: picks the run folder, has the work done, and writes the results."""

import platform
from datetime import UTC, datetime
from pathlib import Path

from harness import __version__
from harness.hashing import fingerprint
from harness.options import ApiOptions, OutputOptions, ScaleOptions
from harness.plan import Plan
from harness.progress import Progress
from harness.provider import Checked, Described
from harness.replay import Replay
from harness.reuse import default_folder, take_up
from harness.scoring import kept_usage, usage_of, write_results
from harness.store.manifest import DataInfo, Manifest, RunKey
from harness.store.reader import Run
from harness.store.writer import open_run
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
        take_up(plan, earlier, worker.cases, options)
        reused = kept_usage(plan, earlier) | usage_of(plan, worker.cases)
        worker.complete()
        write_results(plan, worker.cases, manifest.data, earlier, writer)
    return Run(path, reused)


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
