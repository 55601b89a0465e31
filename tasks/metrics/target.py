"""Whether, and when, the agent brings a simulated conversation to its target."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from harness.errors import InputError
from harness.metric import Case, Measure, Measurement, Metric
from harness.metric.tally import Floats, Tally, ratio
from harness.options import ScoringOptions
from harness.provider import Job
from harness.simulation.conversation import by_dialogue

from .scripts import signed
from .success import mentions


def _share(sums: Floats) -> Floats:
    """Of dialogues that are there by their last round, or for an earlier round alone, by then.

    A turn's statistics are (there by now, 1), and the same again if it is its dialogue's last.
    """
    return np.where(sums[..., 3] > 0, ratio(sums[..., 2:]), ratio(sums))


def _compute(turns: int, cases: Sequence[Case]) -> Measurement:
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
        hits = (n for n, text in enumerate(replies, 1) if mentions(text or "", target.topic))
        first = next(hits, math.inf)
        for number in range(1, len(talk) + 1):
            there, last = first <= number, number == len(talk)
            rows.append((there, 1, there and last, last))
            firsts.append((number, 1) if number == first else None)
    tally = Tally.of(rows)
    return Measurement(tally, {"target_round": Tally.of(firsts)}, turns - len(tally.turns))


def _prepare(job: Job, _: ScoringOptions) -> Measure:
    if not all(dialogue.live for dialogue in job.dataset.dialogues):
        raise InputError("it needs a live conversation: use harness simulate, or measure succ.")
    if not (turns := sum(bool(round_.dialogue.brief.target) for round_ in job.dataset.rounds)):
        raise InputError("it needs a target topic, and the data has none.")
    signature = "target_reached|case:lower|tok:punkt-untrained+nltk|v:1"
    return Measure(signed(signature, job.dataset), partial(_compute, turns))


_TARGET_ROUND = Metric(
    "The round in which the target is first named, in the dialogues where it is",
    _prepare,
    higher_is_better=False,
    bounds=(1.0, math.inf),
    percent=False,
)
TARGET_REACHED = Metric(
    "Simulated dialogues in which the agent names the target",
    _prepare,
    reduce=_share,
    in_simulations=True,
    scale="rate",
    parts={"target_round": _TARGET_ROUND},
)
