"""What is compared, a run's statistics for it, and the difference between two runs."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.metric import BROKEN, Metric
from harness.metric.tally import ClusterStatistics, Floats, Ints, Tally, ratio
from harness.plugins import registry
from harness.stats.layout import Bin, Layout
from harness.stats.paired import Difference, Jackknife, difference
from harness.stats.summary import broken, dialogue_slopes
from harness.store.reader import RESULTS, Run
from harness.store.results import MetricResult

RunLike = Run | str | PathLike[str]
Mask = NDArray[np.bool_]
"""A selection of turns, with one entry for each turn of a run."""

DRIFT = "_drift"


class Incomparable(Exception):
    """There is no difference to give. The message says why, as a clause."""


class Quantity(NamedTuple):
    """A metric, a part of one, or the drift of either, as in `f1`, `succ.Movie` and `f1_drift`."""

    base: str
    metric: Metric
    """The metric itself, or for a part one with the part's own bounds, scale and direction."""
    drift: bool = False
    part: str | None = None

    @classmethod
    def named(cls, name: str) -> Self:
        known = registry.METRICS.names()
        stem = name if name in known else name.removesuffix(DRIFT)
        base, _, part = (stem, "", "") if stem in known else stem.partition(".")
        metric = registry.METRICS.get(base)
        found = cls(base, metric.part(part) if part else metric, stem != name, part or None)
        if found.drift and found.counts_broken:
            raise InputError(f"{stem} counts whole dialogues, so it has no drift.")
        return found

    @property
    def name(self) -> str:
        stem = f"{self.base}.{self.part}" if self.part else self.base
        return stem + DRIFT if self.drift else stem

    @property
    def level(self) -> Self:
        """The quantity of which this is the drift, or else itself."""
        return self._replace(drift=False)

    @property
    def counts_broken(self) -> bool:
        """Whether this is the share of dialogues with a fatal turn."""
        return self.part == BROKEN and registry.METRICS.get(self.base).fatal is not None

    @property
    def source(self) -> Quantity:
        """The metric or part whose stored statistics give this quantity."""
        return Quantity.named(self.base) if self.counts_broken else self.level

    def with_broken(self) -> list[Quantity]:
        """Itself, and for a metric that has fatal turns, the share of dialogues with one."""
        if self.drift or self.part or self.metric.fatal is None:
            return [self]
        return [self, Quantity.named(f"{self.base}.{BROKEN}")]

    def missing_from(self, run: Run) -> str | None:
        """Why the run has no statistics for it, to follow "the run". None if it has them."""
        result = run.results.metrics.get(self.base)
        if result is None:
            return f"did not measure {self.base}"
        if self.source.name in run.tallies:
            return None
        if self.part in result.parts:
            return f"is of format 1, which kept no statistics for {self.name}: score it again"
        return f"has no {self.name}, and its parts are: {', '.join(result.parts) or 'none'}"

    def value(self, stats: ClusterStatistics) -> float:
        return float(ratio(stats.total) if self.drift else self.metric.reduce(stats.total))

    def jackknife(self, stats: ClusterStatistics) -> Jackknife:
        if self.drift:
            return Jackknife.of(stats, ratio)
        metric = self.metric
        return Jackknife.of(stats, metric.reduce, metric.scale == "log", metric.bounds)

    def by_cluster(self, run: Run) -> ClusterStatistics | None:
        """The run's statistics, summed by cluster. None if no turn counts."""
        return Series.of(run, self, run.layout).by_cluster(self)

    def by_turn(self, run: Run) -> Floats:
        """Each sample's own value, and NaN for those that do not count."""
        source = self.source
        tally, values = run.tally(source.name), np.full(run.results.turns, np.nan)
        if len(tally.turns):
            values[tally.turns] = source.metric.reduce(tally.rows)
        return values

    def same_units(self, first: ClusterStatistics, second: ClusterStatistics) -> bool:
        """Whether both count in the same units. Two tokenizers do not, under one signature."""
        if self.metric.needs != "likelihood" or self.drift:
            return True
        return np.array_equal(first.parts[:, -1], second.parts[:, -1])


