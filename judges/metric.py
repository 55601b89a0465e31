"""The `judge` metric: a language model's rating of how consistent each reply is."""

from harness.errors import InputError
from harness.hashing import fingerprint
from harness.metric import Measure, Metric
from harness.options import ScoringOptions
from harness.provider import Job, Remote


def _prepare(job: Job, options: ScoringOptions) -> Measure:
    from harness.judging.judge import open_judge

    from .rubric import HISTORY, ApiRater, Rater, Rubric

    if not options.judge:
        raise InputError("name a model with --judge, such as openai:NAME or a local one.")
    rubric = Rubric((options.rubric or job.task.rubric).expanduser(), job.dataset)
    judge = open_judge(options.judge, job)
    variant = f"{judge.signature}|rubric:{rubric.hash}|history:{HISTORY}|v:1"
    rater = Rater(f"judge-{fingerprint(variant)}", rubric, judge)
    if isinstance(judge.model, Remote):
        rater = ApiRater(rater.key, rubric, judge)
    return Measure(f"judge|{variant}", rater.measure, rater)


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
