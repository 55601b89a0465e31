"""Sentence-level BLEU as the papers report it, and sacreBLEU's corpus BLEU."""

import math
from functools import partial

import numpy as np

from harness.metric import Case, Measure, Metric
from harness.metric.tally import Floats
from harness.options import ScoringOptions
from harness.provider import Job

from .references import Row, over_words, overlap, per_turn
from .scripts import comparable, signed
from .tokens import NLTK, ngrams

_EPSILON = 0.1


def sentence_bleu(reply: list[str], reference: list[str], order: int) -> float:
    """NLTK's sentence BLEU with equal weights and smoothing method 1.

    Computed here because NLTK's values for very short replies have moved between its releases.
    """
    matches = [overlap(ngrams(reply, n), ngrams(reference, n)) for n in range(1, order + 1)]
    if not matches[0]:
        return 0.0
    precisions = ((count or _EPSILON) / max(1, len(reply) - i) for i, count in enumerate(matches))
    brevity = min(0.0, 1 - len(reference) / len(reply))
    return math.exp(brevity + sum(map(math.log, precisions)) / order)


def _prepare_sentence_bleu(order: int, job: Job, _: ScoringOptions) -> Measure:
    signature = f"bleu{order}|{NLTK}|smooth:method1|avg:turn|v:1"
    return over_words(job, signature, lambda reply, gold: (sentence_bleu(reply, gold, order), 1))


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
    from sacrebleu.metrics import BLEU

    scores = [
        BLEU.compute_bleu(row[2:6], row[6:], row[0], row[1], smooth_method="exp").score
        for row in sums.reshape(-1, sums.shape[-1]).astype(int).tolist()
    ]
    return np.array(scores, np.float64).reshape(sums.shape[:-1])


BLEU1 = Metric(
    "Smoothed sentence BLEU over words, averaged over turns",
    partial(_prepare_sentence_bleu, 1),
    percent=False,
)
BLEU2 = Metric(
    "The same over words and word pairs", partial(_prepare_sentence_bleu, 2), percent=False
)
SACREBLEU = Metric(
    "sacreBLEU's corpus BLEU, lower-cased, from 0 to 100",
    _prepare_sacrebleu,
    reduce=_corpus_bleu,
    bounds=(0.0, 100.0),
    percent=False,
)
