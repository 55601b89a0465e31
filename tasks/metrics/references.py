"""Shared by the metrics that hold a reply or a likelihood against the reference."""

from collections.abc import Callable, Sequence

from harness.errors import InputError
from harness.metric import Case, Measure, Measurement
from harness.metric.tally import Tally
from harness.provider import Job

from .tokens import reference_words, reply_words, signed

Row = Sequence[float]


def per_turn(job: Job, signature: str, row: Callable[[Case], Row]) -> Measure:
    """A measure over the turns that have a reference."""
    _require_references(job)

    def compute(cases: Sequence[Case]) -> Measurement:
        return Measurement(Tally.of(None if c.round.reference is None else row(c) for c in cases))

    return Measure(signature, compute)


def over_words(job: Job, signature: str, row: Callable[[list[str], list[str]], Row]) -> Measure:
    """A measure like `per_turn`'s, whose `row` takes the reply's and the reference's NLTK words."""
    _require_references(job)

    def compute(cases: Sequence[Case]) -> Measurement:
        turns = zip(cases, reply_words(cases), reference_words(cases), strict=True)
        return Measurement(
            Tally.of(None if c.round.reference is None else row(*pair) for c, *pair in turns)
        )

    return Measure(signed(signature, job.dataset), compute)


def _require_references(job: Job) -> None:
    if all(round_.reference is None for round_ in job.dataset.rounds):
        raise InputError("it needs reference replies, and the data has none.")
