"""The contract for providers that `harness train` can train, and that command's options."""

from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

from pydantic import Field

from harness.options import DataOptions, LoadOptions, Settings
from harness.task import Dataset

from .checkpoint import Checkpoint
from .schedule import LoopOptions, ScheduleOptions


class AdapterOptions(Settings):
    """Method (default: the paper's)"""

    rank: int | None = Field(None, ge=1, description="The rank of each LoRA.")
    alpha: int | None = Field(None, ge=1, description="LoRA's scale is alpha over the rank.")
    dropout: float | None = Field(
        None, ge=0, lt=1, description="Dropout on LoRA's input, or in all of LMEDR."
    )
    max_rounds: int | None = Field(
        None, ge=1, description="Train on the last N rounds of a longer dialogue."
    )
    validation_size: int | None = Field(
        None, ge=1, description="Measure the validation loss on the first N dialogues only."
    )
    beta: float | None = Field(None, ge=0, description="MIDI: the weight of the user's loss.")
    user_values: Literal["shared", "frozen"] | None = Field(
        None,
        description="MIDI: whether user tokens share the agent's value LoRA, as in the paper, or "
        "get the frozen projection, as in its code.",
    )


class CheckpointOptions(Settings):
    """Checkpoint"""

    base: str | None = Field(None, description="The model to start from. Default: the name's.")
    name: str | None = Field(
        None, min_length=1, description="Keeps variants apart. Give `run` the same --name."
    )
    out: Path | None = Field(
        None, description="The checkpoint's folder. Default: one under HARNESS_HOME/checkpoints."
    )


class TrainOptions(
    LoopOptions, AdapterOptions, ScheduleOptions, LoadOptions, CheckpointOptions, DataOptions
):
    """What `train` takes."""


@runtime_checkable
class Trainable(Protocol):
    def train(self, train: Dataset, valid: Dataset, options: TrainOptions) -> Checkpoint:
        """Train, or resume, and give the checkpoint, whose folder is then a valid model name."""
