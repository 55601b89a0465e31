"""Hits@1 and perplexity, from the probabilities that a model gives to fixed replies."""

import sys
from dataclasses import replace

import numpy as np

from harness.errors import InputError
from harness.metric import Case, Measure, Metric
from harness.metric.sample import Sample
from harness.metric.tally import Floats, ratio
from harness.options import ScoringOptions
from harness.provider import Job

from .overlap import Row, per_turn
from .tokens import signed, split_characters

# A lead this small is the rounding of a sum, not a preference.
_TIE = 1e-9


def _likelihoods(sample: Sample) -> list[tuple[float, int]]:
    return list(zip(sample.candidate_logprobs or (), sample.candidate_tokens or (), strict=True))


def _hit(case: Case) -> bool | None:
    round_, sample = case
    if len(round_.candidates) < 2:
        return None
    scores = sample.candidate_scores or [total / n for total, n in _likelihoods(sample)]
    return scores[-1] > max(scores[:-1]) + _TIE


def _prepare_hits(job: Job, _: ScoringOptions) -> Measure:
    sizes = sorted({len(round_.candidates) for round_ in job.dataset.rounds} - {0, 1})
    if not sizes:
        raise InputError("it needs candidate replies to rank, and the data has none.")
    signature = f"hits@1|of:{','.join(map(str, sizes))}|ties:miss|v:1"
    return Measure.mean(signature, _hit)


def _per_token(case: Case) -> Row:
    logprob, tokens = _likelihoods(case.sample)[-1]
    return -logprob, tokens


def _per_word(case: Case) -> Row:
    return _per_token(case)[0], len(split_characters(case.round.reference or "").split()) + 1


def _perplexity(sums: Floats) -> Floats:
    # One long "word", such as a URL, could overflow a single turn's value.
    return np.exp(np.minimum(ratio(sums), 700.0))


def _prepare_ppl(job: Job, _: ScoringOptions) -> Measure:
    return per_turn(job, "ppl|per:token|eot:yes|avg:corpus|v:1", _per_token)


def _prepare_word_ppl(job: Job, _: ScoringOptions) -> Measure:
    return per_turn(job, signed("word_ppl|per:word|eot:yes|avg:corpus|v:1", job.dataset), _per_word)


HITS_AT_1 = Metric(
    "The reference ranks strictly first among the candidates",
    _prepare_hits,
    needs="ranking",
    scale="rate",
)
PPL = Metric(
    "Perplexity of the references, per token of the model's own tokenizer",
    _prepare_ppl,
    reduce=_perplexity,
    needs="likelihood",
    higher_is_better=False,
    bounds=(1.0, sys.float_info.max),
    scale="log",
    percent=False,
)
WORD_PPL = replace(
    PPL,
    summary="Perplexity per word, which is comparable across tokenizers",
    prepare=_prepare_word_ppl,
)
