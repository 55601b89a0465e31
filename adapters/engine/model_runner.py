"""Runs a transformers model with the engine's attention, and computes logits on demand."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from .architectures import HYBRIDS, rescale, text_architecture, text_tower
from .attention import IMPLEMENTATION, AttentionMetadata, adapt_layers
from .mixers import follow_lineage


class Sizes(NamedTuple):
    """How much work goes into one kernel: what stays in a CPU's caches, or a lot on a GPU."""

    run: int
    """Tokens that attend together."""
    gathered_keys: int
    """Most keys that are gathered for one attention call."""
    band_padding: int
    """Most slots of padding in a band of the KV cache, which is what another call would cost."""
    logits: int
    """Most logits that exist at once."""
    softmax: int
    """Most logits that are normalised at once, in float32."""


_CPU = Sizes(run=64, gathered_keys=1024, band_padding=512, logits=5 << 20, softmax=1 << 19)
_GPU = Sizes(run=128, gathered_keys=1 << 16, band_padding=1 << 14, logits=1 << 27, softmax=1 << 27)


class ModelRunner:
    def __init__(self, model: PreTrainedModel) -> None:
        """Switches `model` to the tree's attention, after which it runs only through this class."""
        self.model, self.device = model, model.device
        _, self.tower = text_tower(model)
        self.tower.set_attn_implementation(IMPLEMENTATION)
        adapt_layers(self.tower)
        self.is_hybrid = text_architecture(model.config) in HYBRIDS
        if self.is_hybrid:
            follow_lineage(self.tower)
        self.sizes = _CPU if self.device.type == "cpu" else _GPU

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def hidden_states(
        self, ids: np.ndarray, positions: np.ndarray, attn_metadata: AttentionMetadata
    ) -> Tensor:
        position_ids = self.tensor(positions).long()[None]
        output = self.tower(
            input_ids=self.tensor(ids).long()[None],
            position_ids=position_ids,
            use_cache=False,
            attn_metadata=attn_metadata,
            attn_positions=position_ids[0],  # not every model passes `position_ids` down
        )
        hidden: Tensor = output.last_hidden_state[0]
        return hidden

    def logits(self, hidden: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Yield the logits of a few rows of `hidden` at a time, to bound their memory."""
        head: Any = self.model.get_output_embeddings()
        step = max(16, self.sizes.logits // self.tower.config.vocab_size // 16 * 16)
        for start in range(0, len(hidden), step):
            rows = slice(start, start + step)
            yield rows, rescale(head(hidden[rows]), self.model.config)
