"""The one table with which a study ends."""

from collections.abc import Sequence

from harness.comparison.seeds import group_by_seed, group_name, pooled
from harness.comparison.series import leading_first
from harness.plugins import registry
from harness.report.table import Table
from harness.stats.formatting import MISSING, format_interval, format_mean, label, with_interval
from harness.store.reader import Run

_LEGEND = "Means ± standard deviations over seeds, with 95% intervals over dialogues and seeds."


def study_table(runs: Sequence[Run], most: int | None = None) -> tuple[Table, int]:
    """A row for each group of seeds, and how many of its columns are labels.

    `most` limits each task's metrics to so many leading ones.
    """
    groups = sorted(group_by_seed(runs), key=lambda group: group[0].results.task)
    names = list(dict.fromkeys(n for r in runs for n in leading_first(r.results.metrics)[:most]))
    rows = []
    for group in groups:
        first = group[0]
        row = {
            "Task": first.results.task,
            "Model": group_name(group),
            "Instructions": str(first.manifest.options.get("instructions", "default")),
            "Seeds": str(len(group)),
        }
        rows.append(row | {label(n, registry.METRICS.get(n)): _cell(group, n) for n in names})
    dull = {"Instructions"} if len({row["Instructions"] for row in rows}) == 1 else set()
    columns = [name for name in rows[0] if name not in dull]
    results = [item for run in runs for item in run.results.metrics.items() if item[0] in names]
    notes = dict.fromkeys(
        f"{name}: {found.qualifier}." for name, found in results if found.qualifier
    )
    validity = [f"{n}: {text}" for n in names if (text := registry.METRICS.get(n).validity)]
    note = " ".join([_LEGEND, *notes, *validity])
    table = Table(
        columns=columns, rows=[[row[name] for name in columns] for row in rows], note=note
    )
    return table, 3 - len(dull)


def _cell(group: Sequence[Run], name: str) -> str:
    metric, found = registry.METRICS.get(name), pooled(group, name)
    if found.value is None:
        return MISSING
    mean = format_mean(found.value, found.spread, metric)
    cell = with_interval(mean, format_interval(found, metric))
    return cell if all(run.results.complete for run in group) else f"{cell}, incomplete"
