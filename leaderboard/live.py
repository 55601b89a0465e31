"""The board that `harness serve` shows. Each run is read once, however often it is drawn."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from harness.errors import InputError
from harness.service.boards import Censor
from harness.store.reader import Run

from .board import make_board
from .entries import Entry, group
from .exports import EXPORTS
from .model import Board
from .options import BoardOptions
from .page import to_html

log = logging.getLogger(__name__)


class LiveBoard:
    def __init__(self, censor: Censor) -> None:
        self.censor = censor
        self._entries: dict[Path, Entry | None] = {}

    def render(self, runs: Mapping[Path, str], form: str, transcripts: bool, version: str) -> str:
        known, options = self._entries, BoardOptions()
        self._entries = {p: known[p] if p in known else _read(p, runs[p]) for p in runs}
        distinct: dict[object, Entry] = {}
        for entry in filter(None, self._entries.values()):
            distinct.setdefault(_identity(entry), entry)
        groups = group(list(distinct.values())[::-1])
        content = make_board(groups, options.title).model_copy(update={"reported": []})
        board = Board.model_validate(self.censor(content.model_dump(mode="json")))
        if form != "html":
            return EXPORTS[f".{form}"](board)
        return to_html(board, groups, options.transcripts * transcripts, False, version)


def _read(path: Path, command: str) -> Entry | None:
    try:
        return replace(Entry.of(Run(path)), submitted=command)
    except (InputError, OSError) as error:
        log.warning("Skipping %s: %s", path, error)
        return None


def _identity(entry: Entry) -> object:
    """Equal for jobs that repeat each other. A remote model's runs never do."""
    key = entry.run.manifest.run
    signatures = frozenset(result.signature for result in entry.results.values())
    return entry.run.path if key.remote else (key.hash, signatures)
