"""Linear layers for inference on a CPU, with their weights in the form that it multiplies fastest.

That is mostly oneDNN's layout. PyTorch otherwise rearranges a weight at every call, which is most
of a small batch's time, and in float32 it uses a library that leaves half of some processors idle.
"""

from functools import cache

import torch
from torch import Tensor, nn
from transformers.activations import GELUTanh, SiLUActivation
from transformers.pytorch_utils import Conv1D

from harness.local.allocator import release_memory
from harness.local.device import configure_kernels
from harness.local.upcasting import UpcastLinear, is_emulated

_TYPICAL_ROWS = 256
_ACTIVATIONS = {SiLUActivation: ("swish", ""), GELUTanh: ("gelu", "tanh")}
"""oneDNN's name and algorithm for each."""


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
        self.bias, self.activation = bias, ("none", "")

    def forward(self, inputs: Tensor) -> Tensor:
        name, algorithm = self.activation
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self.packed, self.bias, name, [], algorithm
        )
        return outputs


def can_pack(weight: Tensor) -> bool:
    return (
        weight.is_cpu
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and _packing_works(weight.dtype)
    )


@cache
def _packing_works(dtype: torch.dtype) -> bool:
    """Whether PyTorch's private oneDNN calls are there, and give a plain layer's result."""
    if dtype not in (torch.float32, torch.bfloat16):
        return False
    weight, bias = torch.arange(6, dtype=dtype).view(2, 3), torch.ones(2, dtype=dtype)
    try:
        return torch.equal(PackedLinear(weight, bias)(weight), weight @ weight.T + bias)
    except AttributeError, RuntimeError, TypeError:  # also a processor without bfloat16
        return False


def pack_weights(module: nn.Module) -> None:
    """Replace the plain linear layers, one at a time. The module cannot be trained afterwards."""
    configure_kernels()
    _pack(module)
    release_memory()  # that of the unpacked weights, which little else fits into


def _pack(module: nn.Module) -> None:
    for name in [name for name, _ in module.named_children()]:
        child = module.get_submodule(name)
        if type(child) is nn.Linear or type(child) is Conv1D:
            weight = child.weight.detach().T if type(child) is Conv1D else child.weight.detach()
            if weight.is_cpu and is_emulated(weight.dtype):
                setattr(module, name, UpcastLinear(weight, child.bias))
            elif can_pack(weight):
                setattr(module, name, PackedLinear(weight, child.bias))
        else:
            _pack(child)


def fuse_activations(model: nn.Module) -> None:
    """In each gated MLP, let the gate's product apply the activation while it writes its result."""
    for mlp in list(model.modules()):
        gate, kind = getattr(mlp, "gate_proj", None), type(getattr(mlp, "act_fn", None))
        if isinstance(gate, PackedLinear) and kind in _ACTIVATIONS:
            gate.activation, mlp.act_fn = _ACTIVATIONS[kind], nn.Identity()
