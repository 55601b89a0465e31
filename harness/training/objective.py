"""What a method minimises, and how a step's examples are split among forward passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from .schedule import Schedule


@dataclass(frozen=True)
class Objective[E]:
    """A step minimises the sum of its examples' losses over the sum of their weights.

    The gradient is thus the same however the step is split over passes and processes.
    """

    loss: Callable[[Sequence[E]], Tensor]
    """Runs the model on some examples, and gives the sum of their losses."""
    weight: Callable[[E], float] = lambda example: 1.0
    """How many terms an example adds to that sum."""
    length: Callable[[E], int] | None = None
    """For models that pad: examples of similar length then share a pass."""
    skips_parameters: bool = False
    """Whether a step may leave some trainable parameters without a gradient."""


@dataclass(frozen=True)
class MicroBatch[E]:
    """The examples of one forward pass, and the factor for their summed loss."""

    examples: Sequence[E]
    scale: float


def split_batch[E](batch: Sequence[E], objective: Objective[E], passes: int) -> list[MicroBatch[E]]:
    """Split a step's examples into `passes` micro-batches.

    Every process must make as many passes, so spare ones repeat an example at no weight.
    """
    scale = 1 / sum(map(objective.weight, batch))
    ordered = sorted(batch, key=objective.length) if objective.length else batch
    parts = (
        ordered[len(batch) * number // passes : len(batch) * (number + 1) // passes]
        for number in range(passes)
    )
    return [MicroBatch(part, scale) if part else MicroBatch(ordered[:1], 0.0) for part in parts]


class MicroBatchDataset[E]:
    """Every forward pass of a training, as a data set for the Trainer to read in order."""

    def __init__(
        self, examples: Sequence[E], objective: Objective[E], schedule: Schedule, passes: int
    ) -> None:
        self._length = schedule.steps(len(examples)) * passes
        batches = schedule.batches(examples)
        stream = (
            micro_batch
            for batch in batches
            for micro_batch in split_batch(batch, objective, passes)
        )
        self._ahead: Iterator[tuple[int, MicroBatch[E]]] = enumerate(stream)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> MicroBatch[E]:
        """Skips the micro-batches of finished steps and of other processes, and cannot go back."""
        number, micro_batch = next(item for item in self._ahead if item[0] >= index)
        assert number == index
        return micro_batch


class LossModule(nn.Module):
    """The module that the Trainer wraps and saves. Its state is the trainable weights alone."""

    def __init__(self, model: nn.Module, objective: Objective[Any]) -> None:
        super().__init__()
        self.model, self.objective = model, objective
        self._trainable = {name for name, p in self.named_parameters() if p.requires_grad}
        # transformers finds the layers that FSDP shards, and DeepSpeed's sizes, through these.
        self._no_split_modules = getattr(model, "_no_split_modules", None)
        self.config = getattr(model, "config", None)
        self._keys_to_ignore_on_save = None

    def forward(self, micro_batch: MicroBatch[Any]) -> Tensor:
        return self.objective.loss(micro_batch.examples) * micro_batch.scale

    def state_dict(self, *arguments: Any, **keywords: Any) -> Any:
        state = super().state_dict(*arguments, **keywords)
        return {name: value for name, value in state.items() if name in self._trainable}
