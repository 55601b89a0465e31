"""Runs transformers' Trainer: resumably, with progress and validation, and stopping at a NaN."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import torch
from pydantic import JsonValue
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.utils import SAFE_WEIGHTS_NAME

from harness.errors import RunError
from harness.local.device import configure_kernels, is_out_of_memory
from harness.local.upcasting import upcast_products
from harness.util.progress import Advance, Progress, silent

from . import processes
from .arguments import trainer_arguments
from .objective import LossModule, MicroBatch, MicroBatchDataset, Objective, split_batch
from .schedule import LoopOptions, Schedule
from .writer import CheckpointWriter, step_of

log = logging.getLogger(__name__)


class FitResult(NamedTuple):
    weights: dict[str, Tensor]
    """The trained parameters by name, whole even where the model's own are sharded."""
    report: dict[str, JsonValue]
    """`steps`, `train_loss` (over the last tenth), and `validation`: the loss by step."""


def fit[E](
    model: nn.Module,
    objective: Objective[E],
    train: Sequence[E],
    valid: Sequence[E],
    schedule: Schedule,
    writer: CheckpointWriter,
    options: LoopOptions,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
    progress: Progress = silent,
) -> FitResult:
    """Train `model`'s trainable parameters in place, from the writer's last snapshot if it has one.

    Those parameters must be float32; `dtype` is what the arithmetic is done in. Seed torch before
    creating any of them. `valid`, which may be empty, is measured after each epoch and at the end.
    """
    configure_kernels(64)
    world, steps = processes.count(), schedule.steps(len(train))
    per_pass = options.micro_batch_size or schedule.batch_size

    def passes_for(examples: int) -> int:
        return world * math.ceil(examples / (per_pass * world))

    passes = passes_for(min(schedule.batch_size, len(train)))
    dataset = MicroBatchDataset(train, objective, schedule, passes)
    held_out = split_batch(valid, objective, passes_for(len(valid))) if valid else []
    if options.gradient_checkpointing:
        checkpoint_activations(model)
    arguments = trainer_arguments(
        schedule,
        options,
        device,
        dtype,
        output_dir=str(writer.path),
        max_steps=steps,
        gradient_accumulation_steps=passes // world,
        eval_steps=schedule.epoch_steps(len(train)),
        ddp_find_unused_parameters=objective.skips_parameters,
    )
    trainer = _Trainer(LossModule(model, objective), arguments, dataset, held_out)

    snapshot = writer.last_snapshot()
    done = step_of(snapshot) if snapshot else 0
    if done:
        log.info("Resuming from step %d of %d.", done, steps)
    with (progress if processes.is_main() else silent)("Training", steps - done) as advance:
        trainer.add_callback(_Monitor(trainer, writer, options.save_every, advance))
        try:
            with upcast_products(device, dtype):
                trainer.train(resume_from_checkpoint=str(snapshot) if snapshot else None)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise RunError(
                "Out of memory. Resume with a lower --micro-batch-size, or with "
                "--gradient-checkpointing: neither changes what is learned."
            ) from None
    trainer.save_model(str(writer.path / "last"))
    processes.wait_for_all()
    weights = load_file(writer.path / "last" / SAFE_WEIGHTS_NAME)
    weights = {name.removeprefix("model."): value.clone() for name, value in weights.items()}
    processes.wait_for_all()
    model.eval()
    return FitResult(weights, _report(trainer.state.log_history, steps))


def checkpoint_activations(model: Any) -> None:
    enable = getattr(model, "activation_checkpointing_enable", None)
    enable = enable or model.gradient_checkpointing_enable  # its name in transformers 5.17
    enable({"use_reentrant": False})


class _Trainer(Trainer):
    """Takes micro-batches that are already shuffled and scaled, one to a forward pass."""

    def __init__(
        self,
        module: LossModule,
        arguments: TrainingArguments,
        dataset: Any,
        held_out: Sequence[MicroBatch[Any]],
    ) -> None:
        super().__init__(module, arguments, lambda one: {"micro_batch": one[0]}, dataset)
        self.held_out = held_out
        self.remove_callback(PrinterCallback)

    def compute_loss(self, model: nn.Module, inputs: Any, *_: Any, **__: Any) -> Any:
        # The Trainer averages over passes and processes, and micro-batches are to be summed.
        return model(**inputs) * self.args.gradient_accumulation_steps * self.args.world_size

    @torch.no_grad()
    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        model = self.model_wrapped.eval()
        own = self.held_out[self.args.process_index :: self.args.world_size]
        total = self.accelerator.reduce(torch.stack([model(part) for part in own]).sum(), "sum")
        self.control.should_evaluate = False
        self.log(metrics := {"eval_loss": float(total)})
        return metrics

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        """A snapshot lacks the frozen weights on purpose."""


@dataclass
class _Monitor(TrainerCallback):
    """Reports progress, asks for validations and snapshots, and stops at a NaN."""

    trainer: _Trainer
    writer: CheckpointWriter
    seconds: float
    advance: Advance
    saved: float = field(default_factory=time.monotonic)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.advance(1)
        last = state.global_step == state.max_steps
        due = last or not state.global_step % args.eval_steps
        control.should_evaluate = due and bool(self.trainer.held_out)
        elapsed = time.monotonic() - self.saved
        late = torch.tensor(float(elapsed >= self.seconds), device=args.device)
        # Clocks differ, and the processes must agree.
        control.should_save = bool(self.trainer.accelerator.reduce(late, "sum")) and not last

    def on_log(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        """Comes after each step and each validation, and before any snapshot of them."""
        logs = keywords["logs"]
        watched = {"loss": "loss", "eval_loss": "validation loss"}
        if not args.fp16:  # whose loss scaler overflows on purpose, and skips that step
            watched["grad_norm"] = "gradient"
        for key, name in watched.items():
            if not math.isfinite(value := float(logs.get(key, 0))):
                raise RunError(
                    f"The {name} became {value} at step {state.global_step}, so training stopped. "
                    "Earlier checkpoints are as they were. Try a lower --learning-rate"
                    + (", or --dtype bfloat16." if args.fp16 else ".")
                )
        if "eval_loss" in logs:
            log.info("Step %d: validation loss %.4f", state.global_step, logs["eval_loss"])

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        processes.wait_for_all()
        if processes.is_main():
            self.writer.mark_complete(state.global_step)
        self.saved = time.monotonic()


def _report(history: Sequence[dict[str, float]], steps: int) -> dict[str, JsonValue]:
    losses = [entry["loss"] for entry in history if "loss" in entry]
    return {
        "steps": steps,
        "train_loss": fmean(losses[-math.ceil(steps / 10) :]),
        "validation": {str(e["step"]): e["eval_loss"] for e in history if "eval_loss" in e},
    }
