"""Keeps worker processes ready, hands them jobs, and deals with their deaths."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Condition, Event, Thread

from harness.errors import RunError
from harness.service.accounts import Team
from harness.service.database import OWNER
from harness.service.options import ServiceConfig
from harness.service.process import ChildProcess
from harness.service.schema import JobOutcome, JobProgress, JobStatus, Order
from harness.service.store import Store
from harness.service.worker import JobFinished, JobSpec, work

_POLL_SECONDS = 0.1
_PAUSE_SECONDS = 5

log = logging.getLogger(__name__)


class WorkerPool:
    def __init__(self, store: Store, settings: ServiceConfig) -> None:
        self.store, self.settings = store, settings
        self._stages: dict[str, JobProgress] = {}
        self._job_queued, self._closing = Condition(), Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        self.store.recover()
        count = self.settings.workers
        # The first leaves models to the others, so that a file never waits hours for one.
        threads = [
            Thread(target=self._run_worker, args=(n > 0 or count == 1,)) for n in range(count)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._closing.set()
            self.wake()
            for thread in threads:
                thread.join()

    def wake(self) -> None:
        with self._job_queued:
            self._job_queued.notify_all()

    def with_progress(self, job: JobStatus) -> JobStatus:
        stage = self._stages.get(job.id) if job.state == "running" else None
        return job.model_copy(update={"progress": stage})

    def cancel(self, job: JobStatus) -> None:
        """Cancel a job. If it runs, its worker is stopped when its thread next reads the table."""
        outcome = JobOutcome(error="The job was cancelled.", exit_code=RunError.exit_code)
        self.store.end(job.id, "cancelled", outcome)
        if job.state == "queued":
            self.store.tidy(job)

    def _run_worker(self, models: bool) -> None:
        """Feed jobs to one worker after another, until the pool closes.

        Each is started before its job comes, so that no job waits for Python's imports.
        """
        job = None
        while not self._closing.is_set():
            try:
                with closing(ChildProcess(work, self.settings)) as worker:
                    # One that died while idle is no fault of the job, which is kept in hand.
                    while (job := job or self._next(models)) and worker.process.is_alive():
                        if not (reusable := self._supervise(worker, job)):
                            worker.close()
                        self.store.tidy(job)
                        job = None
                        if not reusable:
                            break
            except Exception:  # such as a full disk, which the service has to outlast
                log.exception("A worker could not go on, and will be started again.")
                self._closing.wait(_PAUSE_SECONDS)
        if job:
            self.store.release(job.id)

    def _next(self, models: bool) -> JobStatus | None:
        with self._job_queued:
            while not self._closing.is_set():
                if job := self.store.claim(models):
                    return job
                self._job_queued.wait()
        return None

    def _supervise(self, worker: ChildProcess, job: JobStatus) -> bool:
        """Run a job on the worker, and return whether the worker can take another."""
        order, folder = Order.parse(job.order), self.store.run_folder(job.id)
        try:
            worker.pipe.send(
                JobSpec(order, Team(job.team or OWNER), self.store.upload(job), folder)
            )
            while not self._closing.is_set() and self.store.state(job.id) == "running":
                message = worker.pipe.recv() if worker.pipe.poll(_POLL_SECONDS) else None
                if isinstance(message, JobProgress):
                    self._stages[job.id] = message
                elif isinstance(message, JobFinished):
                    outcome = message.outcome
                    self.store.end(job.id, "failed" if outcome.error else "done", outcome)
                    return not message.retire
            self.store.release(job.id)
        except EOFError, OSError:
            reason = worker.cause_of_death()
            log.warning("The worker of job %s died: %s.", job.id, reason)
            self.store.crashed(job.id, reason)
            self.wake()
        finally:
            self._stages.pop(job.id, None)
        return False
