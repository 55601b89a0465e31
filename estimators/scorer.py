"""Scores replies with a classifier, and the references too, which are the ceiling."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from harness.classifier import Classifier, Passage, Probabilities
from harness.dialogue import Round
from harness.hashing import fingerprint
from harness.metric import Case
from harness.metric.tally import Tally

from . import memo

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
            yield from enumerate(self._score(window), start)
            start += len(window)

    def stored(self, cases: Sequence[Case]) -> list[dict[str, Any]]:
        key = self.key
        return [(case.sample.verdicts or {})[key] for case in cases]

    def _score(self, cases: Sequence[Case]) -> list[Verdict]:
        replies = [self._read(round_, sample.response) for round_, sample in cases]
        references = [self._read(round_, round_.reference) for round_, _ in cases]
        keys = [fingerprint([self.signature, side]) for side in references]
        known = memo.recall(keys)
        new = {key: side for key, side in zip(keys, references, strict=True) if key not in known}
        passages = [passage for side in [*replies, *new.values()] for passage in side or ()]
        found = dict(zip(passages, self.classifier.predict(passages), strict=True))
        scores = {key: self._verdict(side, found)["score"] for key, side in new.items()}
        memo.remember(scores)
        known |= scores
        return [
            self._verdict(side, found) | {"reference_score": known[key]}
            for side, key in zip(replies, keys, strict=True)
        ]

    def _read(self, round_: Round, text: str | None) -> list[Passage] | None:
        return None if text is None else self.passages(round_, text)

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
