"""The contract for text classifiers, through which any plugin can train or use one by name."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from pydantic import Field

from harness.dialogue import Dialogue, Round
from harness.options import DataOptions, DeviceOptions, ProtocolOptions, ScoringOptions, Settings
from harness.plugins.registry import Registry
from harness.plugins.validation import instance_of
from harness.training.schedule import LoopOptions, ScheduleOptions
from harness.util.progress import Progress

if TYPE_CHECKING:
    from harness.training.checkpoint import Checkpoint


class Passage(NamedTuple):
    """What a classifier reads: one text, or a pair. Nothing but a spare piece is ever cut."""

    pieces: tuple[str, ...]
    """Joined by spaces, they are the first text."""
    second: str | None = None
    spare: tuple[int, ...] = ()
    """Indices of the pieces that go, in this order, until the passage fits the model."""

    def first(self, dropped: int = 0) -> str:
        gone = self.spare[:dropped]
        return " ".join(piece for index, piece in enumerate(self.pieces) if index not in gone)


Probabilities = dict[str, float]
"""Each label's probability."""


def likeliest(probabilities: Probabilities) -> str:
    return max(probabilities, key=probabilities.__getitem__)


def graded(question: str, reply: str, answer: str, name: str = "") -> Passage:
    """What the classifier `GRADER` reads: a character's reply, and the answer that is known."""
    return Passage((question, reply, name), answer)


GRADER = "grader"
"""The classifier with the labels `right` and `wrong`. Its None means a language that it lacks."""


class Classifier(Protocol):
    @property
    def signature(self) -> str:
        """A text that changes with whatever could change a prediction."""

    def predict(self, passages: Sequence[Passage]) -> list[Probabilities | None]:
        """Each passage's probabilities, or None if it is too long without its spare pieces."""


Negatives = Callable[[Round, int, Random], Iterable[str]]
"""Offers replies that would be out of character in a round. The first so many are taken."""


@dataclass(frozen=True)
class Contrast:
    """How a consistency estimator sees a task."""

    context: Callable[[Round], Passage]
    """What it reads before the reply."""
    negatives: Callable[[Sequence[Dialogue]], Negatives]
    """Takes the dialogues to draw from."""
    paper_trains_on_tests: bool = False


@runtime_checkable
class SupportsEstimator(Protocol):
    """A task for which a consistency estimator can be trained."""

    @property
    def contrast(self) -> Contrast: ...


class EstimatorOptions(Settings):
    """Estimator"""

    base: str | None = Field(
        None, description="The encoder to start from. Default: BERT base, or the default NLI model."
    )
    max_length: int = Field(512, ge=8, description="Most tokens in an example.")
    dropout: float | None = Field(
        None, ge=0, lt=1, description="Default: the encoder's. 0 is much faster on a CPU."
    )
    negatives: int = Field(10, ge=1, description="Inconsistent replies for each real one.")
    validation_turns: int = Field(
        1000, ge=1, description="Most held-out turns on which a consistency estimator is measured."
    )
    out: Path | None = Field(
        None, description="The folder to write. Default: one under HARNESS_HOME/checkpoints."
    )
    name: str | None = Field(
        None, min_length=1, description="Keep it under this name, beside the default one."
    )


class ClassifierOptions(
    LoopOptions, ScheduleOptions, DeviceOptions, ProtocolOptions, DataOptions, EstimatorOptions
):
    """What `train-estimator` takes."""


@dataclass(frozen=True)
class ClassifierType:
    """A kind of classifier, as registered under the `harness.classifiers` entry points."""

    train: Callable[[str | None, ClassifierOptions, Progress], Checkpoint]
    """Takes a task's name, if the user gave one. An unfinished training is resumed."""
    open: Callable[[str, ScoringOptions], Classifier]
    """Takes a folder that `train` wrote, or any other name that the kind knows."""


CLASSIFIERS: Registry[ClassifierType] = Registry(
    "kind of estimator", "harness.classifiers", instance_of(ClassifierType)
)