@dataclass(frozen=True)
class Series:
    """One side of a comparison: the statistics of a metric or a part, turn by turn."""

    tally: Tally
    layout: Layout
    scored: Mask
    """The turns that the metric scored. A part may count only some of them."""
    unscored: Mask
    """The turns that should have counted, and got no score. It can have others that never count."""

    @classmethod
    def of(cls, run: Run, quantity: Quantity, layout: Layout) -> Series:
        """The run's statistics for the turns of `layout`, which are its first."""
        tally, turns = run.tally(quantity.source.name), len(layout.rounds)
        if turns < run.results.turns:
            tally = tally.select(np.arange(run.results.turns) < turns)
        scored = mask(run.tally(quantity.base).turns, turns)
        return Series(tally, layout, scored, mask(run.unscored(quantity.base), turns))

    def within(self, span: Bin, metric: Metric) -> Series:
        """The statistics for one point on the metric's curve."""
        return replace(self, tally=span.of(self.tally, metric))

    def separable(self, keep: Mask) -> Mask:
        """Those turns of `keep` whose statistics can be parted from the rest: here, all."""
        return keep

    def by_cluster(self, quantity: Quantity, keep: Mask | None = None) -> ClusterStatistics | None:
        """The sums of all turns or those of `keep`, for every cluster. None if no turn counts."""
        tally, layout = self.tally, self.layout
        if keep is not None and not keep[tally.turns].all():
            tally = tally.select(keep)
        if quantity.counts_broken:
            tally = broken(tally, layout, quantity.source.metric)
        elif quantity.drift and len(tally.turns):
            tally = dialogue_slopes(tally, layout, quantity.metric)
        return sum_groups(tally, layout.clusters) if len(tally.turns) else None


def pair(
    quantity: Quantity, first: Series, second: Series, among: Mask | bool = True
) -> Difference:
    """The second side less the first, on the turns that both scored. Raises `Incomparable`."""
    keep = first.separable(first.scored & second.scored & among)
    before, after = first.by_cluster(quantity, keep), second.by_cluster(quantity, keep)
    if not (before and after):
        figure = "a drift" if quantity.drift else "a value"
        raise Incomparable(f"too few turns were scored in both to give {figure}")
    if quantity.drift and quantity.metric.needs == "likelihood":
        pair(quantity.level, first, second, among)  # only the level shows the tokens
    if not quantity.same_units(before, after):
        raise Incomparable("the models use different tokens, so compare per word, as with word_ppl")
    return difference(quantity.jackknife(before), quantity.jackknife(after))


def shared_layout(runs: Iterable[Run], dialogues: int) -> Layout:
    """The layout of the runs' first `dialogues`, from the run that sees the fewest clusters."""
    layouts = []
    for run in runs:
        turns = np.searchsorted(run.layout.dialogues, dialogues)
        layouts.append(Layout(*(column[:turns] for column in run.layout)))
    if not all(np.array_equal(layout.rounds, layouts[0].rounds) for layout in layouts):
        raise InputError("The runs are on different data: their dialogues have other rounds.")
    return min(layouts, key=lambda layout: layout.clusters.max())


def served_names(run: Run, metric: str) -> list[str]:
    """The names that an API gave for the model that scored a metric. Empty for other scorers."""
    usage = run.results.usage.get(metric)
    return sorted(usage.served) if usage else []


def open_verified(run: RunLike) -> Run:
    """A finished run whose files are whole, and whose results follow from its statistics."""
    run = run if isinstance(run, Run) else Run(Path(run).expanduser())
    run.verify()
    for name in run.results.metrics.keys() & registry.METRICS.all():
        quantity, stated = Quantity.named(name), run.results.metrics[name].value
        stats = quantity.by_cluster(run)
        stated = math.nan if stated is None else stated
        if stats and not math.isclose(quantity.value(stats), stated, abs_tol=1e-9):
            raise InputError(
                f"{run.path} is damaged: {name} in {RESULTS} does not match its statistics."
            )
    return run


def leading_first(results: Mapping[str, MetricResult]) -> list[str]:
    """The metrics' names, with those first that say most about a reply."""
    known = registry.METRICS.all()

    def priority(name: str) -> int:
        if (own := results[name].priority) is not None:
            return own
        return known[name].priority if name in known else 0

    return sorted(results, key=priority, reverse=True)


def mask(positions: Ints, turns: int) -> Mask:
    """A mask over a run's first `turns` that selects these positions."""
    return np.isin(np.arange(turns), positions)


def sum_groups(tally: Tally, groups: Ints) -> ClusterStatistics:
    """The tally's sums, given each turn's group. A group in which no turn counts has zeros."""
    present, found = tally.shares(groups)
    parts = np.zeros((groups.max() + 1, len(found.total)))
    parts[present] = found.parts
    return ClusterStatistics(found.total, parts)
