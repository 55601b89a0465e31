"""The board that `harness serve` shows. Each run is read once, however often it is drawn."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import InputError
from harness.plugins import registry
from harness.service.boards import Censor
from harness.store.reader import Run

from .board import make_board
from .entries import Entry, group
from .exports import EXPORTS
from .model import Board
from .options import BoardOptions
from .page import to_html

LATEST = 500
BEST = 20
"""The board has the latest jobs, and of the older ones those that are best by some metric."""

Merits = dict[tuple[str, ...], float]
"""A run's values, signed so that more is better, each under what makes it comparable."""

log = logging.getLogger(__name__)


class LiveBoard:
    def __init__(self, censor: Censor) -> None:
        self.censor = censor
        self._entries: dict[Path, Entry | None] = {}
        self._merits: dict[Path, Merits] = {}

    def render(
        self, runs: Mapping[Path, str], form: str, transcripts: int | None, version: str
    ) -> str:
        known, options = self._entries, BoardOptions(transcripts=transcripts)
        paths = list(runs)
        shown = paths[:LATEST] + self._best(paths[LATEST:])
        self._entries = {p: known[p] if p in known else _read(p, runs[p]) for p in shown}
        distinct: dict[object, Entry] = {}
        for entry in filter(None, self._entries.values()):
            distinct.setdefault(_identity(entry), entry)
        groups = group(list(distinct.values())[::-1], options)
        content = make_board(groups, options.title).model_copy(update={"reported": []})
        board = Board.model_validate(self.censor(content.model_dump(mode="json")))
        if form != "html":
            return EXPORTS[f".{form}"](board)
        return to_html(board, groups, transcripts, False, version)

    def _best(self, paths: Sequence[Path]) -> list[Path]:
        known = self._merits
        self._merits = {path: known[path] if path in known else _merits(path) for path in paths}
        contests: dict[tuple[str, ...], dict[float, Path]] = {}
        for path, merits in self._merits.items():
            for contest, merit in merits.items():
                contests.setdefault(contest, {})[merit] = path  # of equals, the first to get there
        best = {found[merit] for found in contests.values() for merit in sorted(found)[-BEST:]}
        return [path for path in paths if path in best]


def _merits(path: Path) -> Merits:
    run, known = Run(path), registry.METRICS.all()
    try:
        key, results = run.manifest.run, run.results.metrics
    except (InputError, OSError) as error:
        log.warning("Skipping %s: %s", path, error)
        return {}
    return {
        (key.task, key.dialogues, key.instructions, result.signature): (
            result.value if known[name].higher_is_better else -result.value
        )
        for name, result in results.items()
        if name in known and result.value is not None
    }


def _read(path: Path, command: str) -> Entry | None:
    try:
        return replace(Entry.of(Run(path)), submitted=command)
    except (InputError, OSError) as error:
        log.warning("Skipping %s: %s", path, error)
        return None


def _identity(entry: Entry) -> object:
    """Equal for jobs that repeat each other. A remote model's runs never do."""
    key = entry.run.manifest.run
    scorings = frozenset((found.signature, *found.served) for found in entry.scorings.values())
    return entry.run.path if key.remote else (key.hash, scorings)
