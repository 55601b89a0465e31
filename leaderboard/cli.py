"""`harness leaderboard`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.console import say
from harness.cli.flags import JsonFlag
from harness.util.text import counted

from .options import BoardOptions


def leaderboard(
    options: BoardOptions,
    runs: Annotated[
        list[Path] | None,
        typer.Argument(help="Run folders, or folders of them. Default: all stored runs."),
    ] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            help="An .html, .csv, .md, .tex or .json file. Repeatable. Default: board.html."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Export runs as a self-contained HTML leaderboard, or as CSV, Markdown, LaTeX or JSON."""
    from .board import export
    from .exports import to_json

    outputs = out or ([] if as_json else [Path("board.html")])
    board = export(runs or [], outputs, options)
    if as_json:
        print(to_json(board), end="")
    for output in outputs:
        say(f"Saved {counted(board.runs, 'run')} in {output}")
