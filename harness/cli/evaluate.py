"""`harness run`, `score`, `simulate` and `prompts`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.cli.console import progress
from harness.cli.flags import JsonFlag, ModelFlag, TaskFlag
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
    task: TaskFlag,
    model: ModelFlag,
    options: RunOptions,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate a model on a task. The same command resumes an interrupted run."""
    _evaluate("run", dry_run, as_json, task=task, model=model, **options.given())


def score(
    task: TaskFlag,
    options: ScoreOptions,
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
    """Evaluate replies that were made elsewhere."""
    _evaluate("score", dry_run, as_json, task=task, predictions=predictions, **options.given())


def simulate(
    task: TaskFlag,
    model: ModelFlag,
    options: SimulateOptions,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate a model in live conversations with a simulated user."""
    keywords = options.given() | {"user": options.user}  # even None marks a dry run's kind
    _evaluate("simulate", dry_run, as_json, task=task, model=model, **keywords)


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


def _evaluate(function: str, dry_run: bool, as_json: bool, **arguments: Any) -> None:
    """Call the API's function of that name, or estimate its usage, and print the outcome."""
    from harness import api
    from harness.cli.report import report
    from harness.cli.usage import report_usage_estimate

    if dry_run:
        report_usage_estimate(api.dry_run(**arguments), as_json)
    else:
        report(getattr(api, function)(progress=progress, **arguments), as_json)
