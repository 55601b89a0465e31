"""The leaderboard of the jobs that are done. A plugin draws it, anew after each job."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

from harness.hashing import fingerprint
from harness.options import shell_command
from harness.plugins.registry import Registry
from harness.service.redaction import Redactor
from harness.service.schema import JobStatus
from harness.service.store import Store

Format = Literal["html", "json", "csv", "md"]
MEDIA_TYPES: dict[Format, str] = {
    "html": "text/html",
    "json": "application/json",
    "csv": "text/csv",
    "md": "text/markdown",
}
Redact = Callable[[Any], Any]
"""Takes a board's JSON, and returns as much of it as may be shown."""


class BoardRenderer(Protocol):
    """Draws the leaderboard. A plugin is a class or function that makes one from a `Redact`."""

    def render(
        self, runs: Mapping[Path, str], form: str, transcripts: int | None, version: str
    ) -> str:
        """Return the board in one `Format`. `runs` has each folder's command, the newest first.

        `transcripts` is the most dialogues to quote, where None means public data only. `version`
        is the response's ETag, with which a page can ask for a newer board.
        """


BOARDS: Registry[Callable[[Redact], BoardRenderer]] = Registry("leaderboard", "harness.boards")


class BoardCache:
    """Keeps each form of the board until another job is done. It is not thread-safe."""

    def __init__(self, store: Store, redactor: Redactor) -> None:
        self._store, self._renderer = store, BOARDS.get(store.options.board)(redactor.json)
        self._kept: dict[tuple[Format, int | None], tuple[str, str]] = {}

    def get(self, form: Format, trusted: bool) -> tuple[str, str]:
        """Return the board's ETag and its text."""
        options = self._store.options
        transcripts = options.transcripts if trusted and not options.hidden_test else 0
        version = f'"{fingerprint([sorted(self._store.done()), form, transcripts, options.board])}"'
        kept = self._kept.get((form, transcripts))
        if not kept or kept[0] != version:
            jobs = self._store.jobs("done", limit=-1)
            runs = {self._store.run_folder(job.id): _command(job) for job in jobs}
            text = self._renderer.render(runs, form, transcripts, version)
            kept = self._kept[form, transcripts] = version, text
        return kept


def _command(job: JobStatus) -> str:
    options = {"url": "URL", "task": None, **job.order, "predictions": job.file}
    return shell_command("submit", options)
