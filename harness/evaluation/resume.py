"""Which folder a run belongs in, and what it may take from an earlier attempt there.

A local model's hash tells whether stored samples are still its own. A remote model has none, and
may be redeployed under the same name, so its replies only finish or re-score their own run.
"""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from harness.data import config
from harness.errors import InputError
from harness.evaluation.plan import Plan
from harness.evaluation.work import lacks_likelihoods
from harness.metric import Case
from harness.metric.sample import Sample
from harness.metric.transcript import by_dialogue, with_transcripts
from harness.metric.verdict import reopen
from harness.store.manifest import MANIFEST, Manifest
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE, MetricResult

log = logging.getLogger(__name__)


class AlreadyFinished(InputError):
    """The folder holds this very run of a remote model, with nothing left to do."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message)
        self.run = run


def slug(name: str) -> str:
    """A name as part of a folder's."""
    return re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[-60:].strip("-.") or "model"


def default_folder(manifest: Manifest) -> Path:
    """The folder for a run without --out. Its name has the run's key, so a repeat finds it."""
    key = manifest.run
    path = config.home() / "runs" / key.task / f"{slug(key.model)}-{key.hash[:8]}"
    if not key.remote:
        return path
    suffixes = (found.name.rpartition("-")[2] for found in path.parent.glob(f"{path.name}-*"))
    number = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=1)
    last = Run(path.with_name(f"{path.name}-{number}"))
    # Only the latest run is taken up, and only by the very command that left it unfinished.
    if (last.path / MANIFEST).exists() and (
        last.finished or last.manifest.options != manifest.options
    ):
        return path.with_name(f"{path.name}-{number + 1}")
    return last.path


def resume(plan: Plan, run: Run, cases: Sequence[Case]) -> None:
    """Reopen the turns of `run` that are to be tried again.

    Those are the unscored turns of an incomplete metric, or of any metric if --out names the run.
    """
    earlier = run.results.metrics if run.finished else {}
    standing = {
        name: found
        for name, found in earlier.items()
        if found.coverage >= (1 if plan.options.out else MIN_COVERAGE)
    }
    if run.manifest.run.remote and not plan.stored:
        _guard_remote(plan, run, with_transcripts(cases), standing)
    for name, (_, measure) in plan.metrics.items():
        if name in earlier and name not in standing:
            for _, sample in cases:
                if sample.failure and not plan.stored:
                    sample.failure = None
                if sample.forks:
                    sample.forks = {
                        k: reply for k, reply in sample.forks.items() if reply is not None
                    }
                if measure.scorer and sample.verdicts:
                    reopen(sample.verdicts.get(measure.scorer.key, {}))
    if plan.keeps_history:
        _restart_conversations(plan, cases)


def _restart_conversations(plan: Plan, cases: Sequence[Case]) -> None:
    """Forget the conversations that need more from a bot whose sessions ended with the last run."""
    blank, kept = Sample(dialogue_id="", round=0), {"dialogue_id", "round", "usage", "user_usage"}
    for talk in by_dialogue(with_transcripts(cases)):
        if any(plan.awaits_reply(case) or plan.open_forks(case) for case in talk):
            for _, sample in talk:
                for name in sample.model_fields_set - kept:
                    setattr(sample, name, getattr(blank, name, None))


def _guard_remote(
    plan: Plan, run: Run, cases: Sequence[Case], standing: dict[str, MetricResult]
) -> None:
    remote = run.manifest.run.remote
    if run.finished:
        measured = {(name, found.signature) for name, found in standing.items()}
        repeats = all((name, m.signature) in measured for name, (_, m) in plan.metrics.items())
        asks_more = any(
            lacks_likelihoods(plan, case) or plan.awaits_reply(case) or plan.open_forks(case)
            for case in cases
        )
        if repeats or asks_more:
            message = (
                f"{run.path} holds a finished run of {remote}, a remote model that may have "
                "changed since. It can only be scored anew. For a new run, choose another --out."
            )
            raise InputError(message) if asks_more else AlreadyFinished(message, run)
    if any(sample.response is not None or sample.candidate_logprobs for _, sample in cases):
        log.warning(
            "Using the answers that %s gave to this run, started on %s. If the model has changed "
            "since, start a new run with another --out.",
            remote,
            f"{run.manifest.created:%Y-%m-%d at %H:%M} UTC",
        )
