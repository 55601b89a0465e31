"""Has the leaderboard drawn in a process of its own, so that a redraw holds up no request."""

import logging
import os
from asyncio import Lock
from multiprocessing.connection import Connection

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from harness.hashing import fingerprint
from harness.options import shell_command
from harness.service.boards import BOARDS, Format, SupportsChallenges
from harness.service.database import Database
from harness.service.deployment import Deployment
from harness.service.options import ServiceConfig
from harness.service.process import ChildProcess
from harness.service.schema import JobStatus
from harness.service.store import Store
from harness.util.version import __version__

NICENESS = 5
"""How far the drawing stands back, on a busy machine, from the server and the jobs."""

_ATTEMPTS = 2
"""A job may be deleted while it is drawn, or the process may have died while it was idle."""

log = logging.getLogger(__name__)


class BoardCache:
    """Keeps each form of the board until the jobs that are done change."""

    def __init__(self, store: Store, deployment: Deployment) -> None:
        self._store, self._settings = store, deployment.settings
        challenges = [challenge.model_dump_json() for challenge in deployment.challenges.values()]
        self._setup = [__version__, self._settings.board, challenges]
        self._kept: dict[tuple[Format, int | None], tuple[str, str]] = {}
        self._child: ChildProcess | None = None
        self._drawing = Lock()

    async def get(self, form: Format, owner: bool) -> tuple[str, str]:
        """Return the board's ETag and its text. Only the owner's quotes anyone's replies."""
        transcripts = self._settings.transcripts if owner and not self._settings.hidden_test else 0
        async with self._drawing:
            return await run_in_threadpool(self._current, form, transcripts)

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _current(self, form: Format, transcripts: int | None) -> tuple[str, str]:
        version = f'"{fingerprint([self._store.done(), form, transcripts, self._setup])}"'
        kept = self._kept.get((form, transcripts))
        if not kept or kept[0] != version:
            kept = self._kept[form, transcripts] = version, self._draw(form, transcripts, version)
        return kept

    def _draw(self, *request: object) -> str:
        for _ in range(_ATTEMPTS):
            child = self._child = self._child or ChildProcess(_draw_boards, self._settings)
            try:
                child.pipe.send(request)
                return str(child.pipe.recv())
            except EOFError, OSError:
                log.warning("The leaderboard's process died: %s.", child.cause_of_death())
                self.close()
        raise HTTPException(503, "The leaderboard could not be drawn. The server's log says why.")


def _draw_boards(pipe: Connection, settings: ServiceConfig) -> None:
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    deployment = Deployment(settings)
    store = Store(Database(deployment.folder))
    renderer = BOARDS.get(settings.board)(deployment.redactor.json)
    if isinstance(renderer, SupportsChallenges):
        renderer.set_challenges(deployment.challenges, settings.hidden_test)
    while True:
        request = pipe.recv()
        # An audit is of its team's own logs or bot, and competes with nothing.
        jobs = (job for job in store.jobs(states=("done",)) if "character" not in job.order)
        runs = {store.run_folder(job.id): _command(job) for job in jobs}
        pipe.send(renderer.render(runs, *request))


def _command(job: JobStatus) -> str:
    options = {"url": "URL", "task": None, **job.order, "predictions": job.file}
    return shell_command("submit", options)
