"""The attention function that unmodified transformers models call, through `AttentionInterface`.

A forward pass has all its tokens in one flat sequence. Its `AttentionMetadata` travels down the
model's keyword arguments, and decides which keys each token attends to.
"""

from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface

from harness.local.upcasting import is_emulated

from .recurrence import Lineage

IMPLEMENTATION = "prefix_tree"
HIDDEN = -1


class AttentionLayer(NamedTuple):
    """The settings of one attention layer, as transformers passes them."""

    number: int
    scaling: float | None
    window: int | None
    softcap: float | None
    dropout: float
    chunk: int | None = None
    """The size of the chunks of positions, past whose start a query does not look."""
    sinks: Tensor | None = None
    """For each head, a score that takes part in the softmax and has no value."""


class AttentionMetadata(Protocol):
    """Describes one forward pass: which keys its tokens see, and where those are kept."""

    roles: Tensor
    """Each token's role, for adapters that depend on it."""

    @property
    def lineage(self) -> Lineage:
        """Which token each one follows, for recurrent layers."""

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Compute one layer's attention.

        `query` and the result are (tokens, heads, dim). The others are (kv heads, tokens, dim).
        """


class AttentionBlock:
    """A padded batch of queries and keys, and which of the keys each query sees."""

    def __init__(self, distances: Tensor) -> None:
        """`distances` is (batch, queries, keys): how many tokens back a key lies, or `HIDDEN`."""
        self.distances = distances
        self._biases: dict[tuple[int | None, int | None, int], Tensor] = {}

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """`query` is (batch x queries, heads, dim); the others are (batch, kv heads, keys, dim)."""
        batch, length, _ = self.distances.shape
        kv_heads, heads = key.shape[1], query.shape[1]
        group = heads // kv_heads
        # Heads that share keys are folded into the query axis, so that no key is repeated.
        query = query.reshape(batch, length, kv_heads, group, -1).transpose(1, 2).flatten(2, 3)
        bias = self._bias(layer, group, query.dtype)
        if layer.softcap is None and layer.sinks is None and prefers_fused(query):
            output = functional.scaled_dot_product_attention(
                query, key, value, bias, layer.dropout, scale=layer.scaling
            )
        else:
            scores = query * (layer.scaling or query.shape[-1] ** -0.5) @ key.mT
            if layer.softcap is not None:
                scores = torch.tanh(scores / layer.softcap) * layer.softcap
            scores = scores.add_(bias)
            weights = scores.softmax(-1)
            if layer.dropout:
                weights = functional.dropout(weights, layer.dropout)
            output = weights @ value
            if layer.sinks is not None:
                sinks = layer.sinks.view(kv_heads, group).repeat(1, length)
                share = (scores.float().logsumexp(-1) - sinks).sigmoid()
                output = output * share[..., None].to(output.dtype)
        output = output.reshape(batch, kv_heads, length, group, -1).transpose(1, 2)
        return output.reshape(batch * length, heads, -1)

    def _bias(self, layer: AttentionLayer, group: int, dtype: torch.dtype) -> Tensor:
        kind = layer.window, layer.chunk, group
        if kind not in self._biases:
            hidden = self.distances == HIDDEN
            if layer.chunk is not None:
                positions = (~hidden).sum(-1, keepdim=True) - 1
                hidden |= self.distances > positions % layer.chunk
            if layer.window is not None:
                hidden |= self.distances >= layer.window
            bias = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            self._biases[kind] = bias.repeat_interleave(group, dim=1)[:, None]
        return self._biases[kind]


def prefers_fused(states: Tensor) -> bool:
    """Whether to use the fused kernel. A CPU with bfloat16 does two products in half its time."""
    return not (states.is_cpu and states.dtype == torch.bfloat16) or is_emulated(states.dtype)


def padded(keys: int) -> int:
    """Round a number of keys up to the alignment that attention kernels want."""
    return -(-keys // 16) * 16


def adapt_layers(tower: nn.Module) -> None:
    """Take over what Llama 4's layers leave to a mask, or read off a token's place in its row."""
    for module in tower.modules():
        if hasattr(module, "attn_temperature_tuning"):
            layer: Any = module
            if layer.config.layer_types[layer.layer_idx] == "chunked_attention":
                layer.chunk_size = layer.config.attention_chunk_size
            layer.scales_queries = layer.config.attn_temperature_tuning and not layer.use_rope
            layer.attn_temperature_tuning = False


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    attn_metadata: AttentionMetadata,
    attn_positions: Tensor,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    s_aux: Tensor | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    if getattr(module, "scales_queries", False):
        scales = ((attn_positions + 1) // module.floor_scale).log1p() * module.attn_scale + 1
        query = (query * scales[:, None]).to(query.dtype)
    chunk = getattr(module, "chunk_size", None)
    layer = AttentionLayer(
        module.layer_idx, scaling, sliding_window, softcap, dropout, chunk, s_aux
    )
    return attn_metadata.attend(layer, query[0].transpose(0, 1), key[0], value[0])[None], None


# No mask function is registered under this name, so transformers builds no mask.
AttentionInterface.register(IMPLEMENTATION, _attention)
