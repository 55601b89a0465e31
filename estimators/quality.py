"""How good a classifier is on held-out examples."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from harness.classifier import Probabilities
from harness.data.templating import load_template
from harness.metric.tally import Floats, Ints
from harness.stats.estimate import Estimate
from harness.stats.interval import critical_value, standard_error
from harness.training.checkpoint import Checkpoint
from harness.util.record import Record

from .spec import LabelledPassage

FIGURES, PLOTS = "report.json", "report.svg"
BINS = 10
_MOST_FOLDS = 100
_MOST_ROC_POINTS = 200


class CalibrationBin(Record):
    predicted: float
    observed: float
    examples: int


class Quality(Record):
    """A classifier's figures. Beyond two labels, each is set against the rest, and all pooled."""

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
    calibration: list[CalibrationBin] = Field(default_factory=list)

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Quality:
        """The figures that training measured, without the curves."""
        return cls.model_validate(checkpoint.manifest.report["quality"])


def assess(
    labels: Sequence[str],
    examples: Sequence[LabelledPassage],
    found: Sequence[Probabilities],
    positive: str | None = None,
) -> Quality:
    from sklearn.metrics import f1_score, roc_auc_score, roc_curve

    truth = np.array([[e.label == label for label in labels] for e in examples], np.float64)
    scores = np.array([[probabilities[label] for label in labels] for probabilities in found])
    if positive:
        at = labels.index(positive)
        truth, scores = (
            np.column_stack([1 - each[:, at], each[:, at]]) for each in (truth, scores)
        )
    actual, called, f1 = truth.argmax(axis=1), scores.argmax(axis=1), None
    folds = np.unique([e.source for e in examples], return_inverse=True)[1] % _MOST_FOLDS
    if truth.shape[1] == 2:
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


def write_report(folder: Path, title: str, quality: Quality) -> None:
    """Write the figures as JSON, and the curves as one SVG image."""
    draw = load_template(Path(__file__).with_name(f"{PLOTS}.jinja"))
    (folder / PLOTS).write_text(draw({"title": title, **vars(quality)}), encoding="utf-8")
    (folder / FIGURES).write_text(quality.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _bins(truth: Floats, scores: Floats) -> list[CalibrationBin]:
    places = np.minimum((scores * BINS).astype(int), BINS - 1)
    return [
        CalibrationBin(
            predicted=scores[held].mean(), observed=truth[held].mean(), examples=int(held.sum())
        )
        for held in (places == place for place in np.unique(places))
    ]


def _jackknife(statistic: Callable[[Any], float], folds: Ints) -> Estimate:
    """A statistic with its interval. AUC is not a sum, so dialogues are left out in 100 groups."""
    value, count = float(statistic(slice(None))), int(folds.max()) + 1
    if count < 2:
        return Estimate(value=value)
    others = np.array([statistic(folds != fold) for fold in range(count)])
    margin = critical_value(count) * standard_error(others)
    if not np.isfinite(margin):  # one dialogue holds every example of a label
        return Estimate(value=value)
    return Estimate(value=value, low=max(0, value - margin), high=min(1, value + margin))
