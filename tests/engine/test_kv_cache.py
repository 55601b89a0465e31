"""The cache's layouts. Only float32 can be compared exactly, so it is given bfloat16's products."""

import pytest

from harness.adapters.engine import Engine, GenerationRequest, attention, kv_cache, tokens
from harness.adapters.engine.prefill import Prefill
from harness.adapters.engine.requests import Budget
from harness.adapters.engine.sequences import CacheRow, PrefixGroup
from tests.engine import oracle
from tests.engine.test_prefix_cache import converse
from tests.tiny import make_model


@pytest.fixture
def layouts(monkeypatch):
    """The pool's size, the rows' widths and the number of bands, after each new layout."""
    found, arrange = [], kv_cache.KVCache.arrange

    def watched(cache, plans, size):
        arrange(cache, plans, size)
        found.append((cache.size, cache.widths.tolist(), len(cache.bands)))

    monkeypatch.setattr(kv_cache.KVCache, "arrange", watched)
    return found


@pytest.mark.parametrize("padding", [0, 20, 10_000])
def test_bands_never_change_a_reply(monkeypatch, padding):
    model, prompts, generation = make_model(), oracle.dialogue_prompts(), oracle.settings(40)
    expected = [oracle.plain_greedy(model, prompt, generation) for prompt in prompts]
    engine = Engine(model)
    conversations = converse(engine, remember=False)
    monkeypatch.setattr(attention, "prefers_fused", lambda states: False)
    engine.runner.sizes = engine.runner.sizes._replace(band_padding=padding)
    assert oracle.in_order(engine.generate(prompts, generation)) == expected
    assert converse(engine, remember=True) == conversations


def test_a_short_row_is_not_padded_to_a_long_one(layouts):
    prompts = [
        GenerationRequest(tokens([n + 5] * length)) for n, length in enumerate([900, 20, 21])
    ]
    list(Engine(make_model(max_position_embeddings=1024)).generate(prompts, oracle.settings(2)))
    assert layouts[0][1:] == ([928, 48, 48], 2)


def test_the_pools_stay_within_the_budget(layouts):
    engine, prompts = Engine(make_model()), oracle.dialogue_prompts(dialogues=12)
    engine.budget = Budget(768, 2000 * kv_cache.probe(engine.runner).slot_bytes)
    assert len(list(engine.generate(prompts, oracle.settings(40)))) == len(prompts)
    assert 1 < max(len(widths) for _, widths, _ in layouts) < 12
    assert all(sum(widths) <= size <= 2000 for size, widths, _ in layouts)


def test_a_row_gives_up_the_room_of_a_reply_that_ends_early():
    prompts = [GenerationRequest(tokens([5] * length)) for length in (20, 30)]
    row = CacheRow(PrefixGroup([0, 1], size=30, longest=30), max_num_seqs=2, growth=100)
    assert row.capacity == 240
    prefills = list(map(Prefill.of, prompts))
    for prefill in prefills:
        prefill.states[len(prefill.slots)] = {}
    row.open(prefills)
    row.release(row.running[1])
    assert row.compact(0).kept.tolist() == list(range(19))
    assert row.capacity == 128
