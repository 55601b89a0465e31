"""The two F1 scores. On the same replies they differ by several points."""

from harness.metric import Case, Measure, Metric
from harness.options import ScoringOptions
from harness.provider import Job

from .references import Row, over_words, overlap, per_turn
from .scripts import signed
from .tokens import NLTK, convai2_words


def _corpus_row(reply: list[str], reference: list[str]) -> Row:
    return 2 * overlap(reply, reference), len(reply) + len(reference)


def _turn_row(case: Case) -> Row:
    doubled, length = _corpus_row(
        convai2_words(case.sample.response or ""), convai2_words(case.round.reference or "")
    )
    return doubled / length if doubled else 0.0, 1


def _prepare_f1(job: Job, _: ScoringOptions) -> Measure:
    return per_turn(job, signed("f1|case:lower|tok:convai2|avg:turn|v:1", job.dataset), _turn_row)


WORD_F1 = Metric(
    "Word overlap with the references, as one F1 over the corpus",
    lambda job, _: over_words(job, f"word_f1|{NLTK}|avg:corpus|v:1", _corpus_row),
    priority=10,
)

F1 = Metric(
    "ConvAI2's F1: without punctuation and articles, averaged over turns",
    _prepare_f1,
    priority=20,
)
