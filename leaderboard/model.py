"""What a board holds. Every format is written from this, and the JSON export is exactly this.

Figures carry their text, so that all formats round alike.
"""

from datetime import datetime

from pydantic import JsonValue

from harness.comparison.pairwise.preferences import Preferences
from harness.stats.estimate import Estimate, RoundEstimate
from harness.stats.paired import Difference
from harness.task import Origin
from harness.util.record import Record

FORMAT = 1


class Figure(Estimate):
    text: str
    interval: str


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
    """MIDI-Tuning less plain fine-tuning, on one base."""

    base: str
    ft: str
    midi: str
    metrics: dict[str, Difference]


class Panel(Record):
    """A small table of text. Its first column names the rows."""

    title: str
    note: str
    columns: list[str]
    rows: list[list[str]]


class Contest(Record):
    """What a judge or some raters made of two runs' transcripts. A win is the first's."""

    first: str
    second: str
    preferences: Preferences
    panel: Panel


class Table(Record):
    """Runs on equal dialogues, instructions, users, judges and metric signatures."""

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
    panels: list[Panel]
    contests: list[Contest]


class Reported(Record):
    """Figures from a paper. They are never ranked, and never share a table with measured ones."""

    task: str
    source: str
    values: dict[str, dict[str, float]]
    """By model and metric, in the units of measured values."""
    panel: Panel


class Board(Record):
    format: int = FORMAT
    title: str
    created: datetime
    version: str
    tables: list[Table]
    reported: list[Reported]
