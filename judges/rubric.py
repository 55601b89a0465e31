"""Has a judge rate single replies from 1 to 10, by a rubric."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.data.templating import load_template, wording
from harness.dialogue import Round
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.judging.judge import (
    AnswerForm,
    Judge,
    Question,
    RemoteJudging,
    Verdicts,
    report_problems,
    schema,
    tagged,
    tagged_turns,
)
from harness.judging.reading import read_rating
from harness.metric import Case, Measurement
from harness.provider import Usage
from harness.task import Dataset

HISTORY = 4
"""How many utterances before the reply a judge is shown."""

_RATINGS = range(1, 11)

RATING = AnswerForm(
    answers=tuple(map(str, _RATINGS)),
    from_probabilities=lambda chances: sum(n * p for n, p in zip(_RATINGS, chances, strict=True)),
    from_text=read_rating,
    schema=schema("rating", "integer", _RATINGS),
    last_line=(
        "\n\nIf you answer in prose, your last line must be Rating: N, "
        "where N is one whole number from 1 to 10."
    ),
    reminder="\n\nYour whole answer must be one whole number from 1 to 10, without any other text.",
    unreadable="The answer neither is a rating from 1 to 10 nor ends with a line that gives one.",
    answers_name="The ten ratings",
)


class Rubric:
    """The template of the question. It is tried on each dialogue, so a fault shows before work."""

    def __init__(self, path: Path, dataset: Dataset) -> None:
        self._render = load_template(path, dataset.extra_fields)
        self.hash = fingerprint(wording(path, dataset.everything))[:8]
        for dialogue in dataset.dialogues:
            if self.hash not in self.question(next(dialogue.rounds()), self.hash):
                raise InputError(f"{path} never shows the judge the reply. Add {{{{ reply }}}}.")

    def question(self, round_: Round, reply: str) -> str:
        dialogue = round_.dialogue
        return self._render(
            dialogue.fields
            | {
                "instruction": dialogue.instruction and tagged("instruction", dialogue.instruction),
                "history": tagged_turns(round_.history[-HISTORY:]),
                "reply": tagged("reply", reply),
            }
        )


@dataclass(frozen=True)
class Rater:
    """The scorer that asks a judge for each reply's rating."""

    key: str
    rubric: Rubric
    judge: Judge

    def verdicts(self, cases: Sequence[Case]) -> Verdicts:
        earlier = [sample.verdict(self.key) for _, sample in cases]
        return self.judge.verdicts([self.question(case) for case in cases], earlier)

    def question(self, case: Case) -> Question:
        round_, reply = case.round, case.sample.response
        if reply is None:  # in a dry run, where the data's turn stands in for its length
            reply = "".join(turn.text for turn in round_.dialogue.turns[round_.position :][:1])
        return Question(round_.key, self.rubric.question(round_, reply), RATING)

    def measure(self, cases: Sequence[Case]) -> Measurement:
        verdicts = [sample.verdict(self.key) for _, sample in cases]
        problems = dict(report_problems(verdicts, "turns unscored").most_common(10))
        return Measurement.of(verdicts, self.key, judge=self.judge.name, problems=problems)


@dataclass(frozen=True)
class ApiRater(Rater, RemoteJudging):
    def estimate_usage(self, cases: Sequence[Case]) -> Usage:
        return self.judge.estimate_usage([self.question(case) for case in cases])
