"""How work is batched never changes a result."""

import random

import numpy as np
import pytest
import torch

from harness.adapters.engine import Continuation, Engine, GenerationRequest, Role, tokens
from harness.adapters.engine import engine as engine_module
from harness.adapters.engine.requests import Budget
from harness.adapters.engine.tree import Tree
from harness.errors import RunError
from tests.engine import oracle
from tests.tiny import make_model

SAMPLING = {"temperature": 0.9, "top_k": 30, "top_p": 0.9}
SLOT_BYTES = 2 * 2 * 2 * 8 * 4


def count_tokens(engine):
    """Returns a list that gets the size of each forward pass."""
    sizes = []
    embeddings = engine.model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, args: sizes.append(args[0].numel()))
    return sizes


@pytest.mark.parametrize("seed", range(12))
def test_any_budget_order_and_window_equal_a_plain_forward_pass(seed, monkeypatch):
    rng = random.Random(seed)
    model, engine = (make_model("mistral", sliding_window=30) for _ in range(2))
    engine = Engine(engine)
    engine.budget = Budget(rng.choice([3, 17, 64, 999]), SLOT_BYTES * rng.choice([1, 400, 9999]))
    monkeypatch.setattr(engine_module, "WINDOW_TOKENS", rng.choice([300, 1 << 20]))
    prompts = oracle.dialogue_prompts(seed, dialogues=rng.randint(1, 5), rounds=rng.choice([3, 12]))
    prompts += [prompts[0], GenerationRequest(tokens([9]))]
    rng.shuffle(prompts)
    items, generation = oracle.candidates(prompts, seed, count=2), oracle.settings()

    expected = [oracle.plain_logprob(model, item) for item in items]
    assert oracle.in_order(engine.score(items)) == pytest.approx(expected, abs=1e-3)
    replies = [oracle.plain_greedy(model, prompt, generation) for prompt in prompts]
    assert oracle.in_order(engine.generate(prompts, generation)) == replies


@pytest.mark.parametrize("budget", [7, 1000])
def test_scoring_computes_each_distinct_token_once(budget):
    engine = Engine(make_model(), batch_tokens=budget)
    sizes, items = count_tokens(engine), oracle.candidates(oracle.dialogue_prompts())
    list(engine.score(items))
    assert sum(sizes) == len(Tree.of([item.tokens[:-1] for item in items]))
    assert max(sizes) <= budget


def test_generation_prefills_once_and_drops_finished_replies():
    engine, prompts = Engine(make_model()), oracle.dialogue_prompts(dialogues=1, rounds=6)
    sizes = count_tokens(engine)
    replies = oracle.in_order(engine.generate(prompts, oracle.settings()))
    assert len({len(reply) for reply in replies}) > 1
    probe, prefill = 1, len(prompts[-1].tokens) - 1
    assert sum(sizes) == probe + prefill + sum(map(len, replies))


def test_input_is_read_a_window_at_a_time(monkeypatch):
    monkeypatch.setattr(engine_module, "WINDOW_TOKENS", 100)
    items = iter([Continuation(tokens(range(5, 15)), 5)] * 50)
    next(Engine(make_model()).score(items))
    assert len(list(items)) == 40


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_a_sampled_reply_depends_on_its_seed_alone(architecture, device):
    engine = Engine(make_model(architecture).to(device))
    prompts, generation = oracle.dialogue_prompts(), oracle.settings(**SAMPLING)
    together = oracle.in_order(engine.generate(prompts, generation))
    assert together == [next(engine.generate([prompt], generation))[1] for prompt in prompts]
    reseeded = [prompt._replace(seed=prompt.seed + 1) for prompt in prompts]
    assert together != oracle.in_order(engine.generate(reseeded, generation))


def test_user_tokens_ignore_the_instruction_and_agent_tokens_do_not():
    engine, generation = Engine(make_model()), oracle.settings()
    results = {}
    for role in (Role.USER, Role.AGENT):
        sequences = [
            np.concatenate([tokens(instruction, Role.INSTRUCTION), tokens([20, 21, 22], role)])
            for instruction in ([], [10, 11, 12, 13])
        ]
        scores = oracle.in_order(engine.score(Continuation(s, len(s) - 2) for s in sequences))
        replies = oracle.in_order(engine.generate(map(GenerationRequest, sequences), generation))
        results[role] = abs(scores[0] - scores[1]) < 1e-4, replies[0] == replies[1]
    assert results == {Role.USER: (True, True), Role.AGENT: (False, False)}


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_running_out_of_memory_shrinks_the_batch(architecture, caplog):
    prompts, generation = oracle.dialogue_prompts(dialogues=8), oracle.settings(**SAMPLING)
    items = oracle.candidates(prompts)
    roomy, tight = Engine(make_model(architecture)), Engine(make_model(architecture))

    def limit(_, args):
        if args[0].numel() > 130:
            raise torch.OutOfMemoryError

    tight.model.get_input_embeddings().register_forward_pre_hook(limit)
    replies = oracle.in_order(tight.generate(prompts, generation))
    assert replies == oracle.in_order(roomy.generate(prompts, generation))
    scores = oracle.in_order(tight.score(items))
    assert scores == pytest.approx(oracle.in_order(roomy.score(items)), abs=1e-3)
    assert "Out of memory" in caplog.text


def test_memory_that_never_suffices_is_an_error():
    engine = Engine(make_model())
    engine.model.get_input_embeddings().register_forward_pre_hook(lambda *_: torch.empty(1 << 60))
    with pytest.raises(RunError, match="Out of memory"):
        list(engine.score(oracle.candidates(oracle.dialogue_prompts())))


@pytest.mark.cuda
def test_a_real_gpu_shortage_shrinks_the_cache(caplog):
    engine = Engine(make_model(hidden_size=512, head_dim=128, initializer_range=0.05).cuda())
    prompts, generation = oracle.dialogue_prompts(dialogues=60), oracle.settings(400)
    expected = oracle.in_order(engine.generate(prompts, generation))
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + (150 << 20)
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        assert oracle.in_order(engine.generate(prompts, generation)) == expected
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Out of memory" in caplog.text
