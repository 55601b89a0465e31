"""Builds a board from run folders, and writes it in the format of each file's name."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from harness import __version__, config
from harness.atomic import save
from harness.errors import InputError

from .entries import Entry, group, load_entries
from .exports import EXPORTS
from .model import Board
from .options import BoardOptions
from .page import to_html
from .reported import reported
from .tables import make_table

_PAGES = (".html", ".htm")


def export(paths: Sequence[Path], outputs: Sequence[Path], options: BoardOptions) -> Board:
    """`paths` are run folders or folders of them. Default: the runs under `HARNESS_HOME`."""
    for output in outputs:
        if output.suffix.lower() not in (*_PAGES, *EXPORTS):
            raise InputError(f"--out {output} must end in .html, {', '.join(EXPORTS)}.")
    entries = load_entries([path.expanduser() for path in paths] or [_stored_runs()])
    groups = group(entries)
    board = make_board(groups, options.title)
    asked = board if options.reported else board.model_copy(update={"reported": []})
    for output in outputs:
        if output.suffix.lower() in _PAGES:
            text = to_html(board, groups, options.transcripts, options.reported)
        else:
            text = EXPORTS[output.suffix.lower()](asked)
        save(output.expanduser(), text)
    return asked


def make_board(groups: Sequence[Sequence[Entry]], title: str) -> Board:
    everyone = [entry for members in groups for entry in members]
    tables = []
    for members in groups:
        inside = {entry.run.path for entry in members}
        tables.append(make_table(members, [e for e in everyone if e.run.path not in inside]))
    return Board(
        title=title,
        created=datetime.now(UTC).replace(microsecond=0),
        version=__version__,
        tables=tables,
        reported=reported({table.task for table in tables}),
    )


def _stored_runs() -> Path:
    if not (folder := config.home() / "runs").is_dir():
        raise InputError(f"There are no runs in {folder} yet. Make one with: harness run")
    return folder
