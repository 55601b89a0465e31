"""Builds a board from run folders, and writes it in the format of each file's name."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from harness.data import config
from harness.errors import InputError
from harness.util.atomic import require_replaceable, save
from harness.util.version import __version__

from .entries import Entry, Groups, group, load_entries
from .exports import EXPORTS, FILE_KINDS
from .model import Board
from .options import BoardOptions
from .page import to_html
from .panels import reported
from .privacy import is_public
from .tables import make_table

log = logging.getLogger(__name__)


def export(paths: Sequence[Path], outputs: Sequence[Path], options: BoardOptions) -> Board:
    """Write the board of the runs under `paths`, or else under `HARNESS_HOME`, to `outputs`."""
    outputs = [output.expanduser() for output in outputs]
    for output in outputs:
        if output.suffix.lower() not in FILE_KINDS:
            raise InputError(f"--out {output} must end in .html, {', '.join(EXPORTS)}.")
        require_replaceable(output, FILE_KINDS[output.suffix.lower()])
    stored = config.home() / "runs"
    if not paths and not stored.is_dir():
        raise InputError(f"There are no runs in {stored} yet. Make one with: harness run")
    entries = load_entries([path.expanduser() for path in paths] or [stored])
    groups = group(entries, options)
    board = make_board(groups, options.title)
    asked = board if options.reported else board.model_copy(update={"reported": []})
    for output in outputs:
        if write := EXPORTS.get(output.suffix.lower()):
            text = write(asked)
        else:
            text = to_html(board, groups, options.transcripts, options.reported)
        save(output, text, FILE_KINDS[output.suffix.lower()])
    if any(output.suffix.lower() not in EXPORTS for output in outputs):
        log.info(_what_is_quoted(entries, options.transcripts))
    return asked


def _what_is_quoted(entries: Sequence[Entry], asked: int | None) -> str:
    if asked == 0:
        return "The page has no dialogue text."
    if all(is_public(entry.run) for entry in entries):
        return "The page has transcripts, all of public data."
    if asked is None:
        return (
            "The page leaves out the text of your own dialogues and instructions. "
            "To read them there, pass --transcripts 100."
        )
    return (
        f"The page has the text of your own dialogues and instructions, up to {asked:,} a table. "
        "To publish it without them, leave out --transcripts."
    )


def make_board(groups: Groups, title: str) -> Board:
    tables = [
        make_table(members, [entry for other in groups if other is not members for entry in other])
        for members in groups
    ]
    return Board(
        title=title,
        created=datetime.now(UTC).replace(microsecond=0),
        version=__version__,
        tables=tables,
        reported=reported({table.task for table in tables}),
    )
