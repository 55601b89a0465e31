"""How good a classifier is on held-out examples."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from harness.classifier import Probabilities
from harness.metric.tally import Floats, Ints
from harness.stats.estimate import Estimate
from harness.stats.interval import critical_value, standard_error
from harness.training.checkpoint import Checkpoint
from harness.util.record import Record

from .course import LabelledPassage

BINS = 10
_MOST_FOLDS = 100
_MOST_ROC_POINTS = 200


class Bin(Record):
    predicted: float
    observed: float
    examples: int


class Quality(Record):
    """Beyond two labels, each is set against the rest, and all those decisions are pooled."""

    examples: int
    positive_share: float
    accuracy: Estimate
    auc: Estimate
    brier: Estimate
    f1: Estimate | None = None
    """Of the second label, where there are two."""
    calibration_error: float
    """The mean gap between predicted and observed shares, over ten bins of equal width."""
    roc: list[tuple[float, float]] = Field(default_factory=list)
    """False and true positive rates."""
    calibration: list[Bin] = Field(default_factory=list)

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Quality":
        """As training measured it, without the curves."""
        return cls.model_validate(checkpoint.manifest.report["quality"])


def assess(
    labels: Sequence[str], examples: Sequence[LabelledPassage], found: Sequence[Probabilities]
) -> Quality:
    from sklearn.metrics import f1_score, roc_auc_score, roc_curve

    truth = np.array([[e.label == label for label in labels] for e in examples], np.float64)
    scores = np.array([[probabilities[label] for label in labels] for probabilities in found])
    actual, called, f1 = truth.argmax(axis=1), scores.argmax(axis=1), None
    folds = np.unique([e.source for e in examples], return_inverse=True)[1] % _MOST_FOLDS
    if len(labels) == 2:
        truth, scores = truth[:, 1:], scores[:, 1:]
        f1 = _jackknife(lambda k: f1_score(actual[k], called[k], zero_division=0), folds)
    false, true, _ = roc_curve(truth.ravel(), scores.ravel())
    shown = np.unique(np.linspace(0, len(true) - 1, _MOST_ROC_POINTS).astype(int))
    bins = _bins(truth.ravel(), scores.ravel())
    gaps = sum(abs(b.predicted - b.observed) * b.examples for b in bins)
    return Quality(
        examples=len(examples),
        positive_share=truth.mean(),
        accuracy=_jackknife(lambda k: (actual == called)[k].mean(), folds),
        auc=_jackknife(lambda k: roc_auc_score(truth[k].ravel(), scores[k].ravel()), folds),
        brier=_jackknife(lambda k: np.square(truth[k] - scores[k]).mean(), folds),
        f1=f1,
        calibration_error=gaps / truth.size,
        roc=list(zip(false[shown], true[shown], strict=True)),
        calibration=bins,
    )


def _bins(truth: Floats, scores: Floats) -> list[Bin]:
    places = np.minimum((scores * BINS).astype(int), BINS - 1)
    return [
        Bin(predicted=scores[held].mean(), observed=truth[held].mean(), examples=int(held.sum()))
        for held in (places == place for place in np.unique(places))
    ]


def _jackknife(statistic: Callable[[Any], float], folds: Ints) -> Estimate:
    """Leaves out whole dialogues, in at most a hundred groups, because AUC is not a sum."""
    value, count = float(statistic(slice(None))), int(folds.max()) + 1
    if count < 2:
        return Estimate(value=value)
    others = np.array([statistic(folds != fold) for fold in range(count)])
    margin = critical_value(count) * standard_error(others)
    if not np.isfinite(margin):  # one dialogue holds every example of a label
        return Estimate(value=value)
    return Estimate(value=value, low=max(0, value - margin), high=min(1, value + margin))
