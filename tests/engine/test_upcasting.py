"""Half precision on a CPU that has no instructions for it."""

import copy

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from transformers.pytorch_utils import Conv1D

from harness.local import packing, upcasting
from harness.local.upcasting import UpcastLinear, is_emulated, upcast_products

ICE_LAKE = {"architecture": "x86_64", "avx512_bf16": False, "avx512_fp16": False}


@pytest.mark.parametrize(
    ("capabilities", "emulated"),
    [
        (ICE_LAKE, [torch.bfloat16, torch.float16]),
        (ICE_LAKE | {"avx512_bf16": True}, [torch.float16]),
        ({"architecture": "arm64"}, []),
    ],
)
def test_only_what_an_x86_processor_lacks_is_emulated(monkeypatch, capabilities, emulated):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert list(filter(is_emulated, [torch.float32, torch.bfloat16, torch.float16])) == emulated


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("rows", [1, 20])
def test_upcast_layers_give_the_plain_result_and_keep_their_size(monkeypatch, dtype, rows):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: ICE_LAKE)
    monkeypatch.setattr(upcasting, "_UPCAST_WEIGHTS", 100)
    torch.manual_seed(0)
    layers = [torch.nn.Linear(16, 23), Conv1D(9, 23), torch.nn.Linear(9, 5, bias=False)]
    torch.nn.init.normal_(layers[1].weight)
    model, inputs = torch.nn.Sequential(*layers).to(dtype), torch.randn(2, rows, 16).to(dtype)
    expected = copy.deepcopy(model).float()(inputs.float())
    packing.pack_weights(model)
    assert {(type(layer), layer.weight.dtype) for layer in model} == {(UpcastLinear, dtype)}
    with torch.inference_mode():
        torch.testing.assert_close(model(inputs), expected.to(dtype), atol=0.03, rtol=0.02)


def test_training_multiplies_in_float32_and_learns_the_same(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: ICE_LAKE)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(16, 8), torch.randn(3, 5, 16)

    def gradient():
        with torch.autocast("cpu", torch.bfloat16):
            outputs = layer(inputs)
            attended = functional.scaled_dot_product_attention(*[outputs[None]] * 3)[0]
            scores = attended @ outputs.mT
        assert scores.dtype == torch.bfloat16
        return torch.autograd.grad(scores.sum(), layer.weight)[0]

    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if "mm" in func.__name__ or "cpu_backward" in func.__name__:
                multiplied.append(args[0].dtype)
            return func(*args, **kwargs or {})

    multiplied, expected = [], gradient()
    with Spy(), upcast_products(torch.device("cpu"), torch.bfloat16):
        torch.testing.assert_close(gradient(), expected, atol=0.1, rtol=0.02)
    assert multiplied == [torch.float32] * 6
