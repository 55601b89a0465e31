"""The `consistency` and `c_score` metrics."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from harness.classifier import Passage, Probabilities, likeliest
from harness.data.pairs import CONTRADICTION, ENTAILMENT
from harness.dialogue import Round
from harness.errors import InputError
from harness.metric import Case, Measure, Measurement, Metric, Verdict
from harness.metric.tally import Tally
from harness.options import ScoringOptions
from harness.provider import Job
from harness.store.results import MIN_COVERAGE

from . import consistency, nli, trained
from .contrasts import CONSISTENT
from .options import ScorerOptions
from .quality import Quality
from .scorer import ClassifierScorer

log = logging.getLogger(__name__)

_WEAK_AUC = 0.7
_ENOUGH_EXAMPLES = 200


def _prepare_consistency(job: Job, options: ScoringOptions) -> Measure:
    context = consistency.contrast_of(job.name, job.task).context
    checkpoint = consistency.find(job, options)
    estimator = trained.load(checkpoint, options)
    rounds = job.dataset.rounds
    fitting = sum(estimator.encoder.fits(context(r)._replace(second="")) for r in rounds)
    if fitting < MIN_COVERAGE * len(rounds):
        raise InputError(
            f"the persona or instruction alone is over the estimator's "
            f"{estimator.encoder.max_length} tokens in {len(rounds) - fitting} of {len(rounds)} "
            "turns. Train one with a higher --max-length and a --base that takes longer input."
        )
    recipe, quality = checkpoint.manifest.recipe, Quality.of(checkpoint)
    auc, asked_for = quality.auc.value or 0, ScorerOptions.of(options).estimator or options.metrics
    if _is_shown_weak(quality) and not asked_for:
        raise InputError(
            f"the estimator's AUC is only {auc:.2f}, so its scores would say little. Train it "
            "again with --overwrite, on more dialogues or with a lower --learning-rate."
        )
    if auc < _WEAK_AUC:
        log.warning("The estimator's AUC is only %.2f, so its scores say little.", auc)
    seen = consistency.count_seen(checkpoint, job.dataset)
    if seen and options.protocol != "paper":
        log.warning(
            "The estimator was trained on %d of these dialogues, and favours their references.",
            seen,
        )
    splits = "train+test" if seen or recipe.settings["with_tests"] else "train"
    scorer = ClassifierScorer(
        f"consistency|base:{recipe.base.model.rpartition('/')[2]}|{estimator.signature}"
        f"|trained-on:{splits}|v:1",
        estimator,
        lambda round_, reply: [context(round_)._replace(second=reply)],
        lambda answers: Verdict(answers[0][1][CONSISTENT]),
    )
    about = {
        "base": recipe.base.model,
        "auc": auc,
        "brier": quality.brier.value,
        "calibration_error": quality.calibration_error,
    }

    def compute(cases: Sequence[Case]) -> Measurement:
        return scorer.measure(cases, len(cases), estimator=about, seen_in_training=seen)

    return Measure(scorer.signature, compute, scorer)


def _is_shown_weak(quality: Quality) -> bool:
    """Whether enough held-out examples put the whole interval of the AUC under a useful level."""
    high = quality.auc.high
    return quality.examples >= _ENOUGH_EXAMPLES and high is not None and high < _WEAK_AUC


def _prepare_c_score(job: Job, options: ScoringOptions) -> Measure:
    if not any(map(_persona, job.dataset.rounds)):
        raise InputError("it needs the agent's persona, and the data has none.")
    model = nli.open_nli(ScorerOptions.of(options).nli or nli.DEFAULT, options)
    signature = f"c_score|{model.signature}|premise:reply|v:1"
    scorer = ClassifierScorer(signature, model, _nli_pairs, _count_relations)

    def compute(cases: Sequence[Case]) -> Measurement:
        found = scorer.measure(cases, sum(bool(_persona(r)) for r, _ in cases), nli=model.name)
        verdicts = (sample.verdict(scorer.key) for _, sample in cases)
        rate = Tally.of_scores(
            None if v.value is None else bool(v.evidence["contradicted"]) for v in verdicts
        )
        return replace(found, parts={**found.parts, "contradiction_rate": rate})

    return Measure(signature, compute, scorer)


def _nli_pairs(round_: Round, reply: str) -> list[Passage] | None:
    if not (sentences := _persona(round_)):
        return None
    # Silence asserts nothing, but a model that never saw an empty premise might say otherwise.
    return [Passage((reply,), sentence) for sentence in sentences if reply.strip()]


def _count_relations(answers: list[tuple[Passage, Probabilities]]) -> Verdict:
    calls = [(passage.second, likeliest(found)) for passage, found in answers]
    entailed = [sentence for sentence, call in calls if call == ENTAILMENT]
    contradicted = [sentence for sentence, call in calls if call == CONTRADICTION]
    score = len(entailed) - len(contradicted)
    return Verdict(score, evidence={"entailed": entailed, "contradicted": contradicted})


def _persona(round_: Round) -> Sequence[str]:
    """The persona's sentences. One in one piece is a paragraph, and a list is already split."""
    pieces = [piece for piece in round_.dialogue.brief.persona if piece]
    return _sentences(pieces[0]) if len(pieces) == 1 else pieces


@cache
def _sentences(paragraph: str) -> tuple[str, ...]:
    from nltk.tokenize import PunktSentenceTokenizer

    return tuple(PunktSentenceTokenizer().tokenize(paragraph))


CONSISTENCY = Metric(
    "Probability that the reply is in character, by the task's trained estimator",
    _prepare_consistency,
    options=ScorerOptions,
    option="estimator",
    about_character=True,
    priority=50,
    in_simulations=True,
)
_CONTRADICTION_RATE = Metric(
    "Turns that contradict a persona sentence",
    _prepare_c_score,
    higher_is_better=False,
    scale="rate",
)
C_SCORE = Metric(
    "Persona sentences that the reply entails, less those it contradicts",
    _prepare_c_score,
    options=ScorerOptions,
    option="nli",
    about_character=True,
    priority=-1,
    in_simulations=True,
    bounds=(-math.inf, math.inf),
    percent=False,
    decimals=3,
    parts={"contradiction_rate": _CONTRADICTION_RATE},
)
