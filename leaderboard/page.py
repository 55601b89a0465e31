"""The board as an HTML page."""

from collections.abc import Sequence
from pathlib import Path

from harness.report.page import render_page, to_script

from .grouping import League
from .model import Board
from .privacy import dialogues_to_show
from .transcripts import transcripts

TRANSCRIPT_BYTES = 9_000_000
"""The budget for all tables together."""

_TEMPLATE = Path(__file__).parent / "assets" / "board.html"
_SCRIPTS = ("components", "view", "ranking", "plot", "pairwise", "transcripts", "main")


def to_html(
    board: Board, leagues: Sequence[League], asked: int | None, reported: bool, version: str = ""
) -> str:
    """Render the page. `leagues` has each table's runs, and `asked` is `--transcripts`.

    `reported` shows the papers' figures from the start. A page that is served has its ETag as its
    `version`, and asks its server for a newer one.
    """
    limits = [dialogues_to_show([e.run for e in league.entries], asked) for league in leagues]
    budget = TRANSCRIPT_BYTES // max(sum(map(bool, limits)), 1)
    quoted = []
    for table, league, most in zip(board.tables, leagues, limits, strict=True):
        named = {entry.name: entry for entry in league.entries}
        ordered = [named[row.name] for row in table.rows]
        quoted.append(to_script(transcripts(table, ordered, most, budget) if most else None))
    return render_page(
        _TEMPLATE,
        [*_SCRIPTS, "live"] if version else _SCRIPTS,
        connect=bool(version),
        version=version,
        board=board,
        reported=reported,
        data=to_script(board),
        transcripts=quoted,
    )
