"""Finds the runs for a board. Those that differ only in the seed make one entry."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.comparison.scope import Scoring
from harness.comparison.seeds import Group, Seeds, pool_seeds
from harness.comparison.series import Quantity, open_verified
from harness.errors import InputError
from harness.metric.tally import ClusterStatistics
from harness.metric.violation import Violation
from harness.plugins import registry
from harness.report.marks import find_marks
from harness.stats.paired import Jackknife
from harness.store.reader import Run, find_runs
from harness.store.results import MetricResult

from .privacy import Private, redacted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Member:
    """A run on a board, with all that is costly to read from its folder."""

    run: Run
    results: dict[str, MetricResult]
    shares: dict[str, ClusterStatistics]
    """The statistics by cluster, for each metric that scored some turn."""
    marks: list[Violation]
    submitted: str | None = None
    """For a service's job, its command. How the service keeps or reaches a model is not shown."""

    @classmethod
    def of(cls, run: Run) -> Member:
        open_verified(run)
        known = registry.METRICS.all()
        for name in run.results.metrics.keys() - known.keys():
            log.warning("Leaving out %s of %s: that metric is not installed.", name, run.path)
        results = {name: found for name, found in run.results.metrics.items() if name in known}
        if not results:
            raise InputError(f"{run.path} has no metric to show.")
        every = {name: Quantity.named(name).by_cluster(run) for name in results}
        shares = {name: found for name, found in every.items() if found}
        return cls(run, results, shares, find_marks(run))

    @cached_property
    def private(self) -> Private:
        return Private(self.run)

    @property
    def seed(self) -> str:
        training, decoding = Seeds.of(self.run)
        if training is None:
            return f"seed {decoding}"
        return f"training seed {training}" + (f", seed {decoding}" if decoding else "")


@dataclass(frozen=True)
class Entry:
    """A row of a board: one run, or several that differ only in the seed."""

    members: Sequence[Member]
    name: str
    metrics: Sequence[str]
    """The metrics to show, of those that some member has."""
    quoted: bool
    """Whether the user's own text may be shown."""

    @property
    def run(self) -> Run:
        """The first run, which stands for all in whatever they have in common."""
        return self.members[0].run

    @property
    def references(self) -> bool:
        return self.run.manifest.options.get("model") == "gold"

    @property
    def team(self) -> str | None:
        team = self.run.manifest.provider.get("team")
        return None if team is None else str(team)

    @cached_property
    def results(self) -> dict[str, list[MetricResult]]:
        """Each metric's result in every run that has it."""
        return {
            name: [self.result(member, name) for member in self.members if name in member.results]
            for name in self.metrics
        }

    def result(self, member: Member, metric: str) -> MetricResult:
        found = member.results[metric]
        return found if self.quoted else member.private.result(metric, found)

    @cached_property
    def scorings(self) -> dict[str, Scoring]:
        runs = {name: member.run for member in self.members for name in member.results}
        return {name: Scoring.of(runs[name], name) for name in self.metrics}

    @cached_property
    def shares(self) -> dict[str, ClusterStatistics]:
        """One run's statistics by cluster, for each metric that scored some turn."""
        found = {name: sums for member in self.members for name, sums in member.shares.items()}
        return {name: found[name] for name in self.metrics if name in found}

    @cached_property
    def jackknives(self) -> dict[str, Jackknife]:
        if len(self.members) == 1:
            return {n: Quantity.named(n).jackknife(sums) for n, sums in self.shares.items()}
        return {name: pool_seeds(self.seeds(name).jackknives()) for name in self.shares}

    @cached_property
    def scored_turns(self) -> dict[str, set[int]]:
        """For each metric, a hash of the turns that each run scored, and of their clusters."""
        return {
            name: {
                hash((run.layout.clusters.tobytes(), run.tally(name).turns.tobytes()))
                for run in self.runs_with(name)
            }
            for name in self.shares
        }

    def unscored(self, metric: str) -> float:
        """The mean number of turns that got no score."""
        results = self.results[metric]
        return sum(result.unscored for result in results) / len(results)

    def coverage(self, metric: str) -> float:
        return min(result.coverage for result in self.results[metric])

    def runs_with(self, name: str) -> list[Run]:
        """The runs that have statistics for a metric, a part or a drift."""
        quantity = Quantity.named(name)
        return [member.run for member in self.members if not quantity.missing_from(member.run)]

    def seeds(self, name: str, beside: Entry | None = None) -> Group:
        """The runs' statistics, in a form that can be paired with those of the entry `beside`."""
        others = beside.runs_with(name) if beside else ()
        return Group.of(self.runs_with(name), Quantity.named(name), others)

    def marks(self, member: Member) -> list[Violation]:
        return [mark for mark in member.marks if mark.metric in self.metrics]


def shown_name(run: Run, name: str) -> str:
    """A model's name without private paths. One that the user chose stays as it is."""
    return name if "name" in run.manifest.options else redacted(name)


def load_members(paths: Sequence[Path]) -> list[Member]:
    """Read the runs at or under `paths`. A damaged or unfinished one is named and skipped."""
    runs: dict[Path, Run] = {}
    for path in paths:
        if not path.is_dir():
            raise InputError(f"{path} is not a folder. Name run folders, or folders of them.")
        found = find_runs(path)
        if not found and len(paths) > 1:
            log.warning("Skipping %s: it holds no run.", path)
        runs |= {run.path.resolve(): run for run in found}
    members = [member for run in runs.values() if (member := read_or_skip(Member.of, run))]
    if not members:
        where = ", ".join(map(str, paths))
        raise InputError(f"There is no finished run in {where}. Make one with: harness run")
    return members


def read_or_skip[T](read: Callable[[Run], T], run: Run) -> T | None:
    try:
        return read(run)
    except (InputError, OSError) as error:
        log.warning("Skipping %s: %s", run.path, error)
        return None
