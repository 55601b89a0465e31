"""Multiplies in float32 on a CPU that could only emulate half precision, at a fifth the speed."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

_WORTH_UPCASTING = 8
"""Fewer rows than this are multiplied sooner than the weights are converted."""
_UPCAST_WEIGHTS = 1 << 20
"""So many are converted at a time, which bounds the extra memory."""
_PRODUCTS = {"mm", "addmm", "bmm", "_scaled_dot_product_flash_attention_for_cpu_backward"}


def is_emulated(dtype: torch.dtype) -> bool:
    """Whether this is an x86 CPU without instructions that multiply in this half precision."""
    found = torch.cpu.get_capabilities()
    flags = {torch.bfloat16: "avx512_bf16", torch.float16: "avx512_fp16"}
    return dtype in flags and found["architecture"] == "x86_64" and not found[flags[dtype]]


class UpcastLinear(nn.Module):
    """A linear layer for inference, whose weights stay in half precision."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight.contiguous(), bias

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.shape[:-1].numel() < _WORTH_UPCASTING:
            return functional.linear(inputs, self.weight, self.bias)
        upcast, outputs = inputs.float(), inputs.new_empty(*inputs.shape[:-1], len(self.weight))
        step = max(1, _UPCAST_WEIGHTS // self.weight.shape[1])
        for start in range(0, len(self.weight), step):
            block = slice(start, start + step)
            bias = None if self.bias is None else self.bias[block].float()
            outputs[..., block] = functional.linear(upcast, self.weight[block].float(), bias)
        return outputs


class _UpcastProducts(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__.removesuffix(".default") not in _PRODUCTS:
            return func(*args, **kwargs or {})
        upcast, named = tree_map_only(Tensor, Tensor.float, (args, kwargs or {}))
        return tree_map_only(Tensor, lambda part: part.to(args[0].dtype), func(*upcast, **named))


def upcast_products(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    """A context for training in `dtype`, which reaches the backward pass's products too."""
    if device.type == "cpu" and is_emulated(dtype):
        return _UpcastProducts()  # type: ignore[no-untyped-call]
    return nullcontext()
