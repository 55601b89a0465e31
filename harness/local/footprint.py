"""How much memory a model's weights take, worked out from its configuration alone."""

from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from torch import nn

from harness.errors import InputError
from harness.local.reuse import is_keeping

_NF4_BYTES = 0.516
"""Four bits a weight, and the doubly quantised scale of each block of 64."""
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Footprint(NamedTuple):
    parameters: int
    embeddings: int
    """The parameters that quantisation leaves as they are."""

    @classmethod
    def of(cls, skeleton: Any) -> "Footprint":
        """`skeleton` is a transformers model, which may be on the meta device."""
        tables = [module for module in skeleton.modules() if isinstance(module, nn.Embedding)]
        kept = nn.ModuleList(filter(None, [*tables, skeleton.get_output_embeddings()]))
        return cls(*(sum(p.numel() for p in part.parameters()) for part in (skeleton, kept)))

    @property
    def is_large(self) -> bool:
        """Whether it is of the papers' 7B class or above."""
        return self.parameters > 6e9

    def gigabytes(self, dtype: torch.dtype, nf4: bool) -> float:
        each = _NF4_BYTES if nf4 else dtype.itemsize
        return ((self.parameters - self.embeddings) * each + self.embeddings * dtype.itemsize) / 1e9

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
        raise InputError(
            f"{name} will not fit: its weights take {needed:.1f} GB, and {device} has "
            f"{room:.1f} GB. No weights were downloaded. "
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
