"""`harness run`, `score`, `simulate` and `prompts`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.cli.flags import JsonFlag, ModelFlag, TaskFlag
from harness.cli.study import (
    InstructionsFlag,
    ModelsFlag,
    SeedsFlag,
    TasksFlag,
    estimate_study,
    run_or_study,
)
from harness.errors import InputError
from harness.options import PromptOptions, RunOptions, ScoreOptions, SimulateOptions

DryRunFlag = Annotated[
    bool,
    typer.Option(
        "--dry-run",
        help="Count the requests and tokens that it would take, and send none.",
        rich_help_panel="API models",
    ),
]


def run(
    task: TasksFlag,
    model: ModelsFlag,
    options: RunOptions,
    seed: SeedsFlag = None,
    instructions: InstructionsFlag = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate models on tasks. The same command resumes an interrupted run or study."""
    axes = {"task": task, "model": model, "seed": seed, "instructions": instructions}
    _evaluate("run", dry_run, as_json, axes | options.given())


def score(
    options: ScoreOptions,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[RUN]", help="A stored run to add metrics to.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="See: harness list tasks.")] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(
            help="JSON Lines, a JSON array, CSV, TSV, or one reply a line. "
            "Default: the replies in --data."
        ),
    ] = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate replies that were made elsewhere, or add metrics to a stored run."""
    if (folder is None) == (task is None):
        raise InputError("Name either a stored run's folder, or a --task.")
    what = {"task": task or folder, "predictions": predictions}
    _evaluate("score", dry_run, as_json, what | options.given())


def simulate(
    task: TasksFlag,
    model: ModelsFlag,
    options: SimulateOptions,
    seed: SeedsFlag = None,
    instructions: InstructionsFlag = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate models in live conversations with a simulated user."""
    axes = {"task": task, "model": model, "seed": seed, "instructions": instructions}
    user = {"user": options.user}  # even None marks a dry run as a simulation
    _evaluate("simulate", dry_run, as_json, axes | options.given() | user)


def prompts(task: TaskFlag, model: ModelFlag, options: PromptOptions) -> None:
    """Print exactly what the model is given, as JSON lines."""
    from harness import api

    for (dialogue, round_), prompt in api.prompts(task, model, options):
        line = {
            "dialogue_id": dialogue,
            "round": round_,
            "prompt": prompt.text,
            "continuations": prompt.continuations,
            "truncated": prompt.truncated,
        }
        print(json.dumps(line))


def _evaluate(function: str, dry_run: bool, as_json: bool, arguments: dict[str, Any]) -> None:
    """Call the API's function of that name, or estimate its usage, and print the outcome."""
    from harness import api
    from harness.cli.report import report

    if dry_run:
        estimate_study(api.dry_run, as_json, arguments)
    else:
        run_or_study(getattr(api, function), report, as_json, arguments)
