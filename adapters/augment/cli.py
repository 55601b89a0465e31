"""`harness augment`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.console import progress, say, show_table
from harness.cli.flags import JsonFlag, ModelFlag, TaskFlag

from .options import AugmentOptions


def augment(
    task: TaskFlag,
    model: ModelFlag,
    out: Annotated[Path, typer.Option(help="The data folder to write.")],
    options: AugmentOptions,
    as_json: JsonFlag = False,
) -> None:
    """Have a model add a counterfactual sentence to each training dialogue.

    It samples at temperature 0.7 and top-p 0.95. The same command resumes an interrupted one.
    """
    from . import pipeline

    report = pipeline.augment(task, model, out, options, progress)
    if as_json:
        print(report.model_dump_json(indent=2, ensure_ascii=True))
    else:
        show_table(["Statistic", "Value"], report.rows(), numbers=1)
    say(f"Saved in {out}", "dim")
