"""What the trainer needs to know of a kind of classifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import JsonValue

from harness.classifier import ClassifierOptions, Passage
from harness.training.checkpoint import Checkpoint
from harness.training.schedule import Schedule


class LabelledPassage(NamedTuple):
    passage: Passage
    label: str
    source: int
    """Its dialogue. Examples of one source are correlated, and intervals allow for that."""


@dataclass(frozen=True)
class TrainingSpec:
    """The examples, labels and settings from which one classifier is trained."""

    kind: str
    family: str
    base: str
    labels: tuple[str, ...]
    """Of two labels, the second is the one that the ROC and calibration curves are about."""
    schedule: Schedule
    train: Sequence[LabelledPassage]
    valid: Sequence[LabelledPassage]
    positive: str | None = None
    """The one label to assess against all the others, where only its probability is used."""
    variant: str | None = None
    """Keeps it apart from the usual checkpoint of its kind and family."""
    settings: dict[str, JsonValue] = field(default_factory=dict)
    """How the examples were made."""
    files: dict[str, str] = field(default_factory=dict)
    """More text to keep with the weights, by file name."""
    spelling: Callable[[str], str | None] = str
    """Our name for one of the base's labels. A head with the same labels keeps their order."""

    def checkpoint(self, options: ClassifierOptions) -> Checkpoint:
        if options.out:
            return Checkpoint(options.out.expanduser())
        return Checkpoint.named(self.family, self.kind, options.name or self.variant)
