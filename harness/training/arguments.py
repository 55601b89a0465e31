"""Turns a schedule and its options into transformers' `TrainingArguments`."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from transformers import TrainingArguments

from harness.data.files import read_text
from harness.errors import InputError, explain

from . import processes
from .schedule import LoopOptions, Schedule


def trainer_arguments(
    schedule: Schedule, options: LoopOptions, device: torch.device, dtype: torch.dtype, **more: Any
) -> TrainingArguments:
    if device.type == "cuda" and processes.count() == 1:
        os.environ["ACCELERATE_TORCH_DEVICE"] = f"cuda:{device.index or 0}"
    else:
        os.environ.pop("ACCELERATE_TORCH_DEVICE", None)
    if (options.deepspeed or options.fsdp) and "RANK" not in os.environ:
        raise InputError("--deepspeed and --fsdp need a launcher: torchrun or accelerate launch.")
    if options.deepspeed and not find_spec("deepspeed"):
        raise InputError("--deepspeed needs DeepSpeed: pip install deepspeed")
    if options.fsdp and device.type == "cpu":
        raise InputError("--fsdp needs GPUs.")
    if options.deepspeed:
        more |= {"deepspeed": _read_json(options.deepspeed)}
    if options.fsdp:
        more |= {"fsdp": True, "fsdp_config": _read_json(options.fsdp)}
    arguments = TrainingArguments(
        learning_rate=schedule.learning_rate,
        lr_scheduler_type=schedule.decay,
        warmup_steps=schedule.warmup,
        weight_decay=schedule.weight_decay,
        max_grad_norm=schedule.max_grad_norm,
        seed=schedule.seed,
        use_cpu=device.type == "cpu",
        bf16=dtype == torch.bfloat16,
        fp16=dtype == torch.float16,
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        logging_steps=1,
        logging_nan_inf_filter=False,
        save_strategy="no",
        disable_tqdm=True,
        report_to="none",
        **more,
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # else it would use DataParallel on all GPUs
    return arguments


def _read_json(path: Path) -> Any:
    try:
        return TypeAdapter(dict[str, Any]).validate_json(read_text(path.expanduser()))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}.") from None
