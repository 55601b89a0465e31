"""The `consistency`, `c_score` and `contradiction` metrics."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

from harness.errors import InputError
from harness.metric import Case, Measure, Measurement, Metric, Verdict
from harness.options import ScoringOptions
from harness.provider import Job
from harness.store.results import MIN_COVERAGE

from . import c_score, consistency, contradiction, trained
from .contrasts import CONSISTENT
from .options import ScorerOptions
from .quality import Quality
from .scorer import ClassifierScorer

log = logging.getLogger(__name__)

_WEAK_AUC = 0.7
_ENOUGH_EXAMPLES = 200
_TRAINED_OTHERWISE = {
    "default": "This estimator never saw recited lines, so it may rank a bot that recites its "
    "persona above people. To mend that, train it again with --overwrite.",
    "paper": "Unlike the paper's, this estimator also learned from recited lines. For one that "
    "did not, train it with --protocol paper.",
}


def _prepare_consistency(job: Job, options: ScoringOptions) -> Measure:
    context = consistency.contrast_of(job.name, job.task).context
    checkpoint = consistency.find(job, options)
    estimator = trained.load(checkpoint, options)
    rounds, encoder = job.dataset.rounds, trained.encoder(estimator)
    fitting = sum(encoder.fits(context(r)._replace(second="")) for r in rounds)
    if fitting < MIN_COVERAGE * len(rounds):
        raise InputError(
            f"the persona or instruction alone is over the estimator's "
            f"{encoder.max_length} tokens in {len(rounds) - fitting} of {len(rounds)} "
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
    paper, copies = options.protocol == "paper", "copies" in recipe.settings
    notes = [_TRAINED_OTHERWISE[options.protocol]] if paper == copies else []

    def compute(cases: Sequence[Case]) -> Measurement:
        found = scorer.measure(cases, estimator=about, seen_in_training=seen)
        return replace(found, notes=notes)

    return Measure(scorer.signature, compute, scorer)


def _is_shown_weak(quality: Quality) -> bool:
    """Whether enough held-out examples put the whole interval of the AUC under a useful level."""
    high = quality.auc.high
    return quality.examples >= _ENOUGH_EXAMPLES and high is not None and high < _WEAK_AUC


CONSISTENCY = Metric(
    "Probability that the reply is in character, by the task's trained estimator",
    _prepare_consistency,
    options=ScorerOptions,
    option="estimator",
    about_character=True,
    priority=50,
    validity="It learns to tell real replies from others, and not from people's ratings. It sees "
    "only the last four utterances.",
    in_simulations=True,
)
_CONTRADICTION_RATE = Metric(
    "Turns that contradict a persona sentence",
    c_score.prepare,
    higher_is_better=False,
    scale="rate",
)
C_SCORE = Metric(
    "Persona sentences that the reply entails, less those it contradicts",
    c_score.prepare,
    options=ScorerOptions,
    about_character=True,
    priority=-1,
    validity="It rewards restating the persona, so a bot that only recites it beats people.",
    in_simulations=True,
    bounds=(-math.inf, math.inf),
    percent=False,
    decimals=3,
    parts={"contradiction_rate": _CONTRADICTION_RATE},
)
_PROBABILITY = Metric(
    "How likely the check finds a contradiction. It ranks replies, and is not calibrated",
    contradiction.prepare,
    higher_is_better=False,
)
CONTRADICTION = Metric(
    "Replies suspected of contradicting the character's sheet or an earlier reply",
    contradiction.prepare,
    options=ScorerOptions,
    higher_is_better=False,
    scale="rate",
    gated=False,
    about_character=True,
    priority=25,
    in_simulations=True,
    parts={"probability": _PROBABILITY},
    columns=("probability",),
    validity="It finds blunt conflicts, but misses most of the contradictions that people see in "
    "natural chats.",
)
