"""`harness run`, `score`, `simulate` and `prompts`."""

import json
from pathlib import Path
from typing import Annotated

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
    from harness import api
    from harness.cli.report import report, report_usage_estimate

    keywords = options.given()
    if dry_run:
        report_usage_estimate(api.dry_run(task, model, **keywords), as_json)
    else:
        report(api.run(task, model, progress=progress, **keywords), as_json)


def score(
    task: TaskFlag,
    predictions: Annotated[
        Path, typer.Option(help="JSON Lines, a JSON array, CSV, TSV, or one reply a line.")
    ],
    options: ScoreOptions,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate replies that were made elsewhere."""
    from harness import api
    from harness.cli.report import report, report_usage_estimate

    keywords = options.given()
    if dry_run:
        report_usage_estimate(api.dry_run(task, predictions=predictions, **keywords), as_json)
    else:
        report(api.score(task, predictions, progress=progress, **keywords), as_json)


def simulate(
    task: TaskFlag,
    model: ModelFlag,
    options: SimulateOptions,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate a model in live conversations with a simulated user."""
    from harness import api
    from harness.cli.report import report, report_usage_estimate

    keywords = options.given()
    keywords["user"] = options.user  # even if missing, as it marks a dry run as a simulation
    if dry_run:
        report_usage_estimate(api.dry_run(task, model, **keywords), as_json)
    else:
        report(api.simulate(task, model, progress=progress, **keywords), as_json)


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
