"""Where a model runs, and in what precision."""

import os
import re
from typing import Any

import torch
import transformers
from pydantic import JsonValue

from harness.errors import InputError


def choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if ("cuda:0" if name == "cuda" else name) not in present:
        raise InputError(f"There is no device {name!r} here. Choose from: {', '.join(present)}.")
    return torch.device(name)


def choose_dtype(name: str | None, device: torch.device, config: Any) -> torch.dtype:
    stored = (config.dtype or config.get_text_config().dtype) if device.type != "cpu" else None
    dtype: torch.dtype = getattr(torch, name) if name else stored or torch.float32
    return dtype


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe_runtime(device: torch.device) -> dict[str, JsonValue]:
    """Return the hardware and library versions that a run's manifest records."""
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "torch": str(torch.__version__),
        "transformers": transformers.__version__,
    }


def is_out_of_memory(error: Exception) -> bool:
    # The CPU's allocator, the CUDA driver and cuBLAS each raise a plain RuntimeError.
    is_said = re.search("allocate memory|out of memory|_ALLOC_FAILED", str(error))
    return bool(is_said) or isinstance(error, torch.OutOfMemoryError | MemoryError)


def configure_kernels(kernels: int = 192) -> None:
    """Set this process's libraries up for passes of which nearly every one has new shapes.

    On a GPU, cuDNN's attention would compile a kernel for each. On a CPU, oneDNN would keep its
    last 1,024 kernels with their buffers, gigabytes in all. It reads its limits at the first
    product.
    """
    torch.backends.cuda.enable_cudnn_sdp(False)
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(kernels))
