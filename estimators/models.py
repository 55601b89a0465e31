"""The NLI model and the sentence embedder, which the scorers of one run share."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from harness.classifier import Passage, Probabilities
from harness.data.pairs import CONTRADICTION, ENTAILMENT, NEUTRAL
from harness.errors import loading
from harness.options import ScoringOptions

from . import nli
from .lazy import LazyClassifier, fingerprint_model
from .options import ScorerOptions
from .scorer import Answers, answer

if TYPE_CHECKING:
    from .embedder import Embedder

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_TESTED_EMBEDDER = "52446088fabbc0cd"
"""The fingerprint of the default embedder's files, which are known to load."""
_FLOOR = 1e-12  # half precision can give a probability of exactly 0

Vectors = NDArray[np.float32]


class LazyEmbedder:
    """An embedder that needs neither torch nor memory until it is first used."""

    def __init__(self, name: str, options: ScoringOptions) -> None:
        from harness.local.files import ModelFiles

        self.files, self.options = ModelFiles(name), options
        self.fingerprint = fingerprint_model(self.files)
        if self.fingerprint != _TESTED_EMBEDDER:
            self._load()

    def embed(self, texts: Sequence[str]) -> Vectors:
        return self._loaded.embed(texts)

    @cached_property
    def _loaded(self) -> Embedder:
        return self._load()

    def _load(self) -> Embedder:
        from .embedder import Embedder

        return Embedder(self.files, self.options)


class Nearest(NamedTuple):
    """The texts that are nearest to one text."""

    cosines: dict[int, float]
    """By index, the nearest first."""

    @classmethod
    def of(cls, vector: Vectors, others: Vectors, count: int) -> Nearest:
        cosines = others @ vector
        return cls({int(i): float(cosines[i]) for i in np.argsort(-cosines, kind="stable")[:count]})

    @property
    def best(self) -> int:
        return next(iter(self.cosines))

    def over(self, cosine: float) -> list[int]:
        return [index for index, found in self.cosines.items() if found > cosine]


class Models:
    """Both models, each of which is opened when something first asks for it."""

    _in_use: ClassVar[WeakValueDictionary[int, Models]] = WeakValueDictionary()

    def __init__(self, options: ScoringOptions) -> None:
        self.options = options

    @classmethod
    def shared(cls, options: ScoringOptions) -> Models:
        """The models of the run that has this very `options` object. They are freed with it."""
        return cls._in_use.setdefault(id(options), cls(options))

    @cached_property
    def nli(self) -> LazyClassifier:
        return nli.open_nli(ScorerOptions.of(self.options).nli or nli.DEFAULT, self.options)

    @cached_property
    def embedder(self) -> LazyEmbedder:
        with loading():
            return LazyEmbedder(ScorerOptions.of(self.options).embedder or EMBEDDER, self.options)

    @property
    def signature(self) -> str:
        return f"{self.nli.signature}|embedder:{self.embedder.fingerprint}"

    @property
    def are_default(self) -> bool:
        """Whether these are the models with which the scorers' error rates were measured."""
        return (self.nli.fingerprint, self.embedder.fingerprint) == (nli.TESTED, _TESTED_EMBEDDER)

    def embed(self, texts: Iterable[str]) -> dict[str, Vectors]:
        distinct = list(dict.fromkeys(texts))
        return dict(zip(distinct, self.embedder.embed(distinct), strict=True)) if distinct else {}

    def infer(self, pairs: Iterable[Passage]) -> Answers:
        return answer(self.nli, pairs)


def log_odds(found: Probabilities) -> float:
    """How much likelier contradiction is than the other two relations, in logits."""
    return _log_ratio(found[CONTRADICTION], found[ENTAILMENT] + found[NEUTRAL])


def doubt(found: Probabilities) -> float:
    """How much likelier contradiction is than entailment, in logits."""
    return _log_ratio(found[CONTRADICTION], found[ENTAILMENT])


def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


def _log_ratio(top: float, bottom: float) -> float:
    return math.log(max(top, _FLOOR) / max(bottom, _FLOOR))
