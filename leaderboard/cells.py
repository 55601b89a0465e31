"""A table's figures: each entry's value, spread, drift, curve and parts in one metric."""

from collections.abc import Iterator, Mapping

from harness.comparison.series import DRIFT, Quantity
from harness.metric import Metric
from harness.stats.estimate import Estimate, RoundEstimate, Summary
from harness.stats.formatting import (
    MISSING,
    format_change,
    format_drift,
    format_interval,
    format_mean,
    format_p,
    format_rounds,
    format_value,
)
from harness.stats.paired import Difference

from .entries import Entry
from .model import Cell, Figure, Gap, Point

CURVE_POINTS = 40
"""The most points on a curve. A longer run is drawn in bins of rounds."""


def make_cell(entry: Entry, name: str, ranks: Mapping[str, int], gap: Gap | None) -> Cell:
    metric, results = Quantity.named(name).metric, entry.results[name]
    parts = {part: found for result in results for part, found in result.parts.items()}
    return Cell(
        **vars(_figure(entry, name, results[0])),
        rank=ranks.get(entry.name),
        best=ranks.get(entry.name) == 1 < max(ranks.values()),
        gap=gap,
        coverage=entry.coverage(name),
        warning=", ".join(_warnings(entry, name)),
        drift=_drift(entry, name, results[0].drift, metric),
        by_round=make_curve(entry, name, results[0]),
        parts={part: _figure(entry, f"{name}.{part}", found) for part, found in parts.items()},
    )


def make_gap(leader: str, found: Difference, corrected: float | None, metric: Metric) -> Gap:
    return Gap(
        value=found.value,
        low=found.low,
        high=found.high,
        text=format_change(found.value, metric),
        interval=format_interval(found, metric, change=True),
        leader=leader,
        p=found.p,
        p_corrected=corrected,
        test=f"p {format_p(found.p)}, corrected {format_p(corrected)}",
    )


def make_curve(entry: Entry, name: str, stored: Summary) -> list[Point]:
    """The curve of a metric or a part over all of the entry's rounds. `stored` is one run's."""
    metric, runs = Quantity.named(name).metric, entry.runs_with(name)
    points = stored.by_round
    if points and runs and (len(runs) > 1 or runs[0].layout.rounds.max() > CURVE_POINTS):
        points = list(_binned(entry, name))
    return [
        Point(
            **vars(point),
            text=format_value(point.value, metric),
            interval=format_interval(point, metric),
            label=format_rounds(point.span),
        )
        for point in points
    ]


def _warnings(entry: Entry, name: str) -> Iterator[str]:
    if (coverage := entry.coverage(name)) < 1:
        # Rounded down, so that a few unscored turns never read as 100%.
        yield f"{int(1000 * coverage) / 10:g}% scored"
    if (seeds := len(entry.results[name])) < len(entry.members):
        yield f"{seeds} of {len(entry.members)} seeds"


def _binned(entry: Entry, name: str) -> Iterator[RoundEstimate]:
    group = entry.seeds(name)
    for span in group.series[0].layout.bins(CURVE_POINTS):
        part = group.within(span)
        if turns := max(len(series.tally.turns) for series in part.series):
            found = part.estimate()
            ends = {"value": found.value, "low": found.low, "high": found.high}
            yield RoundEstimate(**ends, round=span.first, last=span.last, turns=turns)


def _figure(entry: Entry, name: str, stored: Estimate) -> Figure:
    """The mean over the entry's seeds, or `stored` if it has only one."""
    metric, found, spread, seeds = Quantity.named(name).metric, stored, None, 1
    if len(entry.members) > 1 and entry.runs_with(name):
        found = pooled = entry.seeds(name).estimate()
        spread, seeds = pooled.spread, pooled.seeds
    text = format_mean(found.value, spread, metric)
    return Figure(
        value=found.value,
        low=found.low,
        high=found.high,
        spread=spread,
        seeds=seeds,
        text=text,
        interval=format_interval(found, metric),
    )


def _drift(entry: Entry, name: str, slope: Estimate | None, metric: Metric) -> Figure | None:
    if slope and len(entry.members) > 1:
        slope = entry.seeds(name + DRIFT).estimate()
    if slope is None or (text := format_drift(slope, metric)) == MISSING:
        return None
    interval = format_interval(slope, metric, change=True)
    return Figure(value=slope.value, low=slope.low, high=slope.high, text=text, interval=interval)
