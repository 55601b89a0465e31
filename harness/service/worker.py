"""A worker process. It runs one job after another, and tells the server over a pipe."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from harness import api
from harness.character.audit import plan_audit
from harness.errors import HarnessError
from harness.evaluation.execute import execute
from harness.service.accounts import Team
from harness.service.audits import write_redacted_report
from harness.service.database import storage_problem
from harness.service.deployment import Deployment
from harness.service.hidden import refuse_references, withhold_remarks
from harness.service.options import JobOptions, ServiceConfig
from harness.service.redaction import without_advice
from harness.service.schema import JobOutcome, JobProgress, Order
from harness.service.uploads import Upload, stored_at
from harness.store.journal import write_json
from harness.store.manifest import MANIFEST
from harness.store.reader import Run, turns_and_failure
from harness.util.atomic import write_atomically
from harness.util.lock import hold
from harness.util.progress import Advance, Progress

_MAX_MESSAGES = 50
_MAX_CHARACTERS = 2000
_SECONDS_BETWEEN_REPORTS = 0.1

log = logging.getLogger(__name__)


class JobSpec(NamedTuple):
    order: Order
    team: Team
    upload: Upload | None
    run: Path
    """The run's folder. The one above it is the job's."""


class JobFinished(NamedTuple):
    outcome: JobOutcome
    retire: bool
    """Whether a model was loaded. Only the end of its process frees all of a model's memory."""


def work(pipe: Connection, settings: ServiceConfig) -> None:
    deployment = Deployment(settings)
    while True:
        outcome = run_job(pipe.recv(), deployment, partial(_progress, pipe))
        pipe.send(JobFinished(outcome, retire="torch" in sys.modules))


def run_job(spec: JobSpec, deployment: Deployment, progress: Progress) -> JobOutcome:
    """Run a job. The log gets every detail, and the outcome only what a client may know."""
    redactor, messages = deployment.redactor_of(spec.order.character), _Messages()
    # Only the plan's messages are sure to quote no dialogue.
    logger = logging.getLogger("harness.evaluation.plan" if redactor.hidden else "harness")
    logger.addHandler(messages)
    fixed = redactor.hidden or spec.order.task in deployment.challenges

    def redacted(text: str) -> str:
        if spec.upload:
            text = text.replace(str(stored_at(spec.run.parent, spec.upload.name)), spec.upload.name)
        return without_advice(redactor.text(text[:_MAX_CHARACTERS]), fixed)

    try:
        # A killed server's worker may need a moment more to end, and holds this lock until then.
        with hold(spec.run.parent, wait=True):
            run = _evaluate(spec, deployment, progress)
            _sign(run, spec.team)
            if redactor.hidden:
                withhold_remarks(run)
            if spec.order.character:
                write_redacted_report(run, redactor)
        rounds, unanswered = ({}, None) if redactor.hidden else turns_and_failure(run)
        outcome = JobOutcome(rounds=rounds, unanswered=unanswered and redacted(unanswered))
    except Exception as error:
        expected = error if isinstance(error, HarnessError) else None
        log.error("Job %s failed: %s", spec.run.parent.name, error, exc_info=not expected)
        # Once work has begun, a model's server or a scorer may quote what it was given.
        if expected and not (redactor.hidden and spec.run.exists()):
            reason = redacted(str(error))
        else:
            reason = storage_problem(error) or f"{type(error).__name__}: see the server's log."
        outcome = JobOutcome(error=reason, exit_code=(expected or HarnessError).exit_code)
    finally:
        logger.removeHandler(messages)
    outcome.messages = [redacted(line) for line in messages.lines]
    return outcome


def _evaluate(spec: JobSpec, deployment: Deployment, progress: Progress) -> Run:
    order, team, upload, out = spec
    if Run(out).finished:  # by an attempt that was killed before it could say so
        return Run(out)
    deployment.admit(order, upload is not None, team)  # the offer may have changed with a restart
    keywords: dict[str, Any] = {"out": out}
    file = None
    if upload:
        write_atomically(file := stored_at(out.parent, upload.name), [upload.content])
        keywords["name"] = Path(upload.name).stem
    if order.character:
        keywords |= JobOptions.given_in(order) | ({"logs": file} if file else {})
        character = deployment.settings.characters[order.character]
        return execute(plan_audit(character, order.model, keywords, progress), with_report=False)
    task = order.task or ""
    keywords |= deployment.keywords(order) | {
        "dataset": deployment.dataset(order),
        "progress": progress,
    }
    if file is None:
        return api.run(task, order.model or "", **keywords)
    if deployment.settings.hidden_test:
        refuse_references(file)
    return api.score(task, file, **keywords)


def _sign(run: Run, team: Team) -> None:
    """Write a named team into its run's manifest, where a leaderboard finds it."""
    if not team.is_owner:
        provider = run.manifest.provider | {"team": team.name}
        manifest = run.manifest.model_copy(update={"provider": provider})
        write_json(run.path / MANIFEST, manifest)


@contextmanager
def _progress(pipe: Connection, label: str, total: int) -> Iterator[Advance]:
    done, reported = 0, 0.0

    def advance(count: int) -> None:
        nonlocal done, reported
        done += count
        if done == total or time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            reported = time.monotonic()
            pipe.send(JobProgress(label=label, done=done, total=total))

    advance(0)
    yield advance


class _Messages(logging.Handler):
    """Collects the first log messages of a job, except those that are for the operator."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if not record.name.startswith("harness.service") and len(self.lines) < _MAX_MESSAGES:
            self.lines.append(record.getMessage())
