"""Plans the scoring of given replies, and reads each turn's score from the run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from harness.agreement.labels import Scale
from harness.agreement.options import ValidateOptions
from harness.data import config
from harness.dialogue import RoundKey
from harness.evaluation.execute import locate
from harness.evaluation.plan import Plan, make_plan
from harness.metric import Metric
from harness.metric.tally import Floats
from harness.models.replay import Replay
from harness.options import ScoreOptions
from harness.plugins import registry
from harness.plugins.job import load_job
from harness.plugins.options import with_plugins
from harness.store.reader import Run
from harness.task import Dataset
from harness.util.progress import Progress

PROBABILITY = "probability"
"""The part that ranks replies, in a metric whose own value only marks them."""


class Scores(NamedTuple):
    """What one metric or system made of each labelled reply."""

    values: Floats
    """NaN where there is no score."""
    scale: Scale
    failed: int = 0
    """How many of the replies should have had a score, and got none."""
    reasons: Mapping[RoundKey, str] = {}


@dataclass(frozen=True)
class ScorePlanner:
    """Plans scoring as `harness score` does, so that work resumes and a judge is paid once."""

    task: str
    options: ValidateOptions
    progress: Progress
    dry_run: bool = False

    def plan(
        self, name: str, dataset: Dataset, replies: Mapping[RoundKey, str], metrics: Sequence[str]
    ) -> Plan:
        """A plan whose folder is away from the user's runs, where no board takes it for a model."""
        kind = with_plugins(ScoreOptions)
        options = kind.parse(kind.given_in(self.options) | {"metrics": metrics, "out": None})
        job = load_job(self.task, options, self.progress, dataset=dataset)
        plan = make_plan(name, replace(job, dry_run=self.dry_run), Replay(replies), options)
        folder = (self.options.out or config.home() / "validations") / locate(plan)[0].name
        return replace(plan, source={}, options=options.model_copy(update={"out": folder}))


def scores_in(run: Run, name: str, keys: Sequence[RoundKey], threshold: float | None) -> Scores:
    """A run's scores for some of its turns, by one metric."""
    metric, tally = registry.METRICS.get(name), run.tally(name)
    if f"{name}.{PROBABILITY}" in run.tallies:
        metric, tally = metric.part(PROBABILITY), run.tally(f"{name}.{PROBABILITY}")
    places = {key: place for place, key in enumerate(run.samples)}
    wanted, values = [places[key] for key in keys], np.full(len(places), np.nan)
    if len(tally.turns):
        values[tally.turns] = metric.reduce(tally.rows)
    scale = _scale(metric) if threshold is None else Scale(metric.higher_is_better, threshold, True)
    failed = int(np.isin(wanted, run.unscored(name)).sum())
    return Scores(values[wanted], scale, failed, _reasons(run, name))


def _scale(metric: Metric) -> Scale:
    """Marks a reply at the metric's `fatal` value, or else in the worse half of its range."""
    if metric.fatal is not None:
        return Scale(metric.higher_is_better, metric.fatal, inclusive=True)
    middle = 0.0 if metric.bounds == (-math.inf, math.inf) else sum(metric.bounds) / 2
    return Scale(metric.higher_is_better, middle if math.isfinite(middle) else None)


def _reasons(run: Run, name: str) -> dict[RoundKey, str]:
    """Why the metric scored each turn as it did, where it says."""
    scorer = str(run.results.metrics[name].details.get("scorer_key"))
    reasons = {key: sample.verdict(scorer).reason for key, sample in run.samples.items()}
    reasons |= {v.key: v.reason for v in run.violations if v.metric == name and not v.probe}
    return {key: reason for key, reason in reasons.items() if reason}
