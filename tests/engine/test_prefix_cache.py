"""Live conversations, which keep their keys and values between replies."""

import random

import numpy as np
import pytest

from harness.adapters.engine import Engine, GenerationRequest, PrefixCache, Role, tokens
from tests.engine import oracle
from tests.engine.test_batching import count_tokens
from tests.tiny import make_model


def converse(engine, remember, edit=lambda history: history, rounds=4):
    """Five conversations, two of which open alike."""
    rng = random.Random(0)
    histories = [tokens(oracle.ids(rng, 10, 40), Role.INSTRUCTION) for _ in range(4)]
    histories.append(histories[0])
    caches = [PrefixCache() if remember else None for _ in histories]
    for number in range(rounds):
        role = (Role.AGENT, Role.USER)[number % 2]
        histories = [
            np.concatenate([edit(h), tokens(oracle.ids(rng, 1, 9), role)]) for h in histories
        ]
        prompts = [
            GenerationRequest(h, 0, cache) for h, cache in zip(histories, caches, strict=True)
        ]
        for index, reply in engine.generate(prompts, oracle.settings()):
            histories[index] = np.concatenate([histories[index], tokens(reply, role)])
    return [history.tolist() for history in histories]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("budget", [3, 20, 999])
@pytest.mark.parametrize(
    "edit",
    [lambda h: h, lambda h: h[:-3], lambda h: np.delete(h, 5), lambda h: h[1:]],
    ids=["grows", "end rewritten", "middle cut", "start cut"],
)
def test_a_prefix_cache_never_changes_a_reply(edit, budget, device):
    engine = Engine(make_model("mistral", sliding_window=30).to(device), budget)
    assert converse(engine, True, edit) == converse(engine, False, edit)


def test_no_token_of_a_conversation_is_computed_twice():
    engine = Engine(make_model())
    sizes = count_tokens(engine)
    histories = converse(engine, remember=True)
    probes = 4
    assert sum(sizes) - probes <= sum(len(history) - 1 for history in histories)
    assert engine.prefix_cache_share(1) == 2 * (2 * 2 * 2 * 8 * 4) / engine.budget.cache_bytes
