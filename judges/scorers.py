"""A judge as the scorer of single replies."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.metric import Case
from harness.provider import Decoding, LikelihoodRequest, Remote, Usage

from .asking import TOKENS, Asked, Form, Judge, Verdicts, request_in_words, schema
from .reading import HIGHEST, LOWEST, read_rating
from .rubric import Rubric

_RATINGS = range(LOWEST, HIGHEST + 1)

RATING = Form(
    answers=tuple(map(str, _RATINGS)),
    weigh=lambda chances: sum(n * p for n, p in zip(_RATINGS, chances, strict=True)),
    read=read_rating,
    schema=schema("rating", "integer", _RATINGS),
    last_line=(
        "\n\nIf you answer in prose, your last line must be Rating: N, "
        "where N is one whole number from 1 to 10."
    ),
    reminder="\n\nYour whole answer must be one whole number from 1 to 10, without any other text.",
    unreadable="The answer neither is a rating from 1 to 10 nor ends with a line that gives one.",
    unlikely="The ten ratings",
)


@dataclass(frozen=True)
class Rater:
    key: str
    rubric: Rubric
    judge: Judge

    def verdicts(self, cases: Sequence[Case]) -> Verdicts:
        earlier = [(sample.verdicts or {}).get(self.key, {}) for _, sample in cases]
        return self.judge.verdicts(RATING, [self.question(case) for case in cases], earlier)

    def question(self, case: Case) -> Asked:
        round_, reply = case.round, case.sample.response
        if reply is None:  # in a estimate_usage, where the data's turn stands in for its length
            reply = "".join(turn.text for turn in round_.dialogue.turns[round_.position :][:1])
        return round_.key, self.rubric.question(round_, reply)


@dataclass(frozen=True)
class ApiRater(Rater):
    server: Remote

    def reach(self) -> None:
        self.server.reach()

    def estimate_usage(self, cases: Sequence[Case]) -> Usage:
        questions = [
            LikelihoodRequest(request_in_words(RATING, self.question(case)), ()) for case in cases
        ]
        return self.server.estimate_usage(questions, Decoding(max_new_tokens=TOKENS))
