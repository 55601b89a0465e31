"""The contract for the plugin that draws a service's leaderboard."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from harness.plugins.registry import Registry
from harness.service.schema import Challenge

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


@runtime_checkable
class SupportsChallenges(Protocol):
    """A `BoardRenderer` that follows the organiser's titles and ranking metrics."""

    def set_challenges(self, challenges: Mapping[str, Challenge], hidden: bool) -> None:
        """Take the challenges by task, and whether this is a hidden test, before any `render`."""


BOARDS: Registry[Callable[[Redact], BoardRenderer]] = Registry("leaderboard", "harness.boards")
