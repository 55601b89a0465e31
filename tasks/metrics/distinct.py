"""DIST: how varied the replies are. It falls as a corpus grows, so compare at equal size only."""

from collections.abc import Sequence
from functools import partial

from harness.metric import Case, Measure, Measurement, Metric
from harness.metric.tally import Tally
from harness.options import ScoringOptions
from harness.provider import Job

from .tokens import NLTK, ngrams, reply_words, signed


def _prepare(order: int, job: Job, _: ScoringOptions) -> Measure:
    def compute(cases: Sequence[Case]) -> Measurement:
        return Measurement(Tally.of_distinct(ngrams(words, order) for words in reply_words(cases)))

    return Measure(signed(f"dist{order}|{NLTK}|over:ngrams|avg:corpus|v:1", job.dataset), compute)


def _distinct(order: int, units: str) -> Metric:
    summary = f"Distinct {units} over all {units} in the replies"
    # Fewer distinct words is no regression in itself: mending a leak also lowers DIST.
    return Metric(
        summary,
        partial(_prepare, order),
        percent=False,
        gated=False,
        in_simulations=True,
        priority=-2,
    )


DIST1, DIST2 = _distinct(1, "words"), _distinct(2, "word pairs")
