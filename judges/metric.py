"""`judge`: a language model's rating of how consistent each reply is."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from harness.errors import InputError
from harness.hashing import fingerprint
from harness.metric import Case, Measure, Measurement, Metric
from harness.metric.tally import Tally
from harness.options import ScoringOptions
from harness.provider import Job, Remote


def _prepare(job: Job, options: ScoringOptions) -> Measure:
    from .asking import open_judge
    from .rubric import HISTORY, Rubric
    from .scorers import ApiRater, Rater

    if not options.judge:
        raise InputError("name a model with --judge, such as openai:NAME or a local one.")
    rubric = Rubric((options.rubric or job.task.rubric).expanduser(), job.dataset)
    judge = open_judge(options.judge, job)
    variant = f"{judge.signature}|rubric:{rubric.hash}|history:{HISTORY}|v:1"
    key = f"judge-{fingerprint(variant)}"
    scorer = Rater(key, rubric, judge)
    if isinstance(judge.model, Remote):
        scorer = ApiRater(key, rubric, judge, judge.model)
    return Measure(f"judge|{variant}", partial(_compute, key, judge.name), scorer)


def _compute(key: str, judge: str, cases: Sequence[Case]) -> Measurement:
    from .asking import report_problems

    verdicts: list[dict[str, Any]] = [(sample.verdicts or {})[key] for _, sample in cases]
    problems = report_problems(verdicts, "turns unscored")
    return Measurement(
        Tally.of_scores(verdict["score"] for verdict in verdicts),
        unscored=problems.total(),
        details={"scorer_key": key, "judge": judge, "problems": dict(problems.most_common(10))},
    )


JUDGE = Metric(
    "A language model's rating of consistency, from 1 to 10 (--judge MODEL)",
    _prepare,
    option="judge",
    bounds=(1.0, 10.0),
    percent=False,
    fatal=3.0,
    about_character=True,
    priority=30,
)
