"""How an optimiser runs: the settings, and which examples each step and process takes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Literal

from pydantic import Field

from harness.options import Settings


class Schedule(Settings):
    """The hyperparameters of a training. Each method has its paper's values as defaults."""

    learning_rate: float
    batch_size: int
    """Examples in one optimiser step, over all processes."""
    epochs: int
    max_steps: int | None = None
    warmup: float = 0.0
    """Under 1, a share of the steps; else a number of steps."""
    decay: Literal["cosine", "linear", "constant_with_warmup"] = "linear"
    weight_decay: float = 0.0
    max_grad_norm: float = 1.0
    seed: int = 0

    def updated(self, options: Settings) -> Schedule:
        """This schedule with the user's changes."""
        return self.model_copy(update=ScheduleOptions.given_in(options))

    def steps(self, examples: int) -> int:
        return self.max_steps or self.epochs * self.epoch_steps(examples)

    def epoch_steps(self, examples: int) -> int:
        return -(-examples // self.batch_size)

    def batches[T](self, examples: Sequence[T]) -> Iterator[list[T]]:
        """Yield each step's examples, without end. Their order depends on the seed alone."""
        random = Random(self.seed)
        while examples:
            shuffled = random.sample(examples, len(examples))
            for start in range(0, len(shuffled), self.batch_size):
                yield shuffled[start : start + self.batch_size]


class ScheduleOptions(Settings):
    """Schedule (default: the paper's)"""

    learning_rate: float | None = Field(None, gt=0, description="The peak learning rate.")
    batch_size: int | None = Field(
        None, ge=1, description="Examples in one optimiser step, over all processes."
    )
    epochs: int | None = Field(None, ge=1, description="Passes over the training data.")
    max_steps: int | None = Field(
        None, ge=1, description="Train for this many optimiser steps, whatever --epochs says."
    )
    warmup: float | None = Field(
        None, ge=0, description="Under 1, a share of the steps; else a number of steps."
    )
    seed: int | None = Field(
        None, ge=0, lt=1 << 32, description="Seeds the first weights, the order and dropout."
    )


class LoopOptions(Settings):
    """Resources"""

    micro_batch_size: int | None = Field(
        None, ge=1, description="Most examples in one forward pass. Lower it to save memory."
    )
    gradient_checkpointing: bool | None = Field(
        None, description="Compute each layer twice, to save memory."
    )
    save_every: float = Field(
        120, ge=0, description="Seconds between the snapshots from which training resumes."
    )
    deepspeed: Path | None = Field(None, description="A DeepSpeed configuration (JSON).")
    fsdp: Path | None = Field(None, description="An FSDP configuration (JSON), as Trainer takes.")
    overwrite: bool = Field(False, description="Replace a different checkpoint of the same name.")


def with_file_defaults[S: Settings](options: S, table: Mapping[str, object], where: str) -> S:
    """Fill what the user did not pass from a table of `harness.toml`."""
    kind = type(options)
    return kind.parse(kind.given_in(kind.parse(table, where)) | kind.given_in(options))
