"""Measures `in_character` and `clean_dialogues` from a run's review."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from harness.character.checks import SPEAKS_AS_AI
from harness.character.checks.patterns import TIME_LIMIT
from harness.character.checks.review import Checked, Review
from harness.judging.judge import report_problems
from harness.metric import Case, Measurement
from harness.metric.tally import Tally
from harness.metric.violation import RuleLimit

EXACT_ONLY = "exact checks only"
JUDGED_PRIORITY = 60


def in_character(review: Review, cases: Sequence[Case]) -> Measurement:
    checked = review.of(cases)
    scores, parts = [each.score for each in checked], _by_rule(checked)
    limits = {SPEAKS_AS_AI: RuleLimit()} if SPEAKS_AS_AI in parts else {}
    for rule in (rule for d in review.job.dataset.dialogues for rule in d.character.rules):
        timed_out = any(pattern in review.timeouts for pattern in rule.forbid)
        limits[rule.name] = RuleLimit(
            allow=rule.allow, checked=rule.name in parts and not timed_out
        )
    measurement = Measurement(
        Tally.of_scores(scores),
        parts,
        unscored_turns=[turn for turn, score in enumerate(scores) if score is None],
        violations=[violation for each in checked for violation in each.violations],
        rules=limits,
        notes=list(_notes(review, [name for name in limits if name not in parts])),
        qualifier="" if review.reviewer else EXACT_ONLY,
    )
    if not (reviewer := review.reviewer):
        return measurement
    verdicts = [sample.verdict(reviewer.key) for _, sample in cases]
    problems = dict(report_problems(verdicts, "turns unread").most_common(10))
    return replace(
        measurement,
        details={
            "scorer_key": reviewer.key,
            "judge": reviewer.judge.name,
            "problems": {**problems},
        },
        reviewed={case.round.key for case, each in zip(cases, checked, strict=True) if each.judged},
        priority=JUDGED_PRIORITY,
    )


def clean_dialogues(review: Review, cases: Sequence[Case]) -> Measurement:
    """A row for each dialogue, at its first turn: (clean, 1, the round of its first break or 0)."""
    checked = review.of(cases)
    rows: list[tuple[int, int, int] | None] = [None] * len(cases)
    unscored = []
    for _, group in groupby(range(len(cases)), lambda turn: cases[turn].sample.dialogue_id):
        turns = list(group)
        broke = next((cases[turn].round.number for turn in turns if checked[turn].violations), 0)
        if all(checked[turn].whole for turn in turns):
            rows[turns[0]] = (not broke, 1, broke)
        else:
            unscored.append(turns[0])
    breaks = Tally.of_scores(row[2] if row and row[2] else None for row in rows)
    return Measurement(
        Tally.of(rows),
        {"first_break": breaks} if len(breaks.turns) else {},
        unscored_turns=unscored,
        qualifier="" if review.reviewer else EXACT_ONLY,
    )


def _by_rule(checked: Sequence[Checked]) -> dict[str, Tally]:
    """For each rule, whether each reply that it was checked on keeps it."""
    turns: dict[tuple[str, ...], list[int]] = {}
    broken: dict[str, list[int]] = {}
    for turn, each in enumerate(checked):
        turns.setdefault(each.rules, []).append(turn)
        for violation in each.violations:
            broken.setdefault(violation.rule, []).append(turn)
    parts = {}
    for rule in dict.fromkeys(rule for rules in turns for rule in rules):
        counted = np.sort(np.concatenate([at for rules, at in turns.items() if rule in rules]))
        kept = ~np.isin(counted, broken.get(rule, []))
        parts[rule] = Tally(counted, np.column_stack([kept, np.ones(len(counted))]))
    return parts


def _notes(review: Review, unchecked: list[str]) -> Iterator[str]:
    if not review.reviewer:
        yield "Without --judge, in_character cannot tell an apt reply from an off-topic one."
    if unchecked:
        advice = "" if review.reviewer else " Give them words to `forbid`, or name a --judge."
        yield f"Nothing checked these rules: {', '.join(unchecked)}.{advice}"
    for pattern in review.timeouts:
        yield f"The pattern {pattern} took over {TIME_LIMIT:g} s, which left replies unscored."
