"""`harness run`, `score` and `prompts`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.console import progress
from harness.cli.flags import JsonFlag, ModelFlag, TaskFlag, command
from harness.options import PromptOptions, RunOptions, ScoreOptions


@command
def run(task: TaskFlag, model: ModelFlag, options: RunOptions, as_json: JsonFlag = False) -> None:
    """Evaluate a model on a task. The same command resumes an interrupted run."""
    from harness import api
    from harness.cli.report import report

    report(api.run(task, model, progress=progress, **RunOptions.given_in(options)), as_json)


@command
def score(
    task: TaskFlag,
    predictions: Annotated[
        Path, typer.Option(help="JSON Lines, a JSON array, CSV, TSV, or one reply a line.")
    ],
    options: ScoreOptions,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate replies that were made elsewhere."""
    from harness import api
    from harness.cli.report import report

    keywords = ScoreOptions.given_in(options)
    report(api.score(task, predictions, progress=progress, **keywords), as_json)


@command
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
