"""Finds the runs for a board, and sorts them into groups that may be ranked together."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from harness.comparison.scope import Scoring
from harness.comparison.series import Quantity, open_verified
from harness.errors import InputError
from harness.metric.tally import ClusterStatistics
from harness.plugins import registry
from harness.stats.paired import Jackknife
from harness.store.reader import Run, find_runs
from harness.store.results import MetricResult

from .options import BoardOptions
from .privacy import redacted, without_own_labels

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """A run on a board, with the statistics that ranking needs."""

    run: Run
    name: str
    results: dict[str, MetricResult]
    shares: dict[str, ClusterStatistics]
    """The statistics by cluster, for each metric that scored some turn."""
    jackknives: dict[str, Jackknife]
    submitted: str | None = None
    """For a service's job, its command. How the service keeps or reaches a model is not shown."""
    any_judge: bool = False
    """Whether it may be ranked with runs that had another judge."""

    @classmethod
    def of(cls, run: Run) -> "Entry":
        open_verified(run)
        known = registry.METRICS.all()
        for name in run.results.metrics.keys() - known.keys():
            log.warning("Leaving out %s of %s: that metric is not installed.", name, run.path)
        results = {name: found for name, found in run.results.metrics.items() if name in known}
        if not results:
            raise InputError(f"{run.path} has no metric to show.")
        every = {name: Quantity.named(name).by_cluster(run) for name in results}
        shares = {name: found for name, found in every.items() if found}
        jackknives = {name: Quantity.named(name).jackknife(shares[name]) for name in shares}
        name = run.results.model if "name" in run.manifest.options else redacted(run.results.model)
        return cls(run, name, results, shares, jackknives)

    @cached_property
    def scorings(self) -> dict[str, Scoring]:
        return {name: Scoring.of(self.run, name) for name in self.results}

    @cached_property
    def publishable(self) -> dict[str, MetricResult]:
        """The results without any text of private data."""
        return {n: without_own_labels(self.run, n, found) for n, found in self.results.items()}

    @property
    def references(self) -> bool:
        return self.run.manifest.options.get("model") == "gold"

    def scored_alike(self, other: "Entry", metric: str) -> bool:
        """Tell whether both runs have scores for the same turns, in the same clusters."""
        ours, theirs = self.run, other.run
        return np.array_equal(ours.layout.clusters, theirs.layout.clusters) and np.array_equal(
            ours.tally(metric).turns, theirs.tally(metric).turns
        )

    def differences(self, other: "Entry") -> list[str]:
        """Name what keeps the two runs out of one table."""
        ours, theirs = self.run.manifest.run, other.run.manifest.run
        if (ours.task, ours.dialogues) != (theirs.task, theirs.dialogues):
            return ["dialogues"]
        if ours.simulator != theirs.simulator:
            return ["who plays the user"]
        found = ["instructions"] if ours.instructions != theirs.instructions else []
        for name, one in self.scorings.items():
            two = other.scorings.get(name, one)
            if one == two or (self.any_judge and one.variant == two.variant):
                continue
            if one.signature != two.signature:
                found.append(f"{name} signature")
            elif one.served and two.served:
                found.append(f"the served name of the {name} model")
        return found


Groups = Sequence[Sequence[Entry]]


def load_entries(paths: Sequence[Path]) -> list[Entry]:
    """Read the runs at or under `paths`. A damaged or unfinished one is named and skipped."""
    runs: dict[Path, Run] = {}
    for path in paths:
        if not path.is_dir():
            raise InputError(f"{path} is not a folder. Name run folders, or folders of them.")
        found = find_runs(path)
        if not found and len(paths) > 1:
            log.warning("Skipping %s: it holds no run.", path)
        runs |= {run.path.resolve(): run for run in found}
    entries = [entry for run in runs.values() if (entry := read_or_skip(Entry.of, run))]
    if not entries:
        where = ", ".join(map(str, paths))
        raise InputError(f"There is no finished run in {where}. Make one with: harness run")
    return entries


def read_or_skip(read: Callable[[Run], T], run: Run) -> T | None:
    try:
        return read(run)
    except (InputError, OSError) as error:
        log.warning("Skipping %s: %s", run.path, error)
        return None


def group(entries: Sequence[Entry], options: BoardOptions) -> list[list[Entry]]:
    """Group the runs that may be ranked together, by task and with the largest group first."""
    groups: list[list[Entry]] = []
    for entry in entries:
        results = entry.results if options.transcripts else entry.publishable
        entry = replace(entry, results=results, any_judge=options.vary == "judge")
        home = next((g for g in groups if not any(map(entry.differences, g))), None)
        if home is None:
            groups.append([entry])
        else:
            home.append(entry)
    sizes = Counter(entry.run.results.task for entry in entries)

    def order(members: list[Entry]) -> tuple[object, ...]:
        results = members[0].run.results
        return -sizes[results.task], results.task, -len(members), -results.dialogues

    return [_named_apart(members) for members in sorted(groups, key=order)]


def _named_apart(entries: list[Entry]) -> list[Entry]:
    """Give runs of one model distinct names, by the settings that differ or else by a number."""
    named: dict[str, Entry] = {}
    settings = [_settings(entry) for entry in entries]
    for entry, ours in zip(entries, settings, strict=True):
        twins = [s for other, s in zip(entries, settings, strict=True) if other.name == entry.name]
        apart = [f"{k} {v}" for k, v in ours.items() if any(t.get(k) != v for t in twins)]
        name = stem = f"{entry.name} ({', '.join(apart[:2])})" if apart else entry.name
        for number in range(2, len(entries) + 2):
            name = f"{stem} #{number}" if name in named else name
        named[name] = replace(entry, name=name)
    return list(named.values())


def _settings(entry: Entry) -> dict[str, object]:
    key = entry.run.manifest.run
    weights = {"hash": key.identity.weights[:6]} if key.identity.weights else {}
    return {
        **(key.decoding.model_dump() if key.decoding else {}),
        **({} if entry.submitted else redacted(key.identity.settings)),
        **weights,
    }
