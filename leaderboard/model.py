"""The data model of a board, from which every format is written. The JSON export is a dump of it.

Figures carry their text, so that all formats round alike.
"""

from datetime import datetime

from pydantic import JsonValue, computed_field

from harness.comparison.pairwise.preferences import Preferences
from harness.report.table import Table
from harness.stats.estimate import Estimate, RoundEstimate
from harness.stats.formatting import MISSING, qualified, with_interval
from harness.stats.paired import Difference
from harness.task import Origin
from harness.util.record import Record

FORMAT = 1


class Figure(Estimate):
    """An estimate with its formatted value and interval."""

    text: str
    interval: str
    spread: float | None = None
    """For a mean over seeds, the standard deviation of the runs' values."""
    seeds: int = 1


class Point(RoundEstimate):
    """A point on a curve, with its formatted value, interval and rounds."""

    text: str
    interval: str
    label: str


class Gap(Estimate):
    """A row's paired difference from the leader."""

    text: str
    interval: str
    leader: str
    p: float | None
    p_corrected: float | None
    """Corrected for the number of pairs in the table. Ranks follow this one."""
    test: str
    """Both p-values in words."""


def figure_text(figure: Figure | None) -> str:
    return with_interval(figure.text, figure.interval) if figure else MISSING


class Cell(Figure):
    rank: int | None
    """One more than the number of runs that beat this one or a better one. None if unranked."""
    best: bool
    """Whether it ranks first while some other row is behind."""
    gap: Gap | None
    coverage: float
    """The share of turns that were scored. Of several seeds, the lowest."""
    warning: str
    drift: Figure | None
    by_round: list[Point]
    parts: dict[str, Figure]


class Column(Record):
    name: str
    title: str
    qualifier: str
    summary: str
    notes: list[str]
    """How far the values can be trusted."""
    notes_on_rows: list[str]
    """The notes that hold for some rows only, each after the row's name."""
    signature: str
    higher_is_better: bool
    percent: bool
    decimals: int
    log: bool
    order: list[int]
    """The positions of the table's rows, from the best in this column to the worst."""
    ceiling: list[Point]
    """The references' own score by round, where the metric gives one."""
    scorer: dict[str, JsonValue]
    """What is known of the second model behind the metric."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def heading(self) -> str:
        return qualified(self.title, self.qualifier)


class Row(Record):
    name: str
    team: str | None
    seeds: int
    """How many runs the row stands for."""
    references: bool
    """Whether these are the reference replies, which are shown and not ranked."""
    decoding: str
    cells: dict[str, Cell]
    provenance: dict[str, str]
    command: str
    """The commands that repeat the row's figures, one on each line."""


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

    key: str
    """Its name in the page's address and in LaTeX labels."""
    task: str
    title: str
    origin: Origin
    origin_label: str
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
    leading_panels: int
    """How many of the panels, from the first, belong right under the ranking."""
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
    overview: Table | None
    """Each model's headline in each table, if there are several tasks."""

    @property
    def runs(self) -> int:
        return sum(row.seeds for table in self.tables for row in table.rows)
