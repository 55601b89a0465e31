"""Runs that differ only in the seed, of decoding or of training, taken together as one model."""

import re
from collections.abc import Sequence
from statistics import stdev
from typing import Any, NamedTuple, Self

import numpy as np

from harness.comparison.scope import Scoring
from harness.comparison.series import Incomparable, Mask, Quantity, Series, shared_layout
from harness.hashing import fingerprint
from harness.stats.layout import Bin
from harness.stats.paired import Difference, Jackknife, difference
from harness.stats.seeds import Pooled, average, interval, pool
from harness.store.reader import Run

_RECIPE = ("method", "base", "family", "data", "settings")
_SEED_VARIANT = re.compile(r"[@-]seed\d+$")


class Training(NamedTuple):
    """What a run's manifest says of how its model was trained."""

    method: str
    base: str
    weights: str
    """The hash of the base's weights."""
    recipe: str
    """A hash of everything but the seed that decided the trained weights."""
    seed: int | None

    @classmethod
    def of(cls, run: Run) -> Self | None:
        """The run's training, or None if its model was not trained here."""
        found: Any = run.manifest.provider.get("training")
        if not isinstance(found, dict) or "method" not in found:
            return None
        # Format 1 has the seed only among the settings, and no hash.
        seed = found.get("seed", found.get("settings", {}).get("seed"))
        recipe = found.get("recipe") or fingerprint([_seedless(found.get(k)) for k in _RECIPE])
        base = found.get("base") or {}
        return cls(found["method"], base.get("model", ""), base.get("weights", ""), recipe, seed)

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.method, re.split(r"[/\\]", self.base.rstrip("/"))[-1]]))


class Seeds(NamedTuple):
    """A run's seeds. Each is None where the run has no such seed."""

    training: int | None
    decoding: int | None

    @classmethod
    def of(cls, run: Run) -> Self:
        training, decoding = Training.of(run), run.manifest.run.decoding
        return cls(training.seed if training else None, decoding.seed if decoding else None)


def group_by_seed(runs: Sequence[Run]) -> list[list[Run]]:
    """Group the runs that differ only in the seed, in the order in which they are given.

    A run that repeats the seeds of another is no further evidence, and starts a group of its own.
    """
    groups: list[list[Run]] = []
    alike: dict[str, list[list[Run]]] = {}
    for run in runs:
        candidates = alike.setdefault(_setup(run), [])
        home = next((g for g in candidates if all(_is_other_seed(run, o) for o in g)), None)
        if home is None:
            candidates.append(home := [])
            groups.append(home)
        home.append(run)
    return groups


def group_name(runs: Sequence[Run]) -> str:
    """What to call one run, or one group of seeds. A trained model's name has its method."""
    names = [run.results.model for run in runs]
    names = list(dict.fromkeys(_SEED_VARIANT.sub("", n) if len(runs) > 1 else n for n in names))
    if (training := Training.of(runs[0])) is None:
        return ", ".join(names)
    if len(names) > 1:
        return training.name
    if training.method in re.split(r"[\W_]+", names[0].casefold()):
        return names[0]
    if "name" in runs[0].manifest.options:
        return f"{names[0]} ({training.method})"
    return f"{training.name}@{names[0]}"


def pooled(runs: Sequence[Run], metric: str) -> Pooled:
    """The mean of a metric, a part or a drift over those runs of a group that measured it."""
    quantity = Quantity.named(metric)
    runs = [run for run in runs if not quantity.missing_from(run)]
    return Group.of(runs, quantity).estimate() if runs else Pooled(value=None, seeds=0)


class Group(NamedTuple):
    """One quantity's statistics in each run of a group of seeds."""

    quantity: Quantity
    runs: Sequence[Run]
    series: Sequence[Series]

    @classmethod
    def of(cls, runs: Sequence[Run], quantity: Quantity, beside: Sequence[Run] = ()) -> Self:
        """The runs' statistics, in clusters that also suit the runs `beside` them."""
        # Sorted, so that both sides of a comparison choose the same layout.
        every = sorted([*runs, *beside], key=lambda run: run.path)
        layout = shared_layout(every, runs[0].results.dialogues)
        return cls(quantity, runs, [Series.of(run, quantity, layout) for run in runs])

    def jackknives(self, keep: Mask | None = None) -> dict[Seeds, Jackknife]:
        """Each run's jackknife over all turns or those of `keep`, if any of them counts."""
        sums = (series.by_cluster(self.quantity, keep) for series in self.series)
        return {
            Seeds.of(run): self.quantity.jackknife(found)
            for run, found in zip(self.runs, sums, strict=True)
            if found
        }

    def within(self, span: Bin) -> Self:
        """The statistics for one point on the curve."""
        return self._replace(series=[s.within(span, self.quantity.metric) for s in self.series])

    def estimate(self) -> Pooled:
        """The mean over the seeds."""
        if not (found := self.jackknives()):
            return Pooled(value=None, seeds=0)
        scale = "linear" if self.quantity.drift else self.quantity.metric.scale
        spread = stdev(run.value for run in found.values()) if len(found) > 1 else None
        return Pooled(**vars(interval(pool_seeds(found), scale)), spread=spread, seeds=len(found))


def pool_seeds(runs: dict[Seeds, Jackknife]) -> Jackknife:
    """The jackknife of a group's mean. Among several trainings, each counts as one seed."""
    trainings: dict[int | None, list[Jackknife]] = {}
    for seeds, run in runs.items():
        trainings.setdefault(seeds.training, []).append(run)
    return pool([*map(average, trainings.values())] if len(trainings) > 1 else [*runs.values()])


def pair_groups(first: Group, second: Group) -> Difference:
    """The second group's mean less the first's, on the turns that all their runs scored.

    Raises `Incomparable` if there are none, or if the models count in different tokens.
    """
    quantity = first.quantity
    keep = np.logical_and.reduce([series.scored for series in (*first.series, *second.series)])
    before, after = (group.series[0].by_cluster(quantity, keep) for group in (first, second))
    if not (before and after):
        raise Incomparable("too few turns were scored in all runs")
    if not quantity.same_units(before, after):
        raise Incomparable("the models use different tokens")
    return difference(pool_seeds(first.jackknives(keep)), pool_seeds(second.jackknives(keep)))


def _setup(run: Run) -> str:
    """A hash of all that decides a run's replies, apart from its seeds."""
    manifest, key, training = run.manifest, run.manifest.run, Training.of(run)
    model = key.identity.weights or manifest.options.get("model", key.model)
    if training and training.seed is not None:
        model = training.recipe
    setup = key.model_dump(exclude={"model": True, "identity": {"weights"}})
    return fingerprint([model, _seedless(setup), manifest.provider.get("team")])


def _is_other_seed(run: Run, other: Run) -> bool:
    metrics = run.results.metrics.keys() & other.results.metrics.keys()
    alike = all(Scoring.of(run, name) == Scoring.of(other, name) for name in metrics)
    return alike and Seeds.of(run) != Seeds.of(other)


def _seedless(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _seedless(item) for name, item in value.items() if name != "seed"}
    return value
