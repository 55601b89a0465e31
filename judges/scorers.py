"""The two ways to get a rating out of a model: from its words, or from its probabilities."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from harness.dialogue import Request, Turn, describe
from harness.errors import RunError
from harness.metric import Case
from harness.provider import Decoding, LikelihoodScorer, Question, Remote, Replier, Reply
from harness.usage import Usage

from .reading import HIGHEST, LOWEST, read_rating
from .rubric import Rubric

Verdicts = Iterator[tuple[int, dict[str, JsonValue]]]

ATTEMPTS = 3
TOKENS = 256
"""For the first answer. A judge that explains itself at length gets four times as many next."""
REMINDER = "\n\nYour whole answer must be one whole number from 1 to 10, without any other text."
MIN_MASS = 0.5
"""The share of a judge's probability that the ten ratings must hold between them."""

_RATINGS = range(LOWEST, HIGHEST + 1)
_TOO_LONG = "The question does not fit the judge's window."


def _ask(rubric: Rubric, case: Case, ending: str = "") -> Request:
    """The whole question is one turn, which every chat template takes."""
    round_, reply = case.round, case.sample.response
    if reply is None:  # in a forecast, where the reference stands in for its length
        reply = round_.reference or ""
    return Request(round_.key, "", (Turn("user", rubric.question(round_, reply) + ending),))


@dataclass(frozen=True)
class TextJudge:
    key: str
    rubric: Rubric
    model: Replier

    def verdicts(self, cases: Sequence[Case]) -> Verdicts:
        """Each answer is yielded, readable or not, so that a resumed run goes on from it."""
        latest: list[dict[str, Any]] = [(s.verdicts or {}).get(self.key, {}) for _, s in cases]
        for attempt in range(ATTEMPTS):
            todo = [
                index
                for index, verdict in enumerate(latest)
                if verdict.get("retry", not verdict)
                and verdict.get("attempts", 0) % ATTEMPTS == attempt
            ]
            requests = [_ask(self.rubric, cases[i], REMINDER if attempt else "") for i in todo]
            decoding = Decoding(max_new_tokens=TOKENS * (4 if attempt else 1))
            for number, reply in self.model.reply(requests, decoding) if todo else ():
                index = todo[number]
                latest[index] = _verdict(reply, latest[index])
                yield index, latest[index]


def _verdict(reply: Reply, earlier: dict[str, Any]) -> dict[str, Any]:
    problem = _problem(reply)
    score, attempts = None if problem else read_rating(reply.text), earlier.get("attempts", 0) + 1
    verdict = {"score": score, "text": reply.text, "attempts": attempts}
    if score is None:
        verdict["problem"] = problem or "The answer gives no single rating from 1 to 10."
        verdict["retry"] = attempts % ATTEMPTS > 0
    if reply.usage:
        spent = Usage.total([Usage.model_validate(earlier.get("usage", {})), reply.usage])
        verdict["usage"] = spent.model_dump(exclude_defaults=True)
    return verdict


def _problem(reply: Reply) -> str | None:
    if reply.failure:
        return reply.failure
    if reply.refused:
        return "The judge refused."
    if reply.cut_short:  # "1" may be half of "10", and a first thought may not be the last
        return "The answer ran into the token limit."
    return _TOO_LONG if reply.truncated else None


@dataclass(frozen=True)
class ApiJudge(TextJudge):
    server: Remote

    def reach(self) -> None:
        self.server.reach()

    def forecast(self, cases: Sequence[Case]) -> Usage:
        questions = [Question(_ask(self.rubric, case), ()) for case in cases]
        return self.server.forecast(questions, Decoding(max_new_tokens=TOKENS))


@dataclass(frozen=True)
class ProbabilityJudge:
    """The mean of the ten ratings, each weighted by its probability as the judge's whole answer.

    Each is scored with the end of the turn, or "1" would take in the probability of "10".
    """

    key: str
    rubric: Rubric
    model: LikelihoodScorer

    def verdicts(self, cases: Sequence[Case]) -> Verdicts:
        answers = tuple(map(str, _RATINGS))
        questions = [Question(_ask(self.rubric, case), answers) for case in cases]
        for index, found in self.model.likelihoods(questions, Decoding(max_new_tokens=1)):
            if found.truncated:
                yield index, {"score": None, "text": "", "problem": _TOO_LONG}
                continue
            chances = [math.exp(logprob) for logprob in found.logprobs]
            if not math.isfinite(mass := sum(chances)):
                raise RunError(
                    f"The judge gave no finite probabilities for {describe(cases[index].round.key)}"
                    '. If it overflowed, set dtype = "float32" in its alias.'
                )
            verdict: dict[str, JsonValue] = {
                "score": None,
                "text": answers[chances.index(max(chances))],
                "mass": mass,
                "probabilities": [round(chance, 6) for chance in chances],
            }
            if mass >= MIN_MASS:
                verdict["score"] = sum(n * p for n, p in zip(_RATINGS, chances, strict=True)) / mass
            else:
                verdict["problem"] = (
                    f"The ten ratings hold under {MIN_MASS:.0%} of the probability."
                )
            yield index, verdict
