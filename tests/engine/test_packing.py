"""A CPU's linear layers, with and without instructions for half precision."""

import copy

import pytest
import torch
from transformers.pytorch_utils import Conv1D

from harness.local import packing
from harness.local.device import is_emulated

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
    monkeypatch.setattr(packing, "_UPCAST_WEIGHTS", 100)
    torch.manual_seed(0)
    layers = [torch.nn.Linear(16, 23), Conv1D(9, 23), torch.nn.Linear(9, 5, bias=False)]
    torch.nn.init.normal_(layers[1].weight)
    model, inputs = torch.nn.Sequential(*layers).to(dtype), torch.randn(2, rows, 16).to(dtype)
    expected = copy.deepcopy(model).float()(inputs.float())
    packing.pack_weights(model)
    assert {(type(layer), layer.weight.dtype) for layer in model} == {(packing.UpcastLinear, dtype)}
    with torch.inference_mode():
        torch.testing.assert_close(model(inputs), expected.to(dtype), atol=0.03, rtol=0.02)
