"""Whether the agent names its target topic: where the reference does (Succ.), or in live talk."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from harness.data.typesetting import untypeset
from harness.dialogue import Round
from harness.errors import InputError
from harness.metric import Case, Measure, Measurement, Metric
from harness.metric.tally import Floats, Tally, ratio
from harness.metric.transcript import by_dialogue
from harness.options import ScoringOptions
from harness.provider import Job

from .tokens import NLTK, comparable, nltk_words, signed


def _mentions(reply: str, topic: str) -> bool:
    return _spaced(topic) in _spaced(reply)


def _spaced(text: str) -> str:
    return " ".join(nltk_words(comparable(text))).lower()


def _is_due(round_: Round) -> bool:
    target = round_.dialogue.brief.target
    return target is not None and _as_written(target.topic) in _as_written(round_.reference or "")


def _as_written(text: str) -> str:
    """The text in plain lower case. No-break spaces stay: they decide TopDial's Succ. turns."""
    return "\xa0".join(map(untypeset, text.split("\xa0"))).lower()


def _compute_success(slack: int, rounds: Sequence[Round], cases: Sequence[Case]) -> Measurement:
    # A round that got no reply is not among the cases, so it stays None.
    replies = dict.fromkeys(r.key for r in rounds) | {c.round.key: c.reply for c in cases}
    hits: list[bool | None] = [None] * len(cases)
    domains, unscored = {}, 0
    for index, (round_, _) in enumerate(cases):
        if (target := round_.dialogue.brief.target) and _is_due(round_):
            numbers = range(round_.number - slack, round_.number + slack + 1)
            nearby = [replies.get((round_.dialogue.id, number), "") for number in numbers]
            hit = any(_mentions(text, target.topic) for text in nearby if text)
            if hit or None not in nearby:
                hits[index], domains[index] = hit, target.domain
            else:  # the missing reply might have named it
                unscored += 1
    parts = {
        domain: Tally.of_scores(h if domains.get(i) == domain else None for i, h in enumerate(hits))
        for domain in sorted(set(domains.values()))
    }
    return Measurement(Tally.of_scores(hits), parts, unscored)


def _prepare_success(name: str, slack: int, job: Job, _: ScoringOptions) -> Measure:
    if slack and any(next(d.rounds()).number > 1 for d in job.dataset.dialogues):
        raise InputError("it needs the neighbouring rounds too, so measure succ_exact.")
    if not any(map(_is_due, job.dataset.rounds)):
        raise InputError("it needs references that name a target topic, and the data has none.")
    signature = f"{name}|{NLTK}|rounds:+-{slack}|v:1"
    compute = partial(_compute_success, slack, job.dataset.rounds)
    return Measure(signed(signature, job.dataset), compute)


def _share(sums: Floats) -> Floats:
    """The share of dialogues that name the target by their end, or for one round, by then.

    A turn's statistics are (there by now, 1), and the same again if it is its dialogue's last.
    """
    return np.where(sums[..., 3] > 0, ratio(sums[..., 2:]), ratio(sums))


def _compute_reached(turns: int, cases: Sequence[Case]) -> Measurement:
    rows: list[tuple[bool, int, bool, bool] | None] = []
    firsts: list[tuple[int, int] | None] = []
    for talk in by_dialogue(cases):
        dialogue = talk[0].round.dialogue
        target, replies = dialogue.brief.target, [case.sample.response for case in talk]
        # One that broke off is neither a success nor a failure, even if it had got there.
        if not target or None in replies or len(talk) < sum(1 for _ in dialogue.rounds()):
            rows += [None] * len(talk)
            firsts += [None] * len(talk)
            continue
        hits = (n for n, text in enumerate(replies, 1) if _mentions(text or "", target.topic))
        first = next(hits, math.inf)
        for number in range(1, len(talk) + 1):
            there, last = first <= number, number == len(talk)
            rows.append((there, 1, there and last, last))
            firsts.append((number, 1) if number == first else None)
    tally = Tally.of(rows)
    return Measurement(tally, {"target_round": Tally.of(firsts)}, turns - len(tally.turns))


def _prepare_reached(job: Job, _: ScoringOptions) -> Measure:
    if not all(dialogue.live for dialogue in job.dataset.dialogues):
        raise InputError("it needs a live conversation: use harness simulate, or measure succ.")
    if not (turns := sum(bool(round_.dialogue.brief.target) for round_ in job.dataset.rounds)):
        raise InputError("it needs a target topic, and the data has none.")
    signature = f"target_reached|{NLTK}|v:1"
    return Measure(signed(signature, job.dataset), partial(_compute_reached, turns))


SUCC = Metric(
    "Names the target within one round of where the reference does",
    partial(_prepare_success, "succ", 1),
    scale="rate",
)
SUCC_EXACT = Metric(
    "Names the target in the very round where the reference does",
    partial(_prepare_success, "succ_exact", 0),
    scale="rate",
)
_TARGET_ROUND = Metric(
    "The round in which the target is first named, in the dialogues where it is",
    _prepare_reached,
    higher_is_better=False,
    bounds=(1.0, math.inf),
    percent=False,
)
TARGET_REACHED = Metric(
    "Simulated dialogues in which the agent names the target",
    _prepare_reached,
    reduce=_share,
    in_simulations=True,
    scale="rate",
    parts={"target_round": _TARGET_ROUND},
)
