"""Holds scores against people's labels."""

from collections.abc import Mapping

import numpy as np

from harness.agreement.figures import Bools, Confusions, auc
from harness.agreement.labels import LabelledSet
from harness.agreement.scoring import Scores
from harness.stats.estimate import Estimate
from harness.task import Origin
from harness.util.record import Record

_UNDEFINED = Estimate(value=None)


class Disagreement(Record):
    dialogue_id: str
    round: int
    score: float
    user: str
    response: str
    reason: str | None = None


class Agreement(Record):
    """How far one metric agrees with the labels. The positive class is the faulty reply."""

    turns: int
    unscored: int
    """Labelled replies that should have had a score, and got none. No figure counts them."""
    auc: Estimate
    marks: str
    """The scores at which a reply counts as marked. If there are none, only the AUC is known."""
    precision: Estimate = _UNDEFINED
    recall: Estimate = _UNDEFINED
    f1: Estimate = _UNDEFINED
    kappa: Estimate = _UNDEFINED
    false_alarm_rate: Estimate = _UNDEFINED
    worst_misses: tuple[Disagreement, ...] = ()
    worst_false_alarms: tuple[Disagreement, ...] = ()
    signature: str = ""
    qualifier: str = ""


class People(Record):
    """How far the people agree with each other, as the mean over their pairs."""

    count: int
    f1: Estimate
    kappa: Estimate


class LabelReport(Record):
    """Everything that one set of labels shows."""

    title: str
    origin: Origin
    dialogues: int
    clusters: int
    turns: int
    faults: int
    metrics: Mapping[str, Agreement]
    published: Mapping[str, Agreement]
    """Other systems, whose scores the data stores."""
    people: People | None
    notes: list[str]
    warnings: list[str]


def agreement(labels: LabelledSet, scores: Scores, worst: int = 0) -> Agreement:
    """Precision, recall, F1 and kappa are means over the people; the rest follow `faults`."""
    scored, suspicion = ~np.isnan(scores.values), scores.scale.suspicion(scores.values)
    faults, clusters = labels.faults, labels.clusters
    found = Agreement(
        turns=int(scored.sum()),
        unscored=scores.failed,
        auc=auc(suspicion[scored], faults[scored], clusters[scored]),
        marks=str(scores.scale),
    )
    if (marked := scores.scale.marks(scores.values)) is None:
        return found

    def quoted(among: Bools, rank: np.ndarray) -> tuple[Disagreement, ...]:
        places = np.flatnonzero(among & scored)
        # Of equally bad ones, those on which the people agree most come first.
        unanimity = abs(np.nanmean(labels.votes[places], axis=1) - 0.5)
        chosen = places[np.lexsort((-unanimity, rank[places]))][:worst]
        return tuple(_disagreement(labels, scores, place) for place in chosen.tolist())

    marks = np.where(scored, marked, np.nan)
    each = Confusions(((marks, person) for person in labels.votes.T), clusters)
    figures = {
        "precision": each.precision(),
        "recall": each.recall(),
        "f1": each.f1(),
        "kappa": each.kappa(),
        "false_alarm_rate": Confusions([(marks, faults.astype(float))], clusters).false_alarms(),
        "worst_misses": quoted(faults & ~marked, suspicion),
        "worst_false_alarms": quoted(marked & ~faults, -suspicion),
    }
    return found.model_copy(update=figures)


def published(labels: LabelledSet) -> dict[str, Agreement]:
    """The agreement of each system whose scores the data stores."""
    found = {}
    for system, scale in labels.published.items():
        values = np.array([reply.published[system] for reply in labels.replies], np.float64)
        if not np.isnan(values).all():
            found[system] = agreement(labels, Scores(values, scale))
    return found


def people(labels: LabelledSet) -> People | None:
    if (count := labels.votes.shape[1]) < 2:
        return None
    pairs = Confusions.between_people(labels.votes, labels.clusters)
    return People(count=count, f1=pairs.f1(), kappa=pairs.kappa())


def _disagreement(labels: LabelledSet, scores: Scores, place: int) -> Disagreement:
    round_ = labels.replies[place].round
    return Disagreement(
        dialogue_id=round_.dialogue.id,
        round=round_.number,
        score=scores.values[place],
        user=round_.query,
        response=labels.replies[place].reply,
        reason=scores.reasons.get(round_.key),
    )
