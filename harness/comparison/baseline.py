"""The baseline file: each dialogue's statistics and hashes, and none of its text."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import model_validator

from harness.atomic import save
from harness.comparison.scope import Scope
from harness.comparison.series import Quantity
from harness.data.files import read_text
from harness.errors import InputError
from harness.stats.tally import Shares
from harness.store.journal import read_versioned
from harness.store.reader import Run
from harness.store.results import Record

FORMAT = 1
KIND = "dialogue-harness baseline"

# Keeps the file small. A run is rounded alike, so that it equals its own baseline exactly.
_DECIMALS = 6


class Series(Record):
    """A metric's value or drift."""

    signature: str
    value: float
    """For people who read the file or its diff."""
    dialogues: list[list[float]]
    """What each dialogue's removal would take from the total."""
    total: list[float] | None = None
    """Given only where it is not the dialogues' sum, as for DIST."""

    def shares(self, count: int) -> Shares | None:
        """Over the first `count` dialogues. None if the statistics cannot be cut to those."""
        parts = np.array(self.dialogues[:count])
        if self.total is not None:
            return Shares(np.array(self.total), parts) if count == len(self.dialogues) else None
        return Shares(parts.sum(axis=0), parts) if parts.any() else None


class Baseline(Record):
    kind: str = KIND
    format: int = FORMAT
    model: str
    scope: Scope
    metrics: list[str]
    series: dict[str, Series]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        sizes = {len(self.scope.dialogues), len(self.scope.instructions)}
        for name, series in self.series.items():
            sizes.add(len(series.dialogues))
            rows = series.dialogues + ([series.total] if series.total else [])
            if len(set(map(len, rows))) != 1 or not rows[0]:
                raise ValueError(f"the rows of {name} differ in length")
        if len(sizes) != 1 or not self.scope.dialogues or not self.metrics:
            raise ValueError("it does not have one entry for each dialogue")
        return self

    @classmethod
    def of(cls, run: Run, count: int | None = None, metrics: Sequence[str] = ()) -> Self:
        """Of the whole run, or of its first `count` dialogues, or of some of its metrics."""
        scope = Scope.of(run.manifest)
        series = {}
        results = {name: run.results.metrics[name] for name in metrics or run.results.metrics}
        for name, result in results.items():
            value = Quantity.named(name)
            for quantity in (value, value._replace(drift=True)):
                if shares := quantity.shares(run, count or len(scope.dialogues)):
                    adds = quantity.drift or run.tally(name).items is None
                    series[quantity.name] = Series(
                        signature=result.signature,
                        value=round(quantity.jackknife(shares).value, _DECIMALS),
                        dialogues=shares.parts.round(_DECIMALS).tolist(),
                        total=None if adds else shares.total.tolist(),
                    )
        cut = {"dialogues": scope.dialogues[:count], "instructions": scope.instructions[:count]}
        return cls(
            model=run.results.model,
            scope=scope.model_copy(update=cut),
            metrics=list(results),
            series=series,
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            raise InputError(f"There is no baseline at {path}. Write one with --update.")
        if KIND not in read_text(path):
            raise InputError(f"{path} is not a baseline. Name a run folder, or a file of --update.")
        return read_versioned(cls, path, FORMAT)

    def write(self, path: Path) -> None:
        if path.is_dir() or (path.exists() and (old := read_text(path)) and KIND not in old):
            raise InputError(f"{path} is not a baseline file, so --update leaves it as it is.")
        save(path, _dump(self.model_dump(exclude_none=True)) + "\n")


def _dump(value: object, indent: str = "") -> str:
    """JSON with a line for each field, so that a diff shows which values moved."""
    if isinstance(value, dict):
        inner = indent + "  "
        fields = (f"{inner}{json.dumps(key)}: {_dump(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(fields) + f"\n{indent}}}"
    if isinstance(value, list):
        return "[" + ",".join(map(_dump, value)) + "]"
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
