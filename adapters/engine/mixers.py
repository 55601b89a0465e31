"""The recurrent layers of hybrids, computed on the branches of a `Lineage`.

transformers' own forward passes take one unbranched sequence a row, and have no interface through
which to change that. These take their place, on the same weights.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import ACT2FN

from .attention import AttentionMetadata
from .recurrence import Lineage


def follow_lineage(tower: nn.Module) -> None:
    """Make every recurrent layer follow its pass's lineage."""
    for module in tower.modules():
        for suffix, mixer in _MIXERS.items():
            if type(module).__name__.endswith(suffix):
                module.forward = partial(_forward, mixer, module)


def _forward(
    mixer: Any, module: Any, hidden_states: Tensor, *, attn_metadata: AttentionMetadata, **_: object
) -> Tensor:
    mixed: Tensor = module.out_proj(mixer(module, hidden_states[0], attn_metadata.lineage))
    return mixed[None]


def _convolve(module: Any, conv: Any, inputs: Tensor, lineage: Lineage) -> Tensor:
    outputs = lineage.convolve(module.layer_idx, inputs, conv.weight[:, 0])
    return outputs if conv.bias is None else outputs + conv.bias


def _short_conv(module: Any, hidden: Tensor, lineage: Lineage) -> Tensor:
    """LFM's gated short convolution."""
    gate_in, gate_out, inputs = module.in_proj(hidden).chunk(3, dim=-1)
    mixed: Tensor = gate_out * _convolve(module, module.conv, gate_in * inputs, lineage)
    return mixed


def _gated_delta_net(module: Any, hidden: Tensor, lineage: Lineage) -> Tensor:
    """Qwen's linear attention: a convolution, and then the gated delta rule."""
    mixed, gate, rate, step = _projections(module, hidden)
    mixed = ACT2FN[module.activation](_convolve(module, module.conv1d, mixed, lineage)).float()
    query, key, value = mixed.split([module.key_dim, module.key_dim, module.value_dim], dim=-1)
    heads, width = module.num_v_heads, module.head_k_dim

    def unit(states: Tensor) -> Tensor:
        states = states.unflatten(-1, (-1, width))
        states = states * (states.square().sum(-1, keepdim=True) + 1e-6).rsqrt()
        return states.repeat_interleave(heads // module.num_k_heads, dim=1)

    log_decay = -module.A_log.float().exp() * functional.softplus(step.float() + module.dt_bias)
    value, rate = value.unflatten(-1, (heads, -1)), rate.sigmoid().float()
    inputs = unit(query) * width**-0.5, unit(key), value, rate[..., None], log_decay[..., None]
    blank = mixed.new_zeros(heads, width, module.head_v_dim)
    with torch.autocast(hidden.device.type, enabled=False):
        read = lineage.scan(module.layer_idx, _delta_rule, blank, inputs).flatten(0, 1)
    normed: Tensor = module.norm(read.to(gate.dtype), gate.reshape(read.shape))
    return normed.reshape(len(hidden), -1)


def _projections(module: Any, hidden: Tensor) -> list[Tensor]:
    """The joined queries, keys and values; the output's gate; the write rate; the decay's step."""
    if hasattr(module, "in_proj_qkv"):
        parts = module.in_proj_qkv, module.in_proj_z, module.in_proj_b, module.in_proj_a
        return [part(hidden) for part in parts]
    fused = module.in_proj_qkvz(hidden[None]), module.in_proj_ba(hidden[None])
    *joined, gate, rate, step = (
        p[0].flatten(1) for p in module.fix_query_key_value_ordering(*fused)
    )
    return [torch.cat(joined, dim=-1), gate, rate, step]


def _delta_rule(state: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Run the gated delta rule over chains of tokens, from (chains, heads, key, value) states.

    Each token writes the gap between its value and what the state recalls for its key. That
    depends on the earlier writes, so a chain's writes are the solution of a triangular system.
    """
    query, key, value, rate, log_decay = (part.transpose(1, 2) for part in inputs)
    elapsed = log_decay.cumsum(2)
    decay = (elapsed - elapsed.mT).tril().exp().tril()
    probes = torch.stack([key, query], dim=2)
    recalled, read = _read(probes, state, elapsed.exp())
    overlap, attention = _read(probes, key.mT, decay)
    writes = torch.linalg.solve_triangular(
        rate * overlap, rate * (value - recalled), upper=False, unitriangular=True
    )
    whole = elapsed[:, :, -1:]
    written = (key * (whole - elapsed).exp()).mT @ writes
    return (read + attention @ writes).transpose(1, 2), written.addcmul_(state, whole.exp())


def _read(probes: Tensor, matrix: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
    """The scaled products of the keys and of the queries with one matrix, which is read once."""
    products = (probes.flatten(2, 3) @ matrix).unflatten(2, (2, -1))
    return torch.unbind(products * scale[:, :, None], 2)


_MIXERS = {"ShortConv": _short_conv, "GatedDeltaNet": _gated_delta_net}
