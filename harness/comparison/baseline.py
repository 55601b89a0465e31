"""The baseline file: each dialogue's hashes and each turn's statistics, and no text."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import model_validator

from harness.comparison.scope import Scope, Scoring
from harness.comparison.series import DRIFT, Incomparable, Quantity, Series, mask, shared_layout
from harness.comparison.sums import DECIMALS, REWRITE, Sums, snap, sum_dialogues
from harness.data.files import read_text
from harness.errors import InputError
from harness.metric.tally import Floats, Tally
from harness.stats.layout import Layout
from harness.store.journal import read_versioned
from harness.store.reader import Run
from harness.util.atomic import FileKind, save
from harness.util.record import Record

FORMAT = 2
"""Format 1 had only `dialogues` and `total`, no parts, and each drift as a series of its own."""
KIND = "dialogue-harness baseline"
BASELINE = FileKind("a baseline file", rf'\s*\{{.*?"kind"\s*:\s*"{KIND}"')

_POINT_ZERO = re.compile(r"\.0(?=[],]|$)")

Turns = list[list[float | None]] | list[list[list[float] | None]]
"""A list for each dialogue, of each turn's score or its statistics. None is a turn without any."""


class BaselineEntry(Record):
    """What the file keeps of a metric or a part: either `turns`, or `dialogues` and `moments`."""

    signature: str
    served: list[str] | None = None
    """The names that an API gave for the scorer."""
    value: float
    """The metric's value, which is only for people who read the file or its diff."""
    unscored: list[int] | None = None
    """The places, among all turns, of those that should have counted and got no score."""
    turns: Turns | None = None
    dialogues: list[list[float]] | None = None
    moments: list[list[float]] | None = None
    """This and `dialogues` are what `sum_dialogues` returns."""
    total: list[float] | None = None
    """The sum over all turns, where it is not that of `dialogues`, as for DIST."""

    @classmethod
    def of(cls, run: Run, quantity: Quantity) -> Self | None:
        """The run's entry for a metric or a part. None if no turn counts."""
        series = Series.of(run, quantity, run.layout)
        if not (stats := series.by_cluster(quantity)):
            return None
        signature, served = Scoring.of(run, quantity.base)
        value = round(quantity.value(stats), DECIMALS)
        entry = cls(signature=signature, served=served or None, value=value)
        if series.tally.items is not None:
            rows, moments = (a.round(DECIMALS) for a in sum_dialogues(series, quantity.metric))
            sums = {"dialogues": rows, "moments": moments, "total": stats.total}
            return entry.model_copy(update={name: array.tolist() for name, array in sums.items()})
        unscored = None if quantity.part else np.flatnonzero(series.unscored).tolist() or None
        return entry.model_copy(update={"unscored": unscored, "turns": _by_dialogue(series)})

    def tally(self, layout: Layout) -> Tally:
        """The stored `turns` as a tally, for the dialogues of `layout`."""
        sizes = np.bincount(layout.dialogues).tolist()
        dialogues = (self.turns or [])[: len(sizes)]
        if list(map(len, dialogues)) != sizes:
            raise InputError("The baseline is damaged: its dialogues have the wrong turns.")
        cells = list(chain.from_iterable(dialogues))
        turns = np.flatnonzero([cell is not None for cell in cells])
        try:
            rows = np.array([cell for cell in cells if cell is not None], np.float64)
        except ValueError:
            raise InputError("The baseline is damaged: its rows differ in length.") from None
        return Tally(turns, rows if rows.ndim > 1 else np.column_stack([rows, np.ones(len(rows))]))


