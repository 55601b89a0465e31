"""The engine equals a plain forward pass, on the tree and on the plain path."""

import copy

import pytest
import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM

from harness.adapters.engine import Engine
from harness.adapters.engine.architectures import TREE_ARCHITECTURES, WRAPPERS
from tests.engine import oracle
from tests.engine.architectures import PLAIN, TOWERS, TREE, WRAPPED, make
from tests.tiny import VOCABULARY, make_model

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def test_every_tree_architecture_is_tested():
    assert set(TOWERS) == set(TREE) | set(WRAPPED.values()) == TREE_ARCHITECTURES
    assert set(WRAPPED) == WRAPPERS


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", TREE | WRAPPED | PLAIN)
def test_scores_and_greedy_replies_equal_a_plain_forward_pass(architecture, device, caplog):
    model = make(architecture).to(device)
    engine = Engine(copy.deepcopy(model), batch_tokens=150)
    assert (engine.runner is None) == ("padded batches" in caplog.text) == (architecture in PLAIN)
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
