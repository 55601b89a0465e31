"""The engine equals a plain forward pass, on the tree and on the plain path."""

import copy

import pytest
import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM

from harness.adapters.engine import Engine
from harness.adapters.engine.model_runner import TREE_ARCHITECTURES
from tests.engine import oracle
from tests.tiny import VOCABULARY, make_model

WINDOW = {"sliding_window": 11}
MIXED = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts_per_tok": 2}
UNGROUPED = {"num_key_value_heads": ..., "head_dim": ...}

TREE = {
    "cohere": {"logit_scale": 0.5},
    "gemma": {},
    "gemma2": MIXED | {"attn_logit_softcapping": 0.7, "final_logit_softcapping": 3.0},
    "gemma3_text": MIXED,
    "gpt2": UNGROUPED | {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": UNGROUPED,
    "granite": {"logits_scaling": 2.0, "attention_multiplier": 0.2},
    "llama": {},
    "mistral": WINDOW,
    "mixtral": WINDOW | EXPERTS | {"num_local_experts": 4},
    "olmo2": {},
    "opt": UNGROUPED | {"ffn_dim": 48, "word_embed_proj_dim": 16, "init_std": 0.3},
    "phi": {},
    "phi3": WINDOW,
    "qwen2": MIXED | {"use_sliding_window": True},
    "qwen3": MIXED | {"use_sliding_window": True},
    "qwen3_moe": WINDOW
    | EXPERTS
    | {"use_sliding_window": True, "num_experts": 4, "moe_intermediate_size": 16},
    "smollm3": MIXED | {"use_sliding_window": True, "no_rope_layer_interval": 2},
    "starcoder2": WINDOW,
}
PLAIN = {
    "bloom": UNGROUPED,
    "falcon": UNGROUPED | {"alibi": True},
    "gpt_neo": UNGROUPED | {"attention_types": [[["global", "local"], 1]], "window_size": 11},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba": UNGROUPED | {"state_size": 4},
}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def test_every_tree_architecture_is_tested():
    assert set(TREE) == TREE_ARCHITECTURES


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", TREE | PLAIN)
def test_scores_and_greedy_replies_equal_a_plain_forward_pass(architecture, device):
    model = make_model(architecture, **(TREE | PLAIN)[architecture]).to(device)
    engine = Engine(copy.deepcopy(model), batch_tokens=150)
    assert (engine.runner is not None) == (architecture in TREE)
    prompts, generation = oracle.dialogue_prompts(), oracle.settings()
    items = oracle.candidates(prompts, count=2)

    expected = [oracle.plain_logprob(model, item) for item in items]
    assert oracle.in_order(engine.score(items)) == pytest.approx(expected, abs=1e-3)
    replies = [oracle.plain_greedy(model, prompt, generation) for prompt in prompts]
    assert oracle.in_order(engine.generate(prompts, generation)) == replies


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_stays_close_to_float32(device):
    model = make_model(initializer_range=0.1).to(device)
    items = oracle.candidates(oracle.dialogue_prompts())
    expected = [oracle.plain_logprob(model, item) for item in items]
    engine = Engine(model.to(torch.bfloat16))
    assert oracle.in_order(engine.score(items)) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("device", DEVICES)
def test_an_encoder_decoder_reads_the_prompt_and_scores_the_reply(device):
    config = AutoConfig.for_model(
        "t5", vocab_size=VOCABULARY, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4
    )
    config.decoder_start_token_id = 0
    torch.manual_seed(0)
    model = AutoModelForSeq2SeqLM.from_config(config).eval().to(device)
    engine, prompts = Engine(copy.deepcopy(model)), oracle.dialogue_prompts()
    items, generation = oracle.candidates(prompts, count=1), oracle.settings()

    def row(ids):
        return torch.tensor([ids.tolist()], device=device)

    expected = [
        -model(row(t[:start]), labels=row(t[start:])).loss.item() * (len(t) - start)
        for t, start in items
    ]
    assert oracle.in_order(engine.score(items)) == pytest.approx(expected, abs=1e-3)
    for index, reply in engine.generate(prompts, generation):
        alone = model.generate(row(prompts[index].tokens), max_new_tokens=len(reply))
        assert reply == alone[0, 1:].tolist()
