"""Checks a run's replies once, for both `in_character` and `clean_dialogues`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from harness.character.checks.exact import VERSION, ExactChecks
from harness.character.checks.judged import findings_of, open_reviewer
from harness.character.checks.options import ReviewOptions
from harness.character.checks.patterns import compile_pattern
from harness.character.checks.questions import judged_rules
from harness.errors import InputError
from harness.metric import Case
from harness.metric.transcript import by_dialogue
from harness.metric.violation import Violation
from harness.options import ScoringOptions
from harness.provider import Job


class Checked(NamedTuple):
    """What the checks made of one reply."""

    violations: Sequence[Violation] = ()
    rules: tuple[str, ...] = ()
    """The rules that it was found to keep or to break."""
    whole: bool = False
    """Whether there was a reply, and every check gave an answer."""
    judged: bool = False

    @property
    def score(self) -> float | None:
        """1 without a violation, 0 with one, and None if a check failed.

        A reply on which a check failed could only ever score 0, so counting it would skew the mean.
        """
        return float(not self.violations) if self.whole else None


class Review:
    """The exact checks of one job and, with `--judge`, its judged ones."""

    def __init__(self, job: Job, options: ScoringOptions) -> None:
        self.job = job
        for rule in {rule for d in job.dataset.dialogues for rule in d.character.rules}:
            require_patterns(rule.forbid, f"the rule {rule.name}")
        window = ReviewOptions.of(options).judge_window
        self.reviewer = open_reviewer(options.judge, job, window) if options.judge else None
        self.signature = f"exact:{VERSION}"
        if self.reviewer:
            self.signature += f"|{self.reviewer.signature}|window:{window or 'default'}"
        self.timeouts = Counter[str]()
        self._cases: Sequence[Case] = ()
        self._checked: list[Checked] = []

    def of(self, cases: Sequence[Case]) -> list[Checked]:
        """What was found in each case. The second metric to ask gets the first one's answer."""
        if cases is not self._cases:
            self._checked = [each for talk in by_dialogue(cases) for each in self._check(talk)]
            self._cases = cases
        return self._checked

    def _check(self, talk: list[Case]) -> Iterator[Checked]:
        dialogue, reviewer = talk[0].round.dialogue, self.reviewer
        exact = ExactChecks(dialogue, self.timeouts)
        with_judged = (*exact.rules, *judged_rules(dialogue)) if reviewer else ()
        cases = {case.round.number: case for case in talk}
        for round_ in dialogue.rounds() if dialogue.only else [case.round for case in talk]:
            if round_.number not in cases:  # it is not scored, but a later reply may repeat it
                for turn in dialogue.turns[round_.position : round_.position + 1]:
                    exact.check(round_, turn.text)
                continue
            sample = cases[round_.number].sample
            if sample.failure or sample.response is None:
                yield Checked()
                continue
            findings, undecided = exact.check(round_, sample.response)
            found = [finding.at(round_.key, "exact") for finding in findings]
            verdict = reviewer and sample.verdict(reviewer.key)
            if judged := bool(verdict and verdict.value is not None):
                known = {finding.rule for finding in findings}
                more = findings_of(verdict) if verdict else ()
                found += [f.at(round_.key, "judge") for f in more if f.rule not in known]
            rules = with_judged if judged else exact.rules
            if undecided:
                rules = tuple(rule for rule in rules if rule not in undecided)
            yield Checked(found, rules, not undecided and (judged or not reviewer), judged)


_REVIEWS = WeakValueDictionary[tuple[int, str | None], Review]()


def review_of(job: Job, options: ScoringOptions) -> Review:
    """The job's one review, so that its metrics open one judge and check each reply once."""
    key = id(job), options.judge  # a review holds its job, so no other can get that id
    review = _REVIEWS.get(key) or Review(job, options)
    _REVIEWS[key] = review
    return review


def require_patterns(patterns: Sequence[str], owner: str) -> None:
    """Refuse a bad pattern before any work."""
    try:
        for pattern in patterns:
            compile_pattern(pattern)
    except ValueError as error:
        raise InputError(f"in {owner}: {error}") from None
