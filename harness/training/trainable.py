"""The contract for providers that `harness train` can train, and that command's options."""

from pathlib import Path
from typing import Protocol, runtime_checkable

from pydantic import Field

from harness.options import DataOptions, LoadOptions, Settings
from harness.task import Dataset

from .checkpoint import Checkpoint
from .schedule import LoopOptions, ScheduleOptions


class MethodOptions(Settings):
    """Method (default: the paper's)"""

    open_to = frozenset({"training"})

    dropout: float | None = Field(None, ge=0, lt=1, description="Dropout in the trained layers.")
    validation_size: int | None = Field(
        None, ge=1, description="Measure the validation loss on the first N dialogues only."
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
    LoopOptions, MethodOptions, ScheduleOptions, LoadOptions, CheckpointOptions, DataOptions
):
    """What `train` takes."""


@runtime_checkable
class Trainable(Protocol):
    def train(self, train: Dataset, valid: Dataset, options: TrainOptions) -> Checkpoint:
        """Train, or resume, and give the checkpoint, whose folder is then a valid model name."""
