"""The scorer that has a judge check conversations against their rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from harness.character.checks.breach import Breach
from harness.character.checks.questions import (
    WORDING,
    ReviewWindow,
    judged_rules,
    standard,
    windows,
)
from harness.hashing import fingerprint
from harness.judging.judge import Judge, RemoteJudging, Verdicts, open_judge
from harness.metric import Case, Verdict
from harness.metric.transcript import by_dialogue
from harness.provider import Job, Remote, Usage

WINDOW, LOCAL_WINDOW = 48_000, 12_000
"""Characters of conversation in one question, by default."""
THRESHOLD = 0.5
"""A local judge finds a violation where it gives Yes more than this probability."""


@dataclass(frozen=True)
class Reviewer:
    """Gives each reply a verdict whose value is the number of rules that it breaks."""

    key: str
    signature: str
    """How checking is done. The key also covers what is checked: the sheets and the rules."""
    judge: Judge
    window: int

    def verdicts(self, cases: Sequence[Case]) -> Verdicts:
        places = {case.round.key: index for index, case in enumerate(cases)}
        ask = self._by_probability if self.judge.local else self._by_listing
        return ((places[case.round.key], verdict) for case, verdict in ask(self.windows(cases)))

    def windows(self, cases: Sequence[Case]) -> list[ReviewWindow]:
        return [window for talk in by_dialogue(cases) for window in windows(talk, self.window)]

    def _by_listing(self, todo: list[ReviewWindow]) -> Iterator[tuple[Case, Verdict]]:
        earlier = [window.cases[0].sample.verdict(self.key) for window in todo]
        for index, answer in self.judge.verdicts([window.listing() for window in todo], earlier):
            for place, case in enumerate(todo[index].cases):
                # The first reply keeps the answer's text and cost, so that they count once.
                verdict = self._share(answer, case) if place else answer
                if not answer.problem:
                    found = answer.value.get(str(case.round.number), [])
                    verdict = _with_findings(verdict, [Breach(**fields) for fields in found])
                yield case, verdict

    def _share(self, answer: Verdict, case: Case) -> Verdict:
        spent = case.sample.verdict(self.key).usage or Usage()
        usage = answer.usage and spent.model_copy(update={"served": answer.usage.served})
        return replace(answer, evidence={}, usage=usage)

    def _by_probability(self, todo: list[ReviewWindow]) -> Iterator[tuple[Case, Verdict]]:
        for window in todo:
            answers = dict(self.judge.verdicts(list(window.yes_or_no()), ()))
            rules, places = judged_rules(window.dialogue), count()
            for case in window.cases:
                by_rule = {rule: answers[next(places)] for rule in rules}
                if problem := next(filter(None, (a.problem for a in by_rule.values())), None):
                    yield case, Verdict(problem=problem)
                    continue
                chances = {rule: round(answer.value, 4) for rule, answer in by_rule.items()}
                found = [
                    Breach(rule, case.reply, f"{rules[rule]} The judge is {chance:.0%} sure.")
                    for rule, chance in chances.items()
                    if chance > THRESHOLD
                ]
                yield case, _with_findings(Verdict(evidence={"probabilities": chances}), found)


@dataclass(frozen=True)
class ApiReviewer(Reviewer, RemoteJudging):
    def estimate_usage(self, cases: Sequence[Case]) -> Usage:
        return self.judge.estimate_usage([window.listing() for window in self.windows(cases)])


def open_reviewer(name: str, job: Job, window: int | None) -> Reviewer:
    judge = open_judge(name, job)
    window = window or (LOCAL_WINDOW if judge.local else WINDOW)
    signature = f"{judge.signature}|rubric:{WORDING}"
    standards = [standard(dialogue) for dialogue in job.dataset.dialogues]
    key = f"in_character:{fingerprint([signature, window, standards])}"
    kind = ApiReviewer if isinstance(judge.model, Remote) else Reviewer
    return kind(key, signature, judge, window)


def findings_of(verdict: Verdict) -> list[Breach]:
    return [Breach(**fields) for fields in verdict.evidence.get("violations", ())]


def _with_findings(verdict: Verdict, found: list[Breach]) -> Verdict:
    if not found:
        return replace(verdict, value=0)
    evidence = {**verdict.evidence, "violations": [finding._asdict() for finding in found]}
    return replace(
        verdict, value=len(found), reason=found[0].reason, quote=found[0].quote, evidence=evidence
    )
