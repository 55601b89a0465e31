"""Local models in a simulation: their memory, and MIDI's user adapter."""

import json
import weakref
from itertools import pairwise
from pathlib import Path

import pytest

import harness
from benchmarks.simulate import WholeHistory, converse
from harness.adapters.engine import Engine, Role
from harness.adapters.engine.tokens import roles_of
from harness.adapters.hf import provider
from harness.adapters.hf.provider import LocalModel
from harness.models.names import resolve
from harness.options import SimulateOptions
from harness.provider import ModelSpec
from tests.engine.test_batching import count_tokens
from tests.estimators.conftest import chat
from tests.estimators.encoders import plain_probabilities
from tests.interactive.conftest import simulate

GREEDY = {"temperature": 0, "user_temperature": 0, "metrics": "dist1"}
SHORT = {"sample": True, "limit": 4, "rounds": 3, "max_new_tokens": 6, "user_max_tokens": 6}


def turns(run):
    return [(sample.user, sample.response) for sample in run.samples.values()]


@pytest.fixture
def prompts(monkeypatch):
    """Each prompt that an engine is given, with how many of its tokens were remembered."""
    from harness.adapters.engine.prefill import Prefill

    seen, generate = [], Engine.generate

    def spy(self, given, settings):
        given = list(given)
        seen.extend((self, prompt, Prefill.of(prompt).known) for prompt in given)
        return generate(self, given, settings)

    monkeypatch.setattr(Engine, "generate", spy)
    return seen


@pytest.mark.parametrize("task", ["topdial", "light_seen"])
def test_greedy_transcripts_equal_generate_on_the_whole_history(task, tiny_model):
    options = SimulateOptions(user=str(tiny_model), **SHORT, **GREEDY)
    local = LocalModel(ModelSpec(model=str(tiny_model)))
    ours = converse(local, task, options)
    assert ours == converse(WholeHistory(local), task, options)
    assert len(set(ours)) == 12


def test_no_token_of_a_history_is_computed_twice(tiny_model):
    local = LocalModel(ModelSpec(model=str(tiny_model)))
    sizes, asked, encode = count_tokens(local.engine), {}, local.encode

    def spy(question, decoding):
        encoded = encode(question, decoding)
        asked[question.request.key[0], question.request.instruction] = len(encoded.prompt)
        return encoded

    local.encode = spy
    converse(local, "topdial", SimulateOptions(user=str(tiny_model), metrics="dist1", **SHORT))
    # A random model's tokens are not those of their own text, so replies count on top.
    replies, probes = 4 * 5 * 6, 6
    assert sum(sizes) <= sum(asked.values()) + replies + probes


def test_cohorts_bound_the_memory_and_change_no_turn(tiny_model, monkeypatch):
    keywords = {"user": str(tiny_model), "metrics": "dist1", **SHORT}
    together = harness.simulate("topdial", tiny_model, out="together", **keywords)
    alive, counts, memory = weakref.WeakSet(), [], provider.PrefixCache

    def counted():
        alive.add(new := memory())
        counts.append(len(alive))
        return new

    monkeypatch.setattr(provider, "PrefixCache", counted)
    monkeypatch.setattr(Engine, "prefix_cache_share", lambda self, length: length)
    alone = harness.simulate("topdial", tiny_model, out="alone", **keywords)
    assert turns(alone) == turns(together)
    assert counts == [1, 2] * 4


def test_one_checkpoint_under_two_names_is_loaded_once(tiny_model, prompts):
    harness.simulate("topdial", tiny_model, user=f"{tiny_model}/.", metrics="dist1", **SHORT)
    assert len({engine for engine, _, _ in prompts}) == 1


def test_a_midi_checkpoint_plays_the_user_with_its_own_adapter(tiny_model, prompts, cli):
    command = "train --task custom --sample --max-steps 1 --out midi --model"
    assert cli(command, f"midi-{tiny_model}").code == 0
    run = harness.simulate("custom", "midi", user="midi", metrics="dist1", **SHORT | {"limit": 1})
    assert "user-instructions:adapter" in run.results.metrics["dist1"].signature
    assert [roles_of(p.tokens)[-1] for _, p, _ in prompts] == [Role.USER, Role.AGENT] * 3
    # Both sides extend one sequence, so each takes over all of the prompt before it.
    for (_, before, _), (_, prompt, known) in pairwise(prompts):
        assert prompt.prefix_cache is before.prefix_cache
        assert known >= len(before.tokens)


def test_the_estimator_reads_the_live_history(estimator, model, guest):
    model("host", lambda request: "i love pizza")
    Path("data.jsonl").write_text(json.dumps(chat("hi", "yes", persona=["i am a nurse."])))
    keywords = {"sample": False, "data": "data.jsonl", "estimator": estimator, "rounds": 2}
    found = simulate("host", "custom", **keywords).results.metrics["consistency"]
    contexts = ["User: question 1", "User: question 1 Agent: i love pizza User: question 2"]
    plain = plain_probabilities(
        estimator, [(f"i am a nurse. {c}", "i love pizza") for c in contexts]
    )
    assert [p.value for p in found.by_round] == pytest.approx(
        [p["consistent"] for p in plain], 1e-5
    )
    assert not found.parts


@pytest.mark.pretrained
def test_a_real_models_transcript_equals_generate():
    sizes = SHORT | {"limit": 1, "rounds": 2, "max_new_tokens": 4, "user_max_tokens": 4}
    options = SimulateOptions(user="smollm2", **sizes, **GREEDY)
    local = LocalModel(resolve("smollm2"))
    ours = converse(local, "personachat", options)
    assert ours == converse(WholeHistory(local), "personachat", options)
    assert all(ours[1])
