"""On any forest of sequences, under any budget, the engine equals a plain forward pass."""

import copy
import random
from functools import cache

import pytest
import torch

from harness.adapters.engine import (
    Continuation,
    Engine,
    GenerationRequest,
    PrefixCache,
    Sampler,
    SamplingParams,
    tokens,
)
from harness.adapters.engine import engine as engine_module
from harness.adapters.engine.requests import Budget
from tests.engine import oracle
from tests.engine.test_architectures import PLAIN, TREE
from tests.tiny import VOCABULARY, make_model

ARCHITECTURES = sorted(TREE | PLAIN)
SEEDS = range(2 * len(ARCHITECTURES))
NEAR_TIE = 1e-3


@cache
def reference(architecture):
    return make_model(architecture, **(TREE | PLAIN)[architecture])


def forest(rng):
    """Each sequence grows from any part of an earlier one, or from nothing, or repeats one.

    A small alphabet adds prefixes that are shared by accident. Special ids, padding among them,
    are ordinary tokens here.
    """
    alphabet = rng.choice([range(3), range(4, 8), range(VOCABULARY)])
    longest, sequences = rng.choice([1, 4, 30, 70]), [[]]
    for _ in range(rng.choice([1, 4, 14])):
        parent = rng.choice([sequences[-1], rng.choice(sequences)])
        stem = parent[: rng.choice([len(parent), rng.randint(0, len(parent))])][:200]
        sequences.append(stem + rng.choices(alphabet, k=rng.randint(0 if stem else 1, longest)))
    return rng.sample(sequences[1:], len(sequences) - 1)


@pytest.fixture(params=SEEDS, ids=lambda n: f"{ARCHITECTURES[n % len(ARCHITECTURES)]}-{n}")
def case(request, monkeypatch):
    """A source of randomness, a model, and an engine on a copy of it."""
    rng = random.Random(f"{request.function.__name__} {request.param}")
    model = reference(ARCHITECTURES[request.param % len(ARCHITECTURES)])
    engine = Engine(copy.deepcopy(model))
    size = rng.choice([rng.randint(1, 8), rng.randint(9, 100), 4096])
    engine.budget = Budget(size, cache_bytes=1 << rng.choice([0, 15, 17, 30]))
    monkeypatch.setattr(engine_module, "WINDOW_TOKENS", rng.choice([1, 150, 1 << 20, 1 << 20]))
    return rng, model, engine


def greedy(rng):
    period = rng.choice([2, 5, VOCABULARY])
    return SamplingParams(rng.choice([1, 3, 14]), Sampler(), lambda reply: reply[-1] % period == 1)


@torch.inference_mode()
def assert_greedy(model, prompt, reply, generation):
    """Each token is the likeliest, or as good as tied with it, and the reply ends when it must."""
    logits = model(torch.tensor([prompt + reply[:-1]]), use_cache=False).logits[0, -len(reply) :]
    chosen = logits[range(len(reply)), reply]
    assert (logits.max(dim=1).values - chosen).max() <= NEAR_TIE
    ends = [generation.is_over(reply[:length]) for length in range(1, len(reply) + 1)]
    assert ends == [False] * (len(reply) - 1) + [True]


def test_scores(case):
    rng, model, engine = case
    rows = [row + [rng.randrange(VOCABULARY)] * (len(row) < 2) for row in forest(rng)]
    items = [Continuation(tokens(row), rng.randrange(1, len(row))) for row in rows]
    expected = [oracle.plain_logprob(model, item) for item in items]
    assert oracle.in_order(engine.score(items)) == pytest.approx(expected, abs=1e-3, rel=1e-6)


def test_greedy_replies(case):
    rng, model, engine = case
    prompts, generation = forest(rng), greedy(rng)
    replies = oracle.in_order(
        engine.generate((GenerationRequest(tokens(p)) for p in prompts), generation)
    )
    for prompt, reply in zip(prompts, replies, strict=True):
        assert_greedy(model, prompt, reply, generation)


def test_greedy_replies_with_memories_of_edited_histories(case):
    rng, model, engine = case
    prompts, generation = forest(rng)[:5], greedy(rng)
    caches = [rng.choice([PrefixCache(), PrefixCache(), None]) for _ in prompts]
    for _ in range(3):
        asked = [GenerationRequest(tokens(p), 0, m) for p, m in zip(prompts, caches, strict=True)]
        for index, reply in enumerate(oracle.in_order(engine.generate(asked, generation))):
            assert_greedy(model, prompts[index], reply, generation)
            history = prompts[index] + reply
            kept = rng.choice([history, history[1:], history[: rng.randint(1, len(history))]])
            prompts[index] = kept + oracle.ids(rng, 0, 6)
