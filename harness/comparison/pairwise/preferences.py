"""From votes to win rates, with their intervals over dialogues and the voters' agreement."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from harness.comparison.pairwise.pair import CRITERIA, Pair
from harness.comparison.pairwise.votes import CHOICES, Choice, Votes
from harness.metric.tally import ClusterStatistics, Floats, ratio
from harness.provider import Usage
from harness.stats.estimate import Estimate
from harness.stats.interval import rate
from harness.stats.paired import Jackknife, difference
from harness.store.results import MIN_COVERAGE
from harness.util.record import Record


class Outcome(Record):
    """How the first run fared on one question."""

    win: Estimate
    tie: Estimate
    loss: Estimate
    p: float | None
    """Two-sided, for wins and losses being equally likely."""
    dialogues: int
    unscored: int
    """Dialogues without a readable verdict in both orders, or without any rater's answer."""
    flip_rate: Estimate | None
    """How often a judge's verdict changes with the order."""
    kappa: float | None
    """Fleiss's, over the dialogues that every rater answered."""
    kappa_dialogues: int
    """How many those are."""
    agreement: dict[str, Estimate]
    """For each judge, the share of the raters' answers that equal its verdict."""


class Preferences(Record):
    judge: str | None
    raters: list[str]
    signature: str
    questions: dict[str, Outcome]
    flip_rate: Estimate | None
    kappa: float | None
    """The mean over the questions."""
    complete: bool
    usage: Usage | None


def summarise(votes: Votes, judges: Sequence[Votes] = ()) -> Preferences:
    """The votes' win rates. Raters are held against `judges`, whose runs have the same order."""
    names = [judge.judge or "" for judge in judges]
    named = {
        name if names.count(name) == 1 else f"{name} #{number}": judge
        for number, (name, judge) in enumerate(zip(names, judges, strict=True), start=1)
        if name and not votes.judge
    }
    questions = {name: _outcome(votes, name, named) for name in CRITERIA if name in votes.answers}
    kappas = [found.kappa for found in questions.values() if found.kappa is not None]
    return Preferences(
        judge=votes.judge,
        raters=[] if votes.judge else votes.voters,
        signature=votes.signature,
        questions=questions,
        flip_rate=_flip_rate(votes, questions),
        kappa=fmean(kappas) if kappas else None,
        complete=all(
            found.dialogues >= MIN_COVERAGE * (found.dialogues + found.unscored)
            for found in questions.values()
        ),
        usage=votes.usage,
    )


def judges_of(pair: Pair) -> list[Votes]:
    """The votes of each judge that has seen the pair."""
    stored = (Votes.read(path) for path in sorted(pair.folder.glob("*.json")))
    return [votes.seen_from(pair.digests[0]) for votes in stored if votes.judge]


def fleiss_kappa(counts: Floats) -> float | None:
    """Fleiss's kappa, from a row of answer counts for each item, with equally many raters.

    None where it is not defined: with fewer than two raters, or only one answer ever given.
    """
    if not len(counts) or (raters := counts[0].sum()) < 2:
        return None
    observed = (counts * (counts - 1)).sum(axis=1).mean() / (raters * (raters - 1))
    chance = np.square(counts.sum(axis=0) / counts.sum()).sum()
    return float((observed - chance) / (1 - chance)) if chance < 1 else None


def _outcome(votes: Votes, criterion: str, judges: dict[str, Votes]) -> Outcome:
    verdicts = _verdicts(votes, criterion)
    counts = np.array([[row.count(c) for c in CHOICES] for row in verdicts.values()], np.float64)
    counts = counts.reshape(-1, len(CHOICES))
    answers = counts.sum(axis=1)
    win, tie, loss = (_shares(zip(column, answers, strict=True)) for column in counts.T)
    agreement, shared = {}, counts[answers == len(votes.voters)]
    for name, judge in judges.items():
        theirs = _verdicts(judge, criterion)
        both = ((row.count(theirs[d][0]), len(row)) for d, row in verdicts.items() if d in theirs)
        agreement[name] = rate(_shares(both))
    return Outcome(
        win=rate(win),
        tie=rate(tie),
        loss=rate(loss),
        p=difference(Jackknife.of(loss, ratio), Jackknife.of(win, ratio)).p,
        dialogues=len(verdicts),
        unscored=len(votes.answers[criterion]) - len(verdicts),
        flip_rate=_flip_rate(votes, [criterion]),
        kappa=None if votes.judge else fleiss_kappa(shared),
        kappa_dialogues=len(shared),
        agreement=agreement,
    )


def _verdicts(votes: Votes, criterion: str) -> dict[str, list[Choice]]:
    """The answers that count, by dialogue. A judge's two make one, and a tie if they differ."""
    verdicts: dict[str, list[Choice]] = {}
    for dialogue, row in votes.answers.get(criterion, {}).items():
        given = [choice for choice in row if choice]
        if votes.judge and len(given) == len(row):
            verdicts[dialogue] = given[:1] if len(set(given)) == 1 else ["tie"]
        elif given and not votes.judge:
            verdicts[dialogue] = given
    return verdicts


def _flip_rate(votes: Votes, criteria: Iterable[str]) -> Estimate | None:
    if not votes.judge:
        return None
    flips: dict[str, list[bool]] = {}
    for criterion in criteria:
        for dialogue, row in votes.answers[criterion].items():
            if None not in row:
                flips.setdefault(dialogue, []).append(len(set(row)) > 1)
    return rate(_shares((sum(found), len(found)) for found in flips.values()))


def _shares(dialogues: Iterable[tuple[float, float]]) -> ClusterStatistics:
    """A rate's statistics, from each dialogue's successes and trials."""
    parts = np.array(list(dialogues), np.float64).reshape(-1, 2)
    return ClusterStatistics(parts.sum(axis=0), parts)
