"""How much memory a model's weights take, worked out from its configuration alone."""

from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from harness.errors import InputError
from harness.local.reuse import is_keeping

_NF4_BYTES = 0.516
"""Four bits a weight, and the doubly quantised scale of each block of 64."""
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Footprint(NamedTuple):
    parameters: int
    unquantised: int
    """The parameters that NF4 leaves as they are: embeddings, the head and fused experts."""

    @classmethod
    def of(cls, skeleton: Any) -> Footprint:
        """`skeleton` is a transformers model, which may be on the meta device."""
        head, total = skeleton.get_output_embeddings(), skeleton.num_parameters()
        layers = (m for m in skeleton.modules() if type(m) in (nn.Linear, Conv1D) and m is not head)
        return cls(total, total - sum(layer.weight.numel() for layer in layers))

    @property
    def is_large(self) -> bool:
        """Whether it is of the papers' 7B class or above."""
        return self.parameters > 6e9

    def gigabytes(self, dtype: torch.dtype, nf4: bool) -> float:
        each = _NF4_BYTES if nf4 else dtype.itemsize
        quantised = self.parameters - self.unquantised
        return (quantised * each + self.unquantised * dtype.itemsize) / 1e9

    def require_room(self, name: str, dtype: torch.dtype, nf4: bool, device: torch.device) -> None:
        needed, room = self.gigabytes(dtype, nf4), room_on(device) / 1e9
        if device.type == "cuda" and is_keeping():  # it is this model, or will make way for it
            room += torch.cuda.memory_allocated(device) / 1e9
        if needed <= room:
            return
        smaller = {
            "--dtype bfloat16": self.gigabytes(torch.bfloat16, nf4),
            "--quantize nf4": self.gigabytes(dtype, True),
        }
        ways = [f"{flag} ({size:.1f} GB)" for flag, size in smaller.items() if size <= room]
        is_mostly_kept = nf4 and 2 * self.unquantised > self.parameters
        why = "NF4 shrinks linear layers only, not fused experts. " if is_mostly_kept else ""
        raise InputError(
            f"{name} will not fit: its weights take {needed:.1f} GB, and {device} has "
            f"{room:.1f} GB. {why}No weights were downloaded. "
            f"Try {' or '.join(ways) or 'a smaller model or a larger machine'}."
        )


def room_on(device: torch.device) -> int:
    """Return the bytes that are free on a GPU, or this process's limit of main memory."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    total: int = psutil.virtual_memory().total
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.is_file() else ""
    return min(total, int(limit)) if limit.isdigit() else total
