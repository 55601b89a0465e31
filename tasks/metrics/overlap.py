"""Word overlap with the reference: two F1 scores, the papers' sentence BLEU, and corpus BLEU."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

import numpy as np

from harness.errors import InputError
from harness.metric import Case, Measure, Measurement, Metric
from harness.metric.tally import Floats, Tally
from harness.options import ScoringOptions
from harness.provider import Job

from .tokens import NLTK, comparable, convai2_words, ngrams, reference_words, reply_words, signed

Row = Sequence[float]

_EPSILON = 0.1


def per_turn(job: Job, signature: str, row: Callable[[Case], Row]) -> Measure:
    """A measure over the turns that have a reference."""
    _require_references(job)

    def compute(cases: Sequence[Case]) -> Measurement:
        return Measurement(Tally.of(None if c.round.reference is None else row(c) for c in cases))

    return Measure(signature, compute)


def _over_words(job: Job, signature: str, row: Callable[[list[str], list[str]], Row]) -> Measure:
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


def _overlap(first: Iterable[Hashable], second: Iterable[Hashable]) -> int:
    """The size of the multiset intersection."""
    unmatched: dict[Hashable, int] = {}  # a Counter takes longer to set up than to fill
    for item in second:
        unmatched[item] = unmatched.get(item, 0) + 1
    count = 0
    for item in first:
        if unmatched.get(item):
            unmatched[item] -= 1
            count += 1
    return count


def _corpus_row(reply: list[str], reference: list[str]) -> Row:
    return 2 * _overlap(reply, reference), len(reply) + len(reference)


def _turn_row(case: Case) -> Row:
    reply, reference = convai2_words(case.reply), convai2_words(case.round.reference or "")
    doubled, length = _corpus_row(reply, reference)
    return doubled / length if doubled else 0.0, 1


def _prepare_f1(job: Job, _: ScoringOptions) -> Measure:
    return per_turn(job, signed("f1|case:lower|tok:convai2|avg:turn|v:1", job.dataset), _turn_row)


def sentence_bleu(reply: list[str], reference: list[str], order: int) -> float:
    """NLTK's sentence BLEU with equal weights and smoothing method 1.

    Computed here because NLTK's values for very short replies have moved between its releases.
    """
    matches = [_overlap(ngrams(reply, n), ngrams(reference, n)) for n in range(1, order + 1)]
    if not matches[0]:
        return 0.0
    precisions = ((count or _EPSILON) / max(1, len(reply) - i) for i, count in enumerate(matches))
    brevity = min(0.0, 1 - len(reference) / len(reply))
    return math.exp(brevity + sum(map(math.log, precisions)) / order)


def _prepare_sentence_bleu(order: int, job: Job, _: ScoringOptions) -> Measure:
    signature = f"bleu{order}|{NLTK}|smooth:method1|avg:turn|v:1"
    return _over_words(job, signature, lambda reply, gold: (sentence_bleu(reply, gold, order), 1))


def _prepare_sacrebleu(job: Job, _: ScoringOptions) -> Measure:
    from sacrebleu.metrics import BLEU

    # `force` only silences a warning about text that is already tokenised, as ConvAI2's is.
    bleu = BLEU(lowercase=True, force=True)
    bleu.corpus_score([""], [[""]])  # the signature exists only after a first score

    def row(case: Case) -> Row:
        reply, reference = comparable(case.reply), comparable(case.round.reference or "")
        found = bleu.corpus_score([reply], [[reference]])
        return found.sys_len, found.ref_len, *found.counts, *found.totals

    return per_turn(job, signed(f"sacrebleu|{bleu.get_signature()}", job.dataset), row)


def _corpus_bleu(sums: Floats) -> Floats:
    """sacreBLEU's formula with `exp` smoothing, for all of a jackknife's samples at once."""
    length, wanted, matches, totals = sums[..., 0], sums[..., 1], sums[..., 2:6], sums[..., 6:]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    precision = np.log(smoothed / np.maximum(totals, 1)).mean(axis=-1)
    brevity = np.minimum(0, 1 - wanted / np.maximum(length, 1))
    return np.where(
        matches.any(axis=-1) & totals.all(axis=-1), 100 * np.exp(precision + brevity), 0
    )


WORD_F1 = Metric(
    "Word overlap with the references, as one F1 over the corpus",
    lambda job, _: _over_words(job, f"word_f1|{NLTK}|avg:corpus|v:1", _corpus_row),
    priority=10,
)
F1 = Metric(
    "ConvAI2's F1: without punctuation and articles, averaged over turns",
    _prepare_f1,
    priority=20,
)
BLEU1 = Metric(
    "Smoothed sentence BLEU over words, averaged over turns",
    partial(_prepare_sentence_bleu, 1),
    percent=False,
)
BLEU2 = Metric(
    "Smoothed sentence BLEU over words and word pairs, averaged over turns",
    partial(_prepare_sentence_bleu, 2),
    percent=False,
)
SACREBLEU = Metric(
    "sacreBLEU's corpus BLEU, lower-cased, from 0 to 100",
    _prepare_sacrebleu,
    reduce=_corpus_bleu,
    bounds=(0.0, 100.0),
    percent=False,
)
