"""The data model of a board, from which every format is written. The JSON export is a dump of it.

Figures carry their text, so that all formats round alike.
"""

from datetime import datetime

from pydantic import JsonValue

from harness.comparison.pairwise.preferences import Preferences
from harness.report.table import Table
from harness.stats.estimate import Estimate, RoundEstimate
from harness.stats.formatting import MISSING, with_interval
from harness.stats.paired import Difference
from harness.task import Origin
from harness.util.record import Record

FORMAT = 1


class Figure(Estimate):
    """An estimate with its formatted value and interval."""

    text: str
    interval: str


def figure_text(figure: Figure | None, layout: str = "{} ({})") -> str:
    return with_interval(figure.text, figure.interval, layout) if figure else MISSING


class Cell(Figure):
    rank: int | None
    """One more than the number of runs that beat this one or a better one. None if unranked."""
    coverage: float
    drift: Figure | None
    by_round: list[RoundEstimate]
    parts: dict[str, Figure]


class Column(Record):
    name: str
    title: str
    summary: str
    signature: str
    higher_is_better: bool
    percent: bool
    decimals: int
    log: bool
    ceiling: list[RoundEstimate]
    """The references' own score by round, where the metric gives one."""
    scorer: dict[str, JsonValue]
    """What is known of the second model behind the metric."""


class Row(Record):
    name: str
    references: bool
    """Whether these are the reference replies, which are shown and not ranked."""
    decoding: str
    cells: dict[str, Cell]
    provenance: dict[str, str]
    command: str


class Gain(Record):
    """The paired differences of a MIDI-tuned run from a fine-tuned run on the same base."""

    base: str
    ft: str
    midi: str
    metrics: dict[str, Difference]


class PairwiseResult(Record):
    """A judge's or some raters' preferences between two runs. A win is the first run's."""

    first: str
    second: str
    preferences: Preferences
    panel: Table


class Ranking(Record):
    """A ranked table of runs on equal dialogues, instructions, users, judges and signatures."""

    task: str
    title: str
    origin: Origin
    data: str
    """The origin in words."""
    user: str | None
    """For simulated runs, the model that played the user."""
    dialogues: int
    turns: int
    ranked_by: str
    notes: list[str]
    columns: list[Column]
    rows: list[Row]
    gains: list[Gain]
    panels: list[Table]
    contests: list[PairwiseResult]


class Reported(Record):
    """Figures from a paper. They are never ranked, and never share a table with measured ones."""

    task: str
    source: str
    values: dict[str, dict[str, float]]
    """By model and metric, in the units of measured values."""
    panel: Table


class Board(Record):
    format: int = FORMAT
    title: str
    created: datetime
    version: str
    tables: list[Ranking]
    reported: list[Reported]
