"""The leaderboard of the jobs that are done. A plugin draws it, anew after each job."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

from harness.hashing import fingerprint
from harness.plugins.registry import Registry
from harness.service.disclosure import Disclosure
from harness.service.schema import JobStatus
from harness.service.store import Store

Format = Literal["html", "json", "csv", "md"]
MEDIA_TYPES: dict[Format, str] = {
    "html": "text/html",
    "json": "application/json",
    "csv": "text/csv",
    "md": "text/markdown",
}


class Painter(Protocol):
    def render(
        self, runs: Mapping[Path, str], form: str, transcripts: int | None, version: str
    ) -> str:
        """`runs` has each folder's command, the newest first. The page watches for a new ETag.

        `transcripts` is the most dialogues to quote. None quotes public data only.
        """


Censor = Callable[[Any], Any]
"""Takes a board's JSON, and returns as much of it as may be shown."""

BOARDS: Registry[Callable[[Censor], Painter]] = Registry("leaderboard", "harness.boards")


class Boards:
    """Not for several threads at once."""

    def __init__(self, store: Store, disclosure: Disclosure, transcripts: int | None) -> None:
        self.store, self.hidden, self.transcripts = store, disclosure.hidden, transcripts
        self._painter = BOARDS.get("live")(disclosure.json)
        self._kept: dict[tuple[Format, int | None], tuple[str, str]] = {}

    def get(self, form: Format, trusted: bool) -> tuple[str, str]:
        """Its version, and its text."""
        transcripts = self.transcripts if trusted and not self.hidden else 0
        done = self.store.done()
        version = f'"{fingerprint([sorted(done), form, transcripts])}"'
        kept = self._kept.get((form, transcripts))
        if not kept or kept[0] != version:
            jobs = self.store.jobs("done", limit=-1)
            runs = {self.store.run_folder(job.id): _command(job) for job in jobs}
            text = self._painter.render(runs, form, transcripts, version)
            kept = self._kept[form, transcripts] = version, text
        return kept


def _command(job: JobStatus) -> str:
    words = ["harness", "submit", "--url", "URL"]
    for name, value in ({"task": None} | job.order | {"predictions": job.file}).items():
        if value is not None:
            words += [f"--{name.replace('_', '-')}", *[str(value)] * (value is not True)]
    return shlex.join(words)
