"""`harness compare`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.console import progress
from harness.cli.flags import JsonFlag
from harness.comparison.options import CompareOptions


def compare(
    a: Annotated[Path, typer.Argument(help="A run folder.")],
    b: Annotated[Path, typer.Argument(help="Another, on the same dialogues.")],
    options: CompareOptions,
    as_json: JsonFlag = False,
) -> None:
    """Show what changed between two runs, with paired intervals and p-values."""
    from harness.cli.report import report_comparison
    from harness.comparison.compare import compare as compare_runs

    report_comparison(compare_runs(a, b, progress=progress, **options.given()), a, b, as_json)
