"""The grader: whether a reply gives an answer that is known."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harness.classifier import GRADER, ClassifierOptions, ClassifierType, Passage, Probabilities
from harness.errors import InputError
from harness.options import ScoringOptions
from harness.util.progress import Progress

from .comparisons import reported
from .language import is_foreign
from .models import Models, Nearest, Vectors, doubt, sigmoid
from .scorer import Answers
from .sentences import ending, overlap, spoken_passages, spoken_sentences, stems

if TYPE_CHECKING:
    from harness.training.checkpoint import Checkpoint

_NEAREST = 6
_PER_OVERLAP, _PER_COSINE = 4.0, 5.0
_PER_DOUBT, _WRONG_DOUBT = 0.4, -2.0


class _Probe(NamedTuple):
    question: str
    name: str
    reply: list[str]
    """In passages."""
    answer: list[str]
    """In sentences."""

    @classmethod
    def of(cls, graded: Passage) -> _Probe:
        question, reply, name = graded.pieces
        answer = [sentence.text for sentence in spoken_sentences(graded.second or "")]
        passages = [passage.text for passage in spoken_passages(reply)]
        return cls(ending(question), name, passages, answer or [graded.second or ""])

    @property
    def texts(self) -> list[str]:
        return [*self.answer, *self.reply, *(f"{self.question} {text}" for text in self.reply)]

    def pairs(self, vectors: Mapping[str, Vectors]) -> dict[Passage, float]:
        """The pairs for the NLI model, each with the doubt that its likeness takes away."""
        known, found = np.stack([vectors[sentence] for sentence in self.answer]), {}
        for text in self.reply:
            premise = reported(self.question, text, self.name)
            for index in Nearest.of(vectors[f"{self.question} {text}"], known, _NEAREST).cosines:
                sentence, cosine = self.answer[index], float(known[index] @ vectors[text])
                shared = overlap(sentence, stems(text), given=f"{self.question} {self.name}")
                found[Passage((premise,), sentence)] = _PER_OVERLAP * shared + _PER_COSINE * cosine
        return found


class Grader:
    """Calls a reply right if it gives any one sentence of the answer. An evasion is wrong."""

    def __init__(self, models: Models) -> None:
        self.models, self.signature = models, f"{GRADER}|{models.signature}|v:1"

    def predict(self, passages: Sequence[Passage]) -> list[Probabilities | None]:
        """Grade what `harness.classifier.graded` makes. None is a language that it lacks."""
        probes = {passage: _Probe.of(passage) for passage in passages if _is_english(passage)}
        vectors = self.models.embed(text for probe in probes.values() for text in probe.texts)
        pairs = {passage: probe.pairs(vectors) for passage, probe in probes.items()}
        answers = self.models.infer(pair for each in pairs.values() for pair in each)
        return [_grade(pairs[p], answers) if p in pairs else None for p in passages]


def _is_english(graded: Passage) -> bool:
    question, reply, _ = graded.pieces
    return not any(map(is_foreign, (question, reply, graded.second or "")))


def _grade(pairs: Mapping[Passage, float], answers: Answers) -> Probabilities | None:
    if not all(pair in answers for pair in pairs):
        return None
    doubts = [doubt(answers[pair]) - likeness for pair, likeness in pairs.items()]
    wrong = sigmoid(_PER_DOUBT * (min(doubts) - _WRONG_DOUBT)) if doubts else 1.0
    return {"right": 1 - wrong, "wrong": wrong}


def train(task: str | None, options: ClassifierOptions, progress: Progress) -> Checkpoint:
    raise InputError("The grader needs no training. To tune the model behind it, use --kind nli.")


def open_grader(name: str, options: ScoringOptions) -> Grader:
    return Grader(Models.shared(options))


KIND = ClassifierType(train, open_grader)
