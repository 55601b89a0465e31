"""A worker process. It runs one job after another, and tells the server over a pipe."""

import logging
import multiprocessing
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from harness import api
from harness.errors import HarnessError
from harness.service.deployment import Deployment
from harness.service.hidden import refuse_references
from harness.service.options import TOKEN, ServiceConfig
from harness.service.schema import JobOutcome, JobProgress, Order
from harness.service.store import Upload
from harness.store.reader import Run, turns_and_failure
from harness.util.atomic import write_atomically
from harness.util.lock import hold
from harness.util.progress import Advance, Progress

_MAX_MESSAGES = 50
_MAX_CHARACTERS = 2000
_SECONDS_BETWEEN_REPORTS = 0.1
_SUFFIX = re.compile(r"\.[a-z]{1,6}")
_LOCAL_ADVICE = re.compile(r"(?<=\.) [^.]*(?:--out|same command)[^.]*\.")

log = logging.getLogger(__name__)


class JobSpec(NamedTuple):
    order: Order
    upload: Upload | None
    run: Path
    """The run's folder. The one above it is the job's."""


class JobFinished(NamedTuple):
    outcome: JobOutcome
    retire: bool
    """Whether a model was loaded. Only the end of its process frees all of a model's memory."""


def work(pipe: Connection, settings: ServiceConfig) -> None:
    # Sent to the whole process group, these are the server's to handle, and no crash of a job.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.environ.pop(TOKEN, None)
    Thread(target=_die_with_server, daemon=True).start()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("harness").setLevel(logging.INFO)
    deployment = Deployment(settings)
    with suppress(EOFError):  # the server has closed the pipe
        while True:
            outcome = run_job(pipe.recv(), deployment, partial(_progress, pipe))
            pipe.send(JobFinished(outcome, retire="torch" in sys.modules))


def run_job(spec: JobSpec, deployment: Deployment, progress: Progress) -> JobOutcome:
    """Run a job. The log gets every detail, and the outcome only what a client may know."""
    hidden, messages = deployment.settings.hidden_test, _Messages()
    # Only the plan's messages are sure to quote no dialogue.
    logger = logging.getLogger("harness.evaluation.plan" if hidden else "harness")
    logger.addHandler(messages)
    file = _file(spec)

    def redacted(text: str) -> str:
        if spec.upload:
            text = text.replace(str(file), spec.upload.name)
        return _LOCAL_ADVICE.sub("", deployment.redactor.text(text[:_MAX_CHARACTERS]))

    try:
        # A killed server's worker may need a moment more to end, and holds this lock until then.
        with hold(spec.run.parent, wait=True):
            run = _evaluate(spec, deployment, progress)
        rounds, unanswered = ({}, None) if hidden else turns_and_failure(run)
        outcome = JobOutcome(rounds=rounds, unanswered=unanswered and redacted(unanswered))
    except Exception as error:
        expected = isinstance(error, HarnessError)
        log.error("Job %s failed: %s", file.parent.name, error, exc_info=not expected)
        # Once work has begun, a model's server or a scorer may quote what it was given.
        plain = expected and not (hidden and spec.run.exists())
        outcome = JobOutcome(
            error=redacted(str(error))
            if plain
            else f"{type(error).__name__}: see the server's log.",
            exit_code=(error if isinstance(error, HarnessError) else HarnessError).exit_code,
        )
    finally:
        logger.removeHandler(messages)
    outcome.messages = [redacted(line) for line in messages.lines]
    return outcome


def _evaluate(spec: JobSpec, deployment: Deployment, progress: Progress) -> Run:
    order, upload, out = spec
    if Run(out).finished:  # by an attempt that was killed before it could say so
        return Run(out)
    deployment.admit(order, upload is not None)  # the offer may have changed with a restart
    keywords = deployment.keywords(order)
    keywords.update(out=out, dataset=deployment.dataset(order))
    if upload is None:
        return api.run(order.task, order.model or "", progress=progress, **keywords)
    file = _file(spec)
    write_atomically(file, [upload.content])
    if deployment.settings.hidden_test:
        refuse_references(file)
    keywords.setdefault("name", Path(upload.name).stem)
    return api.score(order.task, file, progress=progress, **keywords)


def _file(spec: JobSpec) -> Path:
    """Return the upload's path. It keeps only the ending of the client's name, for the format."""
    suffix = Path(spec.upload.name).suffix.lower() if spec.upload else ""
    return spec.run.with_name("predictions" + (suffix if _SUFFIX.fullmatch(suffix) else ""))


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


def _die_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)
