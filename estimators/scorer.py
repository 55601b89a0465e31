"""Scores replies with a classifier, and the references too, which are the ceiling."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from harness.classifier import Classifier, Passage, Probabilities
from harness.dialogue import Round
from harness.hashing import fingerprint
from harness.metric import Case, Measurement, Verdict, scorer_key
from harness.metric.tally import Tally

from . import score_cache

# Turns that are sorted by length together, and that a kill can lose. The first windows are small,
# so that progress shows early.
_FIRST_WINDOW, _WINDOW = 16, 128


@dataclass(frozen=True)
class ClassifierScorer:
    """A scorer whose verdicts also hold the score of the round's reference."""

    signature: str
    classifier: Classifier
    passages: Callable[[Round, str], list[Passage] | None]
    """What the classifier reads of a reply in a round. None if that round does not count."""
    decide: Callable[[list[tuple[Passage, Probabilities]]], Verdict]

    @cached_property
    def key(self) -> str:
        return scorer_key(self.signature)

    def verdicts(self, cases: Sequence[Case]) -> Iterator[tuple[int, Verdict]]:
        start = 0
        while window := cases[start : start + min(max(start, _FIRST_WINDOW), _WINDOW)]:
            yield from enumerate(self._score(window), start)
            start += len(window)

    def measure(self, cases: Sequence[Case], due: int, **details: Any) -> Measurement:
        """The mean score, with the references' as a part. `due` turns should have had one."""
        verdicts = [sample.verdict(self.key) for _, sample in cases]
        found = Measurement.of(verdicts, self.key, **details)
        references = Tally.of_scores(verdict.evidence["reference_score"] for verdict in verdicts)
        parts = {"references": references} if len(references.turns) else {}
        return replace(found, parts=parts, unscored=due - len(found.tally.turns))

    def _score(self, cases: Sequence[Case]) -> list[Verdict]:
        replies = [self._read(round_, sample.response) for round_, sample in cases]
        references = [self._read(round_, round_.reference) for round_, _ in cases]
        keys = [fingerprint([self.signature, side]) for side in references]
        known = score_cache.load(keys)
        new = {key: side for key, side in zip(keys, references, strict=True) if key not in known}
        passages = [passage for side in [*replies, *new.values()] for passage in side or ()]
        found = dict(zip(passages, self.classifier.predict(passages), strict=True))
        scores = {key: self._verdict(side, found).value for key, side in new.items()}
        score_cache.save(scores)
        known |= scores
        return [
            replace(verdict, evidence={**verdict.evidence, "reference_score": known[key]})
            for verdict, key in zip((self._verdict(r, found) for r in replies), keys, strict=True)
        ]

    def _read(self, round_: Round, text: str | None) -> list[Passage] | None:
        return None if text is None else self.passages(round_, text)

    def _verdict(
        self, passages: list[Passage] | None, found: Mapping[Passage, Probabilities | None]
    ) -> Verdict:
        answers = [(passage, answer) for passage in passages or () if (answer := found[passage])]
        if passages is None or len(answers) < len(passages):
            return Verdict()
        return self.decide(answers)
