"""The figures that the papers publish, digit for digit."""

import tomllib
from collections.abc import Collection
from pathlib import Path

from harness.data.files import read_text

from .model import Panel, Reported
from .titles import title

_FILE = Path(__file__).parent / "assets" / "reported.toml"


def reported(tasks: Collection[str]) -> list[Reported]:
    """The papers' tables for these tasks."""
    found = []
    for table in tomllib.loads(read_text(_FILE))["table"]:
        rows = {model: figures.split() for model, figures in table["rows"].items()}
        headings = list(table["columns"].values())
        scales = [100 if heading.endswith("(%)") else 1 for heading in headings]
        values = {
            model: {
                metric: round(float(figure) / scale, 6)
                for metric, figure, scale in zip(table["columns"], figures, scales, strict=True)
            }
            for model, figures in rows.items()
        }
        panel = Panel(
            title=f"Reported, not measured here: {title(table['tasks'][0])}",
            note=f"From {table['source']}. {table['note']}",
            columns=["Model", *headings],
            rows=[[model, *figures] for model, figures in rows.items()],
        )
        found += [
            Reported(task=task, source=table["source"], values=values, panel=panel)
            for task in table["tasks"]
            if task in tasks
        ]
    return found
