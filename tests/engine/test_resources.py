"""Memory forecasts, budgets and kernels, as far as they can be checked without a GPU."""

import copy

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from harness.adapters.engine import Engine
from harness.adapters.engine.engine import gpu_budget
from harness.errors import InputError
from harness.local import footprint, packing
from harness.local.device import is_out_of_memory
from tests.engine import oracle
from tests.engine.test_batching import count_tokens
from tests.tiny import make_model


def test_fused_experts_are_forecast_at_their_full_size(monkeypatch):
    config = AutoConfig.for_model("qwen3_moe", num_hidden_layers=48, head_dim=128)  # 30B-A3B
    with torch.device("meta"):
        found = footprint.Footprint.of(AutoModelForCausalLM.from_config(config))
    assert 58 < found.gigabytes(torch.bfloat16, nf4=True) < 61
    monkeypatch.setattr(footprint, "room_on", lambda device: 24e9)
    with pytest.raises(InputError, match="not fused experts"):
        found.require_room("it", torch.bfloat16, True, torch.device("cpu"))


def test_a_pass_and_the_cache_fit_beside_a_7b_model_on_24_gigabytes():
    room = int(24e9 - 13.5e9 - 1e9)
    budget = gpu_budget(room, hidden_size=4096)
    widest_activations = budget.tokens * 2 * (3 * 11008 + 8 * 4096)
    gathered_keys = 2 * 2 * 4096 << 16
    assert budget.tokens > 4000
    assert budget.cache_bytes + widest_activations + gathered_keys < room


def test_a_gpu_s_room_includes_what_torch_has_cached(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1, 100))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 90)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 30)
    assert footprint.room_on(torch.device("cuda")) == 61


def test_one_shortage_does_not_slow_later_work():
    engine, items = Engine(make_model(), 100), oracle.candidates(oracle.dialogue_prompts())
    errors = [RuntimeError("CUDA error: out of memory")]

    def fail_once(*_):
        if errors:
            raise errors.pop()

    engine.model.get_input_embeddings().register_forward_pre_hook(fail_once)
    sizes = count_tokens(engine)
    list(engine.score(items))
    assert max(sizes) == 50
    list(engine.score(items))
    assert max(sizes) == 100


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_a_shortage_is_told_from_other_errors(message, expected):
    assert is_out_of_memory(RuntimeError(message)) == expected


@pytest.mark.parametrize("prepare", [Engine, packing.pack_weights], ids=["plain path", "LMEDR"])
def test_cudnn_attention_is_switched_off(prepare):
    torch.backends.cuda.enable_cudnn_sdp(True)
    prepare(make_model("bloom", num_key_value_heads=..., head_dim=...))
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_plain_layers_run_without_the_private_onednn_calls(monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    monkeypatch.setattr(packing, "_packing_works", packing._packing_works.__wrapped__)
    model, items = make_model(), oracle.candidates(oracle.dialogue_prompts(dialogues=1))
    engine = Engine(copy.deepcopy(model))
    assert type(engine.model.lm_head) is torch.nn.Linear
    expected = [oracle.plain_logprob(model, item) for item in items]
    assert oracle.in_order(engine.score(items)) == pytest.approx(expected, abs=1e-3)
