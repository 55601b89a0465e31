"""The flags that can be repeated to make a study, and what a study prints."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from harness.cli.console import progress, say, show, show_table
from harness.errors import InputError, RunError

if TYPE_CHECKING:
    from harness.evaluation.study import Study
    from harness.provider import Usage
    from harness.store.reader import Run

_REPEAT = "Repeat it for a study."
TasksFlag = Annotated[list[str], typer.Option("--task", help=f"See: harness list tasks. {_REPEAT}")]
ModelsFlag = Annotated[
    list[str], typer.Option("--model", help=f"See: harness list models. {_REPEAT}")
]
SeedsFlag = Annotated[
    list[int] | None, typer.Option("--seed", min=0, help=f"The random seed. Default: 0. {_REPEAT}")
]
InstructionsFlag = Annotated[
    list[Path] | None,
    typer.Option("--instructions", help=f"Another instruction, as text or Jinja. {_REPEAT}"),
]

_LEADING_METRICS = 4


def run_or_study(
    evaluate: Callable[..., Run],
    report: Callable[[Run, bool], None],
    as_json: bool,
    arguments: dict[str, Any],
) -> None:
    """Do and print one run, or a study if some flag was repeated."""
    from harness.evaluation.study import each_run, run_study

    [first, *others] = each_run(arguments)
    if not others:
        report(evaluate(**first, progress=progress), as_json)
        return
    study = run_study(evaluate, arguments | {"progress": progress})
    _report(study, as_json, None if arguments.get("metrics") else _LEADING_METRICS)
    if not study.complete:
        unfinished = len(study.failures) + sum(not run.results.complete for run in study.runs)
        bad_input = not study.runs and all(e.exit_code == 2 for e in study.failures.values())
        raise (InputError if bad_input else RunError)(
            f"{unfinished} of {len(others) + 1} runs failed or are incomplete. "
            "The same command resumes the study."
        )


def estimate_study(
    estimate: Callable[..., dict[str, Usage]], as_json: bool, arguments: dict[str, Any]
) -> None:
    """Print what one run, or all the runs of a study together, would ask of API models."""
    from harness.cli.usage import report_usage_estimate
    from harness.evaluation.study import each_run
    from harness.provider import Usage

    parts = [estimate(**one) for one in each_run(arguments)]
    names = dict.fromkeys(name for part in parts for name in part)
    totals = {name: Usage.total(part.get(name) for part in parts) for name in names}
    report_usage_estimate(totals, as_json)


def _report(study: Study, as_json: bool, most: int | None) -> None:
    from harness.report.study import study_table

    if as_json:
        runs = [{"folder": str(r.path), **r.results.model_dump(mode="json")} for r in study.runs]
        failures = {label: str(error) for label, error in study.failures.items()}
        print(json.dumps({"runs": runs, "failures": failures}, indent=2))
    elif study.runs:
        table, labels = study_table(study.runs, most)
        show_table(table.columns, table.rows, numbers=len(table.columns) - labels)
        show(table.note, "dim")
    for label, error in study.failures.items():
        say(f"{label}: {error}", "red")
    for page in (run.path / "report.html" for run in study.runs):
        if page.exists():
            say(f"Report: {page}")
    if folders := dict.fromkeys(str(run.path.parent) for run in study.runs):
        say(f"Saved in {', '.join(folders)}. harness leaderboard shows every metric.", "dim")
