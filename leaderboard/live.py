"""The board that `harness serve` shows. Each run is read once, however often it is drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.plugins import registry
from harness.service.boards import Redact
from harness.store.reader import Run

from .board import make_board
from .entries import Entry, group, read_or_skip
from .exports import EXPORTS
from .model import Board
from .options import BoardOptions
from .page import to_html

LATEST = 500
BEST = 20
"""The board has the latest jobs, and of the older ones those that are best by some metric."""

Scores = dict[tuple[str, ...], float]
"""A run's values, signed so that more is better, each under what makes it comparable."""


class LiveBoard:
    """The built-in `BoardRenderer`."""

    def __init__(self, redact: Redact) -> None:
        self.redact = redact
        self._entries: dict[Path, Entry | None] = {}
        self._scores: dict[Path, Scores] = {}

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
        board = Board.model_validate(self.redact(content.model_dump(mode="json")))
        if form != "html":
            return EXPORTS[f".{form}"](board)
        return to_html(board, groups, transcripts, False, version)

    def _best(self, paths: Sequence[Path]) -> list[Path]:
        known = self._scores
        self._scores = {
            p: known[p] if p in known else read_or_skip(_scores, Run(p)) or {} for p in paths
        }
        leaders: dict[tuple[str, ...], dict[float, Path]] = {}
        for path, scores in self._scores.items():
            for key, score in scores.items():
                leaders.setdefault(key, {})[score] = path  # of equals, the first to get there
        best = {found[score] for found in leaders.values() for score in sorted(found)[-BEST:]}
        return [path for path in paths if path in best]


def _scores(run: Run) -> Scores:
    key, results, known = run.manifest.run, run.results.metrics, registry.METRICS.all()
    return {
        (key.task, key.dialogues, key.instructions, result.signature): (
            result.value if known[name].higher_is_better else -result.value
        )
        for name, result in results.items()
        if name in known and result.value is not None
    }


def _read(path: Path, command: str) -> Entry | None:
    entry = read_or_skip(Entry.of, Run(path))
    return entry and replace(entry, submitted=command)


def _identity(entry: Entry) -> object:
    """Return a key that is equal for jobs that repeat each other. Remote runs never do."""
    key = entry.run.manifest.run
    scorings = frozenset((found.signature, *found.served) for found in entry.scorings.values())
    return entry.run.path if key.remote else (key.hash, scorings)
