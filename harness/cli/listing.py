"""`harness list`."""

import json
import logging
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from harness.cli import console
from harness.cli.flags import JsonFlag
from harness.errors import InputError
from harness.plugins import registry

if TYPE_CHECKING:
    from harness.store.results import Results

Rows = list[dict[str, str]]
log = logging.getLogger(__name__)


def show(
    what: Annotated[
        Literal["tasks", "models", "metrics", "runs"] | None,
        typer.Argument(help="Default: tasks, models and metrics."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the tasks, models, metrics or stored runs."""
    listers = {"tasks": _tasks, "models": _models, "metrics": _metrics, "runs": _runs}
    lists = {kind: listers[kind]() for kind in ([what] if what else ["tasks", "models", "metrics"])}
    if as_json:
        print(json.dumps(lists[what] if what else lists, indent=2))
        return
    for kind, rows in lists.items():
        if rows:
            headings = [column.capitalize() for column in rows[0]]
            console.show_table(headings, [list(row.values()) for row in rows])
            console.show("")
        else:
            console.say(f"There are no {kind} yet.")


def _tasks() -> Rows:
    return [
        {"task": name, "summary": task.summary, "metrics": ", ".join(task.metrics)}
        for name, task in registry.TASKS.all().items()
    ]


def _models() -> Rows:
    from harness.models.names import aliases

    names = {name: spec.model for name, spec in aliases().items()}
    for backend in registry.BACKENDS.all().values():
        names |= backend.names
    return [{"model": name, "summary": summary} for name, summary in names.items()]


def _metrics() -> Rows:
    return [
        {
            "metric": name,
            "better": "higher" if metric.higher_is_better else "lower",
            "summary": metric.summary,
        }
        for name, metric in registry.METRICS.all().items()
    ]


def _runs() -> Rows:
    from harness.data.config import home
    from harness.store.reader import find_runs

    rows = []
    for run in find_runs(home() / "runs"):
        try:
            manifest = run.manifest
            complete = run.finished and run.results.complete
        except InputError as error:
            log.warning("%s", error)
            continue
        rows.append(
            {
                "task": manifest.run.task,
                "model": manifest.run.model,
                "data": f"{len(manifest.data.dialogues)} {manifest.data.origin}",
                "date": f"{manifest.created.astimezone():%Y-%m-%d %H:%M}",
                "seed": str(manifest.run.decoding.seed) if manifest.run.decoding else "",
                "score": _headline(run.results) if run.finished else "",
                "status": "complete" if complete else "incomplete",
                "folder": str(run.path),
            }
        )
    return rows


def _headline(results: Results) -> str:
    """The run's leading metric with its value. One that only describes the replies never leads."""
    from harness.comparison.series import leading_first
    from harness.stats.formatting import format_value

    known = registry.METRICS.all()
    for name in leading_first(results.metrics):
        found = results.metrics[name]
        if name in known and known[name].priority >= 0 and found.value is not None:
            value = format_value(found.value, known[name]) + ("%" if known[name].percent else "")
            return f"{name} {value}" + (f" ({found.qualifier})" if found.qualifier else "")
    return ""
