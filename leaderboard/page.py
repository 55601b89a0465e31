"""The HTML page: data, styles and script in one file that asks the network for nothing."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from harness.data.files import read_text

from .entries import Entry
from .model import Board
from .script import to_script
from .transcripts import transcripts

TRANSCRIPT_BYTES = 9_000_000
"""For all tables together."""

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("dom", "ranking", "plot", "transcripts", "main")


def to_html(board: Board, groups: Sequence[Sequence[Entry]], most: int, reported: bool) -> str:
    """`groups` has each table's runs. `reported` shows the papers' figures from the start."""
    stories = []
    for table, entries in zip(board.tables, groups, strict=True):
        named = {entry.name: entry for entry in entries}
        ordered = [named[row.name] for row in table.rows]
        budget = TRANSCRIPT_BYTES // len(groups)
        stories.append(to_script(transcripts(table, ordered, most, budget) if most else None))
    style = read_text(_ASSETS / "board.css")
    script = "\n".join(read_text(_ASSETS / f"{name}.js") for name in _SCRIPTS)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(read_text(_ASSETS / "board.html")).render(
        board=board,
        runs=sum(map(len, groups)),
        reported=reported,
        data=to_script(board),
        transcripts=stories,
        style=style,
        script=script,
        # The script builds the page from text nodes. The policy is a second line of defence.
        policy=f"default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
        f"style-src {_digest(style)}; script-src {_digest(script)}",
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
