"""`judge`: a language model's rating of how consistent each reply is."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.hashing import fingerprint
from harness.metric import Case, Measure, Measurement, Metric, Scorer
from harness.options import ScoringOptions
from harness.provider import Job, LikelihoodScorer, Remote, Replier
from harness.stats.tally import Tally

log = logging.getLogger(__name__)


def _prepare(job: Job, options: ScoringOptions) -> Measure:
    from harness.models import open_second_model
    from harness.replay import Replay

    from .rubric import HISTORY, Rubric
    from .scorers import MIN_MASS, ApiJudge, ProbabilityJudge, TextJudge

    if not options.judge:
        raise InputError("name a model with --judge, such as openai:NAME or a local one.")
    rubric = Rubric((options.rubric or job.task.rubric).expanduser(), job.dataset)
    spec, model = open_second_model(options.judge, job)
    if isinstance(model, Replay) or not isinstance(model, Replier):
        raise InputError(f"{options.judge} cannot answer a question, so it cannot judge.")
    identity = model.identity()
    by_probability = identity.weights is not None and isinstance(model, LikelihoodScorer)
    # A local model is the same one in whichever folder it is kept.
    name = f"{Path(spec.model).name}@{identity.weights}" if identity.weights else spec.model
    variant = (
        f"model:{name}|setup:{fingerprint(identity.settings)[:8]}"
        f"|read:{f'probabilities,mass>={MIN_MASS}' if by_probability else 'text'}"
        f"|rubric:{rubric.hash}|history:{HISTORY}|v:1"
    )
    key = f"judge-{fingerprint(variant)}"
    scorer: Scorer = TextJudge(key, rubric, model)
    if by_probability and isinstance(model, LikelihoodScorer):
        scorer = ProbabilityJudge(key, rubric, model)
    elif isinstance(model, Remote):
        scorer = ApiJudge(key, rubric, model, model)
    return Measure(f"judge|{variant}", partial(_compute, key, spec.model), scorer)


def _compute(key: str, judge: str, cases: Sequence[Case]) -> Measurement:
    verdicts: list[dict[str, Any]] = [(sample.verdicts or {})[key] for _, sample in cases]
    tally = Tally.of(None if v["score"] is None else (v["score"], 1) for v in verdicts)
    problems = Counter(v["problem"] for v in verdicts if v["score"] is None)
    for problem, count in problems.most_common(3):
        log.warning("The judge left %d of %d turns unscored. %s", count, len(cases), problem)
    return Measurement(
        tally,
        unscored=problems.total(),
        details={"scorer_key": key, "judge": judge, "problems": dict(problems.most_common(10))},
    )


JUDGE = Metric(
    "A language model's rating of consistency, from 1 to 10 (--judge MODEL)",
    _prepare,
    option="judge",
    bounds=(1.0, 10.0),
    percent=False,
)
