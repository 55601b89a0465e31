"""Builds a board from run folders, and writes it in the format of each file's name."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from harness.data import config
from harness.errors import InputError
from harness.report.table import Table
from harness.stats.formatting import MISSING
from harness.util.atomic import require_replaceable, save
from harness.util.version import __version__

from .entries import Member, load_members
from .exports import EXPORTS, FILE_KINDS
from .grouping import League, make_leagues
from .model import Board, Ranking
from .options import BoardOptions
from .page import to_html
from .privacy import is_public
from .reported import reported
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
    members = load_members([path.expanduser() for path in paths] or [stored])
    leagues = make_leagues(members, options)
    board = make_board(leagues, options)
    asked = board if options.reported else board.model_copy(update={"reported": []})
    for output in outputs:
        if write := EXPORTS.get(output.suffix.lower()):
            text = write(asked)
        else:
            text = to_html(board, leagues, options.transcripts, options.reported)
        save(output, text, FILE_KINDS[output.suffix.lower()])
    if any(output.suffix.lower() not in EXPORTS for output in outputs):
        log.info(_what_is_quoted(members, options.transcripts))
    return asked


def _what_is_quoted(members: Sequence[Member], asked: int | None) -> str:
    if asked == 0:
        return "The page has no dialogue text."
    if all(is_public(member.run) for member in members):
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


def make_board(leagues: Sequence[League], options: BoardOptions) -> Board:
    tables = [
        make_table(
            ours, [e for other in leagues if other is not ours for e in other.entries], options
        )
        for ours in leagues
    ]
    tasks = {table.task for table in tables}
    return Board(
        title=options.title,
        created=datetime.now(UTC).replace(microsecond=0),
        version=__version__,
        tables=tables,
        reported=reported(tasks, options.columns),
        overview=_overview(tables) if len(tasks) > 1 else None,
    )


def _overview(tables: Sequence[Ranking]) -> Table:
    """Tabulate each model's headline in each table, by the models' names."""
    rows: dict[str, list[str]] = {}
    headings = []
    for place, table in enumerate(tables):
        column = next(column for column in table.columns if column.name == table.ranked_by)
        data = "" if table.origin in ("official", "custom") else f", {table.origin_label.lower()}"
        headings.append(f"{table.title}{data}: {column.heading}")
        for row in table.rows:
            if cell := row.cells.get(column.name):
                text = f"{cell.text} ({cell.rank})" if cell.rank else cell.text
                rows.setdefault(row.name, [MISSING] * len(tables))[place] = text
    return Table(
        title="Models by tasks",
        note="Each table's headline, with the model's rank there in brackets.",
        columns=["Model", *headings],
        rows=[[name, *cells] for name, cells in rows.items()],
    )
