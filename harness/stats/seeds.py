"""The mean over runs that differ only in the seed, with an interval over dialogues and seeds.

Every run answers the same dialogues, so the two sources of error are crossed. The jackknife of the
mean already holds the noise that differs from one dialogue to the next, as that of sampling does.
Seeds add only what moves a whole run, as a lucky training does.
"""

import math
from collections.abc import Sequence

import numpy as np

from harness.stats.estimate import Estimate
from harness.stats.interval import Noise, around, critical_value, margin, standard_error
from harness.stats.paired import Jackknife


class Pooled(Estimate):
    """The mean over seeds, with a 95% interval for new dialogues and new seeds alike."""

    spread: float | None = None
    """The standard deviation of the runs' values. One run has none."""
    seeds: int = 1


def average(runs: Sequence[Jackknife]) -> Jackknife:
    """The jackknife of the runs' mean, as if their seeds were the only ones of interest."""
    others = _others(runs).mean(axis=0)
    return runs[0]._replace(
        value=float(np.mean([run.value for run in runs])),
        others=np.log(others) if runs[0].log else others,
        own=np.mean([run.own for run in runs], axis=0),
        counted=np.logical_or.reduce([run.counted for run in runs]),
    )


def pool(runs: Sequence[Jackknife]) -> Jackknife:
    """The jackknife of the runs' mean, with the error that the choice of their seeds adds."""
    if len(runs) == 1:
        return runs[0]
    mean, count = average(runs), len(runs)
    others = _others(runs)[:, mean.counted]
    if others.shape[1] < 2:
        return mean
    between = float(np.var([run.value for run in runs], ddof=1))
    within = sum(standard_error(own) ** 2 for own in others - others.mean(axis=0)) / (count - 1)
    error = math.sqrt(max(between - within, 0.0) / count)
    return mean._replace(seeds=(Noise(error / mean.value if mean.log else error, count),))


def interval(mean: Jackknife, scale: str) -> Estimate:
    """The value of a pooled jackknife, with an interval that suits the metric's `scale`."""
    count = int(mean.counted.sum())
    if count < 2:
        return Estimate(value=mean.value)
    sources = [Noise(standard_error(mean.others[mean.counted]), count), *mean.seeds]
    error = math.hypot(*(source.error for source in sources))
    t = margin(sources) / error if error else critical_value(count)
    return around(mean.value, error, t, count, scale, mean.bounds)


def _others(runs: Sequence[Jackknife]) -> np.ndarray:
    """Each run's leave-one-out values, on the scale of the value itself."""
    return np.stack([np.exp(run.others) if run.log else run.others for run in runs])