class Baseline(Record):
    """The contents of a baseline file."""

    kind: str = KIND
    format: int = FORMAT
    model: str
    scope: Scope
    clusters: list[int] | None = None
    """Each dialogue's cluster, unless each is its own."""
    metrics: list[str]
    series: dict[str, BaselineEntry]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        columns = [self.scope.dialogues, self.scope.instructions, self.clusters]
        sizes = {len(column) for column in columns if column is not None}
        for name, entry in self.series.items():
            sizes |= {len(entry.turns or entry.dialogues or ())}
            sizes |= {len(entry.moments)} if entry.moments else set()
            rows = (entry.dialogues or []) + ([entry.total] if entry.total else [])
            if len(set(map(len, rows))) > 1 or any(len(row) != 2 for row in entry.moments or ()):
                raise ValueError(f"the rows of {name} differ in length")
        if len(sizes) != 1 or not self.scope.dialogues or not self.metrics:
            raise ValueError("it does not have one entry for each dialogue")
        return self

    @classmethod
    def of(cls, run: Run, metrics: Sequence[str] = ()) -> Self:
        """The baseline of all the run's metrics, or of those named, with their parts."""
        metrics = list(metrics or run.results.metrics)
        series = {}
        for metric in metrics:
            parts = (f"{metric}.{part}" for part in run.results.metrics[metric].parts)
            for name in (metric, *parts):
                if name in run.tallies and (entry := BaselineEntry.of(run, Quantity.named(name))):
                    series[name] = entry
        clusters = run.layout.dialogue_clusters.tolist()
        return cls(
            model=run.results.model,
            scope=Scope.of(run.manifest),
            clusters=clusters if len(set(clusters)) < len(clusters) else None,
            metrics=metrics,
            series=series,
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            raise InputError(f"There is no baseline at {path}. Write one with --update.")
        if KIND not in read_text(path):
            raise InputError(f"{path} is not a baseline. Name a run folder, or a file of --update.")
        stored = read_versioned(cls, path, FORMAT)
        return stored._upgraded() if stored.format == 1 else stored

    def _upgraded(self) -> Self:
        """A file of format 1 in today's. Its rows for `METRIC_drift` were the metric's moments."""
        series = {}
        for name, entry in self.series.items():
            if name in self.metrics:
                drift = self.series.get(name + DRIFT)
                moments = drift.dialogues if drift else None
                series[name] = entry.model_copy(update={"moments": moments})
        return self.model_copy(update={"format": FORMAT, "series": series})

    def write(self, path: Path) -> None:
        save(path, _dump(self.model_dump(exclude_none=True)) + "\n", BASELINE)

    def scoring(self, metric: str) -> Scoring | None:
        entry = self.series.get(metric)
        return Scoring(entry.signature, entry.served or []) if entry else None

    def layout(self, run: Run, dialogues: int) -> Layout:
        """The layout of the run's first `dialogues`, in this file's clusters if they are fewer."""
        layout = shared_layout([run], dialogues)
        stored = np.array(self.clusters or range(len(self.scope.dialogues)))[layout.dialogues]
        return layout._replace(clusters=stored) if stored.max() < layout.clusters.max() else layout

    def series_for(self, quantity: Quantity, run: Series) -> Series:
        """This file's statistics for the turns of `run`. Raises `Incomparable`."""
        source, layout = quantity.source, run.layout
        if not (entry := self.series.get(source.name)):
            raise Incomparable(f"the baseline file does not have this part: {REWRITE}")
        if not len(run.tally.turns):
            raise Incomparable("the run scored no turn of it")
        if entry.turns is None:
            return self._sums(entry, quantity, run)
        tally, whole, turns = entry.tally(layout), self.series[source.base], len(layout.rounds)
        scored = whole.tally(layout).turns if source.part else tally.turns
        if len(tally.turns):
            _require_width(tally.rows, source, run)
            exact = np.zeros((turns, tally.rows.shape[1]))
            exact[run.tally.turns] = run.tally.rows
            tally = Tally(tally.turns, snap(tally.rows, exact[tally.turns]))
        unscored = np.array(whole.unscored or (), np.int64)
        return Series(tally, layout, mask(scored, turns), mask(unscored, turns))

    def _sums(self, entry: BaselineEntry, quantity: Quantity, run: Series) -> Sums:
        clusters = run.layout.dialogue_clusters.tolist()
        count, stored = len(clusters), len(self.scope.dialogues)
        rows = np.array(entry.dialogues)[:count]
        _require_width(rows, quantity, run)
        moments = np.array(entry.moments)[:count] if entry.moments else np.zeros((count, 2))
        sums = Sums.aligned(rows, moments, run, quantity.source.metric)
        if entry.total is None:
            return sums
        if count < stored:
            raise Incomparable(f"the baseline file has it only for all {stored:,} dialogues")
        if clusters != (self.clusters or list(range(stored))):
            raise Incomparable(f"the baseline file has it for other clusters: {REWRITE}")
        return replace(sums, total=np.array(entry.total))


def _require_width(rows: Floats, quantity: Quantity, run: Series) -> None:
    if rows.shape[1] != run.tally.rows.shape[1]:
        raise InputError(f"The baseline is damaged: {quantity.name} has the wrong statistics.")


def _by_dialogue(series: Series) -> Turns:
    rows = series.tally.rows.round(DECIMALS)
    is_mean = rows.shape[1] == 2 and np.all(rows[:, 1] == 1)
    cells = (rows[:, 0] if is_mean else rows).tolist()
    counted = dict(zip(series.tally.turns.tolist(), cells, strict=True))
    edges = [0, *np.bincount(series.layout.dialogues).cumsum().tolist()]
    return [[counted.get(turn) for turn in range(start, end)] for start, end in pairwise(edges)]


def _dump(value: object, indent: str = "", key: str = "") -> str:
    """JSON with a line for each field and each dialogue's turns, which makes a diff readable."""
    inner = indent + "  "
    if isinstance(value, dict):
        fields = (f"{inner}{json.dumps(k)}: {_dump(item, inner, k)}" for k, item in value.items())
        return "{\n" + ",\n".join(fields) + f"\n{indent}}}"
    if isinstance(value, list) and key == "turns":
        return "[\n" + ",\n".join(inner + _dump(item) for item in value) + f"\n{indent}]"
    text = json.dumps(value, separators=(",", ":"))
    return text if '"' in text else _POINT_ZERO.sub("", text)
