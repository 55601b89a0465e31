"""Hybrids reuse a prefix's recurrent state, and no budget or batch changes what they give."""

import copy
import random

import numpy as np
import pytest

from harness.adapters.engine import Continuation, Engine, GenerationRequest, PrefixCache, tokens
from harness.adapters.engine.requests import Budget
from harness.adapters.engine.tree import Tree
from harness.adapters.engine.tree_attention import slices, tree_for
from tests.engine import oracle
from tests.engine.architectures import make
from tests.engine.test_batching import count_tokens

HYBRIDS = ["lfm2", "qwen3_5_text"]


@pytest.mark.parametrize("architecture", HYBRIDS)
@pytest.mark.parametrize("budget", [Budget(5, 1), Budget(70, 60_000), Budget(999, 1 << 30)])
def test_any_budget_equals_a_plain_forward_pass(architecture, budget):
    model = make(architecture)
    engine = Engine(copy.deepcopy(model))
    engine.budget = budget
    prompts = oracle.dialogue_prompts(budget.tokens, dialogues=2, rounds=6)
    long = tokens(oracle.ids(random.Random(0), 150, 150))
    prompts += [prompts[0], GenerationRequest(tokens([9])), GenerationRequest(long)]
    items, generation = oracle.candidates(prompts, count=2), oracle.settings(4)

    expected = [oracle.plain_logprob(model, item) for item in items]
    assert oracle.in_order(engine.score(items)) == pytest.approx(expected, abs=1e-3)
    replies = [oracle.plain_greedy(model, prompt, generation) for prompt in prompts]
    assert oracle.in_order(engine.generate(prompts, generation)) == replies


def test_each_distinct_token_is_computed_once_and_replies_share_steps():
    engine, prompts = Engine(make("qwen3_5_text")), oracle.dialogue_prompts()
    sizes, items = count_tokens(engine), oracle.candidates(prompts)
    list(engine.score(items))
    assert sum(sizes) == len(Tree.of([item.tokens[:-1] for item in items]))
    sizes.clear()
    list(engine.generate(prompts, oracle.settings()))
    assert len(prompts) in sizes


@pytest.mark.parametrize("architecture", HYBRIDS)
@pytest.mark.parametrize("budget", [7, 999])
@pytest.mark.parametrize(
    ("edit", "is_reused"),
    [(lambda h: h, True), (lambda h: np.delete(h, -10), True), (lambda h: h[1:], False)],
    ids=["grows", "end rewritten", "start cut"],
)
def test_a_live_conversation_goes_on_from_its_state(architecture, budget, edit, is_reused):
    engine = Engine(make(architecture), budget)
    sizes = count_tokens(engine)

    def converse(caches):
        rng = random.Random(0)
        histories = [tokens(oracle.ids(rng, 60, 70)) for _ in caches]
        sizes.clear()
        for _ in range(3):
            histories = [np.append(edit(h), tokens(oracle.ids(rng, 1, 9))) for h in histories]
            prompts = map(GenerationRequest, histories, [0, 0], caches, strict=True)
            for index, reply in list(engine.generate(prompts, oracle.settings(3))):
                histories[index] = np.append(histories[index], tokens(reply))
        return [history.tolist() for history in histories], sum(sizes)

    (kept, few), (plain, many) = converse([PrefixCache(), PrefixCache()]), converse([None, None])
    assert kept == plain
    assert (few < 0.7 * many) == is_reused


def test_a_long_dialogue_holds_few_states_at_once():
    runner = Engine(make("lfm2")).runner
    # In the order of ids, every round's side branch would come after all later rounds.
    items = [Continuation(tokens([5] * length + [9, 9]), 1) for length in range(1, 60)]
    held = []
    for piece in slices(runner, tree_for(runner, [item.tokens for item in items]), 16):
        piece.run()
        held.append(len(piece.states))
    assert max(held) <= 2
