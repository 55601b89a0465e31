"""Trains a model by name: the options of `harness train`, and the contract for providers."""

from pathlib import Path
from typing import Protocol, runtime_checkable

from pydantic import Field

from harness.data import config
from harness.errors import InputError
from harness.models.names import open_model, resolve
from harness.options import DataOptions, LoadOptions, Settings
from harness.plugins import registry
from harness.plugins.job import load_job
from harness.task import Dataset
from harness.util.progress import Progress, silent

from .checkpoint import Checkpoint
from .schedule import LoopOptions, ScheduleOptions, with_file_defaults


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
    """All the options of `harness train`."""


@runtime_checkable
class Trainable(Protocol):
    def train(self, train: Dataset, valid: Dataset, options: TrainOptions) -> Checkpoint:
        """Train, or resume, and give the checkpoint, whose folder is then a valid model name."""


def train(task: str, model: str, options: TrainOptions, progress: Progress = silent) -> Checkpoint:
    """Train a model. Options not given come from `[train]` in harness.toml, then the paper."""
    options = with_file_defaults(options, config.section("train"), f"{config.CONFIG_FILE}, [train]")
    job = load_job(task, options, progress, "train")
    provider = open_model(resolve(model, options), job)
    if not isinstance(provider, Trainable):
        backends = [each for each in registry.BACKENDS.all().values() if each.training_options]
        # A name that its own back end does not claim only stands for a folder.
        names = sorted(name for each in backends for name in each.names if each.claims(name))
        raise InputError(f"{model} is not a model to train. Try one of: {', '.join(names)}.")
    return provider.train(job.dataset, job.task.load(options, "valid"), options)
