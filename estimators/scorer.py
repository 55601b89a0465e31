"""Scores replies in windows of turns, and the references too, which are the ceiling."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from harness.classifier import Classifier, Passage, Probabilities
from harness.dialogue import Round
from harness.hashing import fingerprint
from harness.metric import Case, Measurement, Verdict, scorer_key
from harness.metric.tally import Tally

from . import score_cache

TOO_LONG = "The text is too long for the scorer's model."

# Turns that are sorted by length together, and that a kill can lose. The first windows are small,
# so that progress shows early.
_FIRST_WINDOW, _WINDOW = 16, 128

Answers = dict[Passage, Probabilities]
"""What a classifier made of each passage. One that is too long for it is missing."""


class Said(NamedTuple):
    """A reply or a reference, in its round."""

    round: Round
    text: str


def answer(classifier: Classifier, passages: Iterable[Passage]) -> Answers:
    distinct = list(dict.fromkeys(passages))
    found = zip(distinct, classifier.predict(distinct), strict=True)
    return {passage: probabilities for passage, probabilities in found if probabilities}


class WindowScorer(ABC):
    """A scorer that takes a window of turns at a time."""

    def __init__(self, signature: str, unsigned: str = "") -> None:
        """`unsigned` is a hash of whatever else changes a verdict, and is not in a run's hashes."""
        self.signature, self.key = signature, scorer_key(signature + unsigned)

    def verdicts(self, cases: Sequence[Case]) -> Iterator[tuple[int, Verdict]]:
        start = 0
        while window := cases[start : start + min(max(start, _FIRST_WINDOW), _WINDOW)]:
            yield from enumerate(self.score_window(window), start)
            start += len(window)

    @abstractmethod
    def score_window(self, cases: Sequence[Case]) -> list[Verdict]: ...


class ReferenceScorer(WindowScorer):
    """A scorer whose verdicts also hold the score of the round's reference."""

    @abstractmethod
    def reads(self, said: Said) -> object:
        """All that a score depends on beside the signature, as a value that JSON can hold."""

    @abstractmethod
    def score(self, said: Sequence[Said]) -> list[Verdict]: ...

    def score_window(self, cases: Sequence[Case]) -> list[Verdict]:
        verdicts = self.score([Said(case.round, case.reply) for case in cases])
        ceilings = self._score_references([case.round for case in cases])
        return [
            replace(verdict, evidence={**verdict.evidence, "reference_score": ceiling})
            for verdict, ceiling in zip(verdicts, ceilings, strict=True)
        ]

    def measure(self, cases: Sequence[Case], **details: Any) -> Measurement:
        """The mean score, with the references' as a part."""
        verdicts = [sample.verdict(self.key) for _, sample in cases]
        references = Tally.of_scores(verdict.evidence["reference_score"] for verdict in verdicts)
        parts = {"references": references} if len(references.turns) else {}
        return replace(Measurement.of(verdicts, self.key, **details), parts=parts)

    def _score_references(self, rounds: Sequence[Round]) -> list[Any]:
        said = {at: Said(r, r.reference) for at, r in enumerate(rounds) if r.reference is not None}
        keys = {at: fingerprint([self.signature, self.reads(each)]) for at, each in said.items()}
        known = score_cache.load(keys.values())
        new = {key: said[at] for at, key in keys.items() if key not in known}
        verdicts = self.score(list(new.values()))
        scores = {key: verdict.value for key, verdict in zip(new, verdicts, strict=True)}
        score_cache.save(scores)
        known |= scores
        return [known[keys[at]] if at in keys else None for at in range(len(rounds))]


class ClassifierScorer(ReferenceScorer):
    """A scorer that decides from what one classifier makes of some passages."""

    def __init__(
        self,
        signature: str,
        classifier: Classifier,
        passages: Callable[[Round, str], list[Passage] | None],
        decide: Callable[[list[tuple[Passage, Probabilities]]], Verdict],
    ) -> None:
        """`passages` gives what is read of a reply, or None if its round does not count."""
        super().__init__(signature)
        self.classifier, self.passages, self.decide = classifier, passages, decide

    def reads(self, said: Said) -> list[Passage] | None:
        return self.passages(*said)

    def score(self, said: Sequence[Said]) -> list[Verdict]:
        read = list(map(self.reads, said))
        answers = answer(self.classifier, (p for passages in read for p in passages or ()))
        return [self._verdict(passages, answers) for passages in read]

    def measure(self, cases: Sequence[Case], **details: Any) -> Measurement:
        found = super().measure(cases, **details)
        # A stored verdict without a score does not always say why it has none.
        empty = (case for case in cases if case.sample.verdict(self.key).value is None)
        due = (self.passages(case.round, case.reply) is not None for case in empty)
        return replace(found, unscored=sum(due))

    def _verdict(self, passages: list[Passage] | None, answers: Answers) -> Verdict:
        if passages is None:
            return Verdict()
        if not all(passage in answers for passage in passages):
            return Verdict(problem=TOO_LONG)
        return self.decide([(passage, answers[passage]) for passage in passages])
