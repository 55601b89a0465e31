"""Succ.: whether the agent names its target topic when the reference does."""

from collections.abc import Sequence
from functools import partial

from harness.data.typesetting import untypeset
from harness.dialogue import Round
from harness.errors import InputError
from harness.metric import Case, Measure, Measurement, Metric
from harness.metric.tally import Tally
from harness.options import ScoringOptions
from harness.provider import Job

from .scripts import comparable, signed
from .tokens import nltk_words


def mentions(reply: str, topic: str) -> bool:
    return _spaced(topic) in _spaced(reply)


def _spaced(text: str) -> str:
    return " ".join(nltk_words(comparable(text))).lower()


def _is_due(round_: Round) -> bool:
    target = round_.dialogue.brief.target
    return target is not None and _as_written(target.topic) in _as_written(round_.reference or "")


def _as_written(text: str) -> str:
    """No-break spaces stay: TopDial has some, and they decide which turns its Succ. counts."""
    return "\xa0".join(map(untypeset, text.split("\xa0"))).lower()


def _compute(slack: int, cases: Sequence[Case]) -> Measurement:
    replies = {case.round.key: case.sample.response or "" for case in cases}
    outcomes: dict[int, tuple[str, bool]] = {}
    for index, (round_, _) in enumerate(cases):
        if (target := round_.dialogue.brief.target) and _is_due(round_):
            numbers = range(round_.number - slack, round_.number + slack + 1)
            nearby = (replies.get((round_.dialogue.id, number), "") for number in numbers)
            outcomes[index] = target.domain, any(mentions(text, target.topic) for text in nearby)

    def tally(domains: set[str]) -> Tally:
        found = map(outcomes.get, range(len(cases)))
        return Tally.of((turn[1], 1) if turn and turn[0] in domains else None for turn in found)

    present = {domain for domain, _ in outcomes.values()}
    return Measurement(tally(present), {domain: tally({domain}) for domain in sorted(present)})


def _prepare(name: str, slack: int, job: Job, _: ScoringOptions) -> Measure:
    if slack and any(next(d.rounds()).number > 1 for d in job.dataset.dialogues):
        raise InputError("it needs the neighbouring rounds too, so measure succ_exact.")
    if not any(map(_is_due, job.dataset.rounds)):
        raise InputError("it needs references that name a target topic, and the data has none.")
    signature = f"{name}|case:lower|tok:punkt-untrained+nltk|rounds:+-{slack}|v:1"
    return Measure(signed(signature, job.dataset), partial(_compute, slack))


SUCC = Metric(
    "Names the target within one round of where the reference does",
    partial(_prepare, "succ", 1),
    scale="rate",
)
SUCC_EXACT = Metric(
    "Names the target in the very round where the reference does",
    partial(_prepare, "succ_exact", 0),
    scale="rate",
)
