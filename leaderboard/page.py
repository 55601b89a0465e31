"""The HTML page: data, styles and script in one file that asks the network for nothing."""

from collections.abc import Sequence
from pathlib import Path

from harness.report.page import render_page, to_script

from .entries import Entry
from .model import Board
from .privacy import dialogues_to_show
from .transcripts import transcripts

TRANSCRIPT_BYTES = 9_000_000
"""For all tables together."""

_TEMPLATE = Path(__file__).parent / "assets" / "board.html"
_SCRIPTS = ("dom", "ranking", "plot", "contests", "transcripts", "main")


def to_html(
    board: Board,
    groups: Sequence[Sequence[Entry]],
    asked: int | None,
    reported: bool,
    version: str = "",
) -> str:
    """`groups` has each table's runs, and `asked` is the number of dialogues to quote, if given.

    `reported` shows the papers' figures from the start. A page that is served has its ETag as its
    `version`, and asks its server for a newer one.
    """
    stories = []
    for table, entries in zip(board.tables, groups, strict=True):
        named = {entry.name: entry for entry in entries}
        ordered = [named[row.name] for row in table.rows]
        most = dialogues_to_show([entry.run for entry in entries], asked)
        budget = TRANSCRIPT_BYTES // len(groups)
        stories.append(to_script(transcripts(table, ordered, most, budget) if most else None))
    return render_page(
        _TEMPLATE,
        [*_SCRIPTS, "live"] if version else _SCRIPTS,
        version=version,
        board=board,
        runs=sum(map(len, groups)),
        reported=reported,
        data=to_script(board),
        transcripts=stories,
    )
