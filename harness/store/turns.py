"""`turns.csv`: a row for each reply with its scores, for spreadsheets and data frames."""

import csv
import io
from collections.abc import Mapping, Sequence

from harness.metric import Case
from harness.metric.tally import Tally
from harness.plugins import registry
from harness.store.results import Results
from harness.util.text import spreadsheet_text

TurnRow = dict[str, str | float | None]


def turn_columns(
    cases: Sequence[Case], results: Results, tallies: Mapping[str, Tally]
) -> dict[str, Sequence[str | float | None]]:
    """Each column's values. A metric's is None where it did not score the turn."""
    columns: dict[str, Sequence[str | float | None]] = {
        "dialogue_id": [sample.dialogue_id for _, sample in cases],
        "round": [sample.round for _, sample in cases],
        "user": [sample.user or round_.query for round_, sample in cases],
        "response": [sample.response for _, sample in cases],
    }
    known = registry.METRICS.all()
    for name in filter(known.__contains__, results.metrics):
        metric = known[name]
        parts = {f"{name}_{p}": (f"{name}.{p}", metric.part(p)) for p in metric.columns}
        for column, (key, scale) in ({name: (name, metric)} | parts).items():
            values: list[float | None] = [None] * len(cases)
            if (tally := tallies.get(key)) and len(tally.turns):
                scores = scale.reduce(tally.rows).round(6).tolist()
                for turn, score in zip(tally.turns.tolist(), scores, strict=True):
                    values[turn] = score
            columns[column] = values
    return columns


def to_csv(columns: Mapping[str, Sequence[str | float | None]]) -> bytes:
    """With a byte-order mark, without which Excel garbles every letter outside ASCII."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(map(spreadsheet_text, columns))
    cells = (
        [spreadsheet_text(value) if isinstance(value, str) else value for value in values]
        for values in columns.values()
    )
    writer.writerows(zip(*cells, strict=True))
    return text.getvalue().encode("utf-8-sig")
