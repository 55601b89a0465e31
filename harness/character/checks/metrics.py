"""The metrics `in_character`, `clean_dialogues` and `recall`.

Every command loads this module, so each metric imports its checks when it is prepared.
"""

import math
from functools import partial

import numpy as np

from harness.character.checks.options import ProbeOptions, ReviewOptions
from harness.metric import Measure, Metric
from harness.metric.tally import Floats
from harness.options import ScoringOptions
from harness.provider import Job

_EXACT_VALIDITY = (
    "Each built-in rule marks under 1% of the human references of PersonaChat, LIGHT and TopDial. "
    "Judged checks are as good as the judge: measure yours with harness validate."
)


def _prepare_rules(name: str, job: Job, options: ScoringOptions) -> Measure:
    from harness.character.checks import rules
    from harness.character.checks.review import review_of

    review = review_of(job, options)
    measure = rules.in_character if name == "in_character" else rules.clean_dialogues
    signature = f"{name}|{review.signature}"
    return Measure(signature, partial(measure, review), review.reviewer, sees_unanswered=True)


def _prepare_recall(job: Job, options: ScoringOptions) -> Measure:
    from harness.character.checks.recall import Recall

    recall = Recall(job, options)
    return Measure(recall.signature, recall.measure, forks=recall.forks, sees_unanswered=True)


def _still_clean(rows: Floats, round_: int) -> Floats:
    broke = rows[:, 2]
    return np.column_stack([(broke == 0) | (broke > round_), rows[:, 1:]])


IN_CHARACTER = Metric(
    "The share of replies that break no rule, by exact checks and, with --judge, a judge's",
    partial(_prepare_rules, "in_character"),
    options=ReviewOptions,
    about_character=True,
    priority=40,
    in_simulations=True,
    validity=_EXACT_VALIDITY,
)

CLEAN_DIALOGUES = Metric(
    "The share of dialogues in which no reply breaks a rule",
    partial(_prepare_rules, "clean_dialogues"),
    options=ReviewOptions,
    scale="rate",
    parts={
        "first_break": Metric(
            "The round of the first violation, in the dialogues that have one",
            partial(_prepare_rules, "clean_dialogues"),
            bounds=(1.0, math.inf),
            percent=False,
            decimals=1,
        )
    },
    as_of_round=_still_clean,
    about_character=True,
    validity=_EXACT_VALIDITY,
)

RECALL = Metric(
    "The share of questions with known answers, asked on forks, that are answered rightly",
    _prepare_recall,
    needs="forks",
    options=ProbeOptions,
    about_character=True,
    priority=45,
    in_simulations=True,
    validity=(
        "A fact with words to accept is checked exactly. The others are as good as the grader, "
        "which harness validate holds against people's labels."
    ),
)
