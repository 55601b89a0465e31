"""Runs a transformers model with the engine's attention, and computes logits on demand."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedConfig, PreTrainedModel

from .attention import IMPLEMENTATION, AttentionMetadata

TREE_ARCHITECTURES = frozenset(
    {
        "cohere", "gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "granite", "llama",
        "mistral", "mixtral", "olmo2", "opt", "phi", "phi3", "qwen2", "qwen3", "qwen3_moe",
        "smollm3", "starcoder2",
    }
)  # fmt: skip
"""Each is tested against a plain forward pass. A model that is not listed takes the plain path:
ALiBi or recurrent state would give wrong numbers here, not an error."""

# cuDNN's attention compiles a kernel for each new shape, and nearly every pass has one.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Sizes(NamedTuple):
    """How much work goes into one kernel: what stays in a CPU's caches, or a lot on a GPU."""

    run: int
    """Tokens that attend together."""
    gathered_keys: int
    """Most keys that are gathered for one attention call."""
    logits: int
    """Most logits that exist at once."""
    softmax: int
    """Most logits that are normalised at once, in float32."""


_CPU = Sizes(run=64, gathered_keys=1024, logits=5 << 20, softmax=1 << 19)
_GPU = Sizes(run=128, gathered_keys=1 << 16, logits=1 << 27, softmax=1 << 27)


def takes_tree(model: PreTrainedModel) -> bool:
    """Whether the model gives the right numbers on a prefix tree."""
    config = model.config
    built_in = type(model).__module__.startswith("transformers.models.")
    return (
        built_in
        and config.model_type in TREE_ARCHITECTURES
        and not getattr(config, "use_bidirectional_attention", False)
        and not getattr(config, "reorder_and_upcast_attn", False)
    )


class ModelRunner:
    def __init__(self, model: PreTrainedModel) -> None:
        """Switches `model` to the tree's attention, after which it runs only through this class."""
        model.set_attn_implementation(IMPLEMENTATION)
        self.model, self.device = model, model.device
        self.sizes = _CPU if self.device.type == "cpu" else _GPU

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def hidden_states(
        self, ids: np.ndarray, positions: np.ndarray, attn_metadata: AttentionMetadata
    ) -> Tensor:
        with sdpa_kernel(KERNELS):
            output = self.model.base_model(
                input_ids=self.tensor(ids).long()[None],
                position_ids=self.tensor(positions).long()[None],
                use_cache=False,
                attn_metadata=attn_metadata,
            )
        hidden: Tensor = output.last_hidden_state[0]
        return hidden

    def logits(self, hidden: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Yield the logits of a few rows of `hidden` at a time, to bound their memory."""
        head: Any = self.model.get_output_embeddings()
        step = max(16, self.sizes.logits // self.model.config.vocab_size // 16 * 16)
        for start in range(0, len(hidden), step):
            rows = slice(start, start + step)
            yield rows, _rescale(head(hidden[rows]), self.model.config)


def _rescale(logits: Tensor, config: PreTrainedConfig) -> Tensor:
    """Apply what the listed architectures do to logits after the head."""
    if config.model_type == "cohere":
        logits = logits * config.logit_scale
    elif config.model_type == "granite":
        logits = logits / config.logits_scaling
    elif cap := getattr(config, "final_logit_softcapping", None):
        logits = torch.tanh(logits / cap) * cap
    return logits
