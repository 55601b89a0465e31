"""The papers' own figures, in the units of the board."""

import tomllib
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness.data.files import read_text
from harness.plugins import registry
from harness.report.table import Table

from .model import Reported
from .titles import title

_FILE = Path(__file__).parent / "assets" / "reported.toml"
_PERCENT = " (%)"


def reported(tasks: Collection[str], chosen: Collection[str] | None) -> list[Reported]:
    """Read the papers' tables for these tasks, digit for digit, with the `chosen` columns only."""
    found = []
    for table in tomllib.loads(read_text(_FILE))["table"]:
        if not (names := [name for name in chosen or table["columns"] if name in table["columns"]]):
            continue
        rows = {model: _values(table, figures) for model, figures in table["rows"].items()}
        values = {model: {name: float(row[name]) for name in names} for model, row in rows.items()}
        headings = (table["columns"][name].removesuffix(_PERCENT) for name in names)
        panel = Table(
            title=f"Reported, not measured here: {title(table['tasks'][0])}",
            note=f"From {table['source']}. {table['note']}",
            columns=["Model", *map(_heading, names, headings, strict=True)],
            rows=[[model, *(_shown(n, row[n]) for n in names)] for model, row in rows.items()],
        )
        found += [
            Reported(task=task, source=table["source"], values=values, panel=panel)
            for task in table["tasks"]
            if task in tasks
        ]
    return found


def _values(table: dict[str, Any], figures: str) -> dict[str, Decimal]:
    """One row's figures, in the units of `results.json`."""
    printed = zip(table["columns"].items(), map(Decimal, figures.split()), strict=True)
    return {
        name: figure.scaleb(-2) if heading.endswith(_PERCENT) else figure
        for (name, heading), figure in printed
    }


def _in_percent(name: str) -> bool:
    return name in (known := registry.METRICS.all()) and known[name].percent


def _heading(name: str, heading: str) -> str:
    return heading + _PERCENT if _in_percent(name) else heading


def _shown(name: str, value: Decimal) -> str:
    return f"{value.scaleb(2) if _in_percent(name) else value:f}"
