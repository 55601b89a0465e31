"""Scores replies with a classifier, and the references too, which are the ceiling."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from harness.classifier import Classifier, Passage, Probabilities
from harness.dialogue import Round
from harness.hashing import fingerprint
from harness.metric import Case
from harness.stats.tally import Tally

Verdict = dict[str, JsonValue]

# Turns that are sorted by length together, and that a kill can lose. The first windows are small,
# so that progress shows early.
_FIRST_WINDOW, _WINDOW = 16, 128


@dataclass(frozen=True)
class ClassifierScorer:
    signature: str
    classifier: Classifier
    passages: Callable[[Round, str], list[Passage] | None]
    """What the classifier reads of a reply in a round. None if that round does not count."""
    decide: Callable[[list[tuple[Passage, Probabilities]]], Verdict]

    @property
    def key(self) -> str:
        return f"{self.signature.partition('|')[0]}:{fingerprint(self.signature)}"

    def verdicts(self, cases: Sequence[Case]) -> Iterator[tuple[int, Verdict]]:
        start = 0
        while window := cases[start : start + min(max(start, _FIRST_WINDOW), _WINDOW)]:
            asked = [
                [
                    None if text is None else self.passages(round_, text)
                    for text in (sample.response, round_.reference)
                ]
                for round_, sample in window
            ]
            passages = [passage for both in asked for side in both for passage in side or ()]
            found = dict(zip(passages, self.classifier.predict(passages), strict=True))
            for index, both in enumerate(asked, start):
                reply, reference = (self._verdict(side, found) for side in both)
                yield index, reply | {"reference_score": reference["score"]}
            start += len(window)

    def stored(self, cases: Sequence[Case]) -> list[dict[str, Any]]:
        key = self.key
        return [(case.sample.verdicts or {})[key] for case in cases]

    def _verdict(
        self, passages: list[Passage] | None, found: Mapping[Passage, Probabilities | None]
    ) -> Verdict:
        answers = [(passage, answer) for passage in passages or () if (answer := found[passage])]
        if passages is None or len(answers) < len(passages):
            return {"score": None}
        return self.decide(answers)


def mean_of(verdicts: Sequence[Mapping[str, Any]], field: str) -> Tally:
    return Tally.of_scores(verdict[field] for verdict in verdicts)


def ceiling(verdicts: Sequence[Mapping[str, Any]]) -> dict[str, Tally]:
    references = mean_of(verdicts, "reference_score")
    return {"references": references} if len(references.turns) else {}
