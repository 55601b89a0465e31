"""The `grader` metric: whether a dialogue's last reply gives the answer that is known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness.classifier import CLASSIFIERS, GRADER, Classifier, graded
from harness.dialogue import Round
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.metric import Case, Measure, Measurement, Metric, Verdict, scorer_key
from harness.metric.tally import Tally
from harness.options import ScoringOptions
from harness.provider import Job

KNOWN_ANSWER = "known_answer"
"""The field of a dialogue's record that has the right answer to its last question."""

_BATCH = 32


@dataclass(frozen=True)
class _Grader:
    key: str
    classifier: Classifier

    def verdicts(self, cases: Sequence[Case]) -> Iterator[tuple[int, Verdict]]:
        passages = {}
        for index, case in enumerate(cases):
            if answer := _answer(case.round):
                name = case.round.dialogue.character.name
                passages[index] = graded(case.round.query, case.reply, answer, name)
            else:
                yield index, Verdict()
        indices = list(passages)
        for start in range(0, len(indices), _BATCH):
            batch = indices[start : start + _BATCH]
            answers = self.classifier.predict([passages[index] for index in batch])
            for index, found in zip(batch, answers, strict=True):
                reason = f"The known answer: {passages[index].second}"
                yield index, Verdict(found["right"], reason) if found else Verdict()

    def measure(self, cases: Sequence[Case]) -> Measurement:
        found = Measurement.of([sample.verdict(self.key) for _, sample in cases], self.key)
        chances = (sample.verdict(self.key).value for _, sample in cases)
        right = Tally.of_scores(None if chance is None else chance >= 0.5 for chance in chances)
        return replace(found, tally=right, parts={"probability": found.tally})


def _answer(round_: Round) -> str:
    """The known answer, if this is the dialogue's last round."""
    dialogue = round_.dialogue
    last = all(turn.speaker != "agent" for turn in dialogue.turns[round_.position + 1 :])
    answer = dialogue.extras.get(KNOWN_ANSWER) if last and not dialogue.live else None
    return "" if answer is None else str(answer)


def _prepare(job: Job, options: ScoringOptions) -> Measure:
    if not any(map(_answer, job.dataset.rounds)):
        raise InputError(f"it needs dialogues with a `{KNOWN_ANSWER}`, and the data has none.")
    classifier = CLASSIFIERS.get(GRADER).open("", options)
    known = [(d.character.name, str(d.extras.get(KNOWN_ANSWER))) for d in job.dataset.dialogues]
    signature = f"grader|{classifier.signature}|v:1"
    scorer = _Grader(scorer_key(f"{signature}|{fingerprint(known)}"), classifier)
    return Measure(signature, scorer.measure, scorer)


METRIC = Metric(
    f"Last replies that give their dialogue's `{KNOWN_ANSWER}`, by the grader of probes",
    _prepare,
    scale="rate",
    parts={"probability": Metric("Probability that the reply gives the known answer", _prepare)},
    columns=("probability",),
)
