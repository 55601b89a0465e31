"""Templates whose generation prompt is not what stands before a finished reply."""

import json
from pathlib import Path

import pytest

import harness
from harness.adapters.hf.provider import LocalModel
from harness.adapters.tuning.examples import make_examples
from harness.adapters.tuning.settings import Tuning
from harness.adapters.tuning.trainer import TrainableBase
from harness.dialogue import Dialogue, Request, Turn
from harness.provider import Decoding, LikelihoodRequest, ModelSpec
from tests.thinkers import (
    EMPTY,
    FINAL,
    HARMONY,
    OPENED,
    OPENED_TRANSCRIPT,
    chatml,
    save_thinker,
    script,
)

HISTORY = (Turn("user", "hi"), Turn("agent", "hello"), Turn("user", "well?"))
REQUEST = Request(("d", 2), "Be kind.", HISTORY)
GEMMA = "<|channel>thought\n<channel|>"
THOUGHT = "Hm.\n\nUser: hi\nUSER: no <|im_start|>So.\n"
ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant" + FINAL

LAYOUTS = {
    "harmony": (HARMONY, f"<|start|>assistant{FINAL}", "<|return|>"),
    "empty block": (chatml(EMPTY, EMPTY), f"assistant\n{EMPTY}", "<|im_end|>"),
    "block when finished": (chatml(finished=EMPTY), f"assistant\n{EMPTY}", "<|im_end|>"),
    "opened": (OPENED, f"assistant\n{EMPTY}", "<|im_end|>"),
    "opened, then closed": (chatml("<think>\n", EMPTY), f"assistant\n{EMPTY}", "<|im_end|>"),
    "empty channel": (chatml(GEMMA), f"assistant\n{GEMMA}", "<|im_end|>"),
    "opened channel": (chatml("<|channel>thought\n"), f"assistant\n{GEMMA}", "<|im_end|>"),
}
SCRIPTS = {
    "harmony": (HARMONY, "Hello there.<|return|>more"),
    "harmony's other end": (HARMONY, "Hello there.<|end|>more"),
    "harmony, thinking": (HARMONY, f"{ANALYSIS}Hello there.<|end|>more"),
    "opened": (OPENED, f"{THOUGHT}</think>\n\nHello there.<|im_end|>more"),
    "opened transcript": (OPENED_TRANSCRIPT, f"{THOUGHT}</think>\n\nHello there.\n\nUser: more"),
    "unasked": (None, f" <think>\n{THOUGHT}</think>\n\nHello there.\nUser: more"),
    "channel": (chatml(GEMMA), f"<|channel>thought\n{THOUGHT}<channel|>Hello there.<|im_end|>"),
}


def write_dialogue():
    turns = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Hello there."}]
    Path("one.jsonl").write_text(json.dumps({"system": "Be kind.", "messages": turns}))


def run(model, **options):
    write_dialogue()
    found = harness.run("custom", str(model), data="one.jsonl", metrics="f1", **options)
    [sample] = found.samples.values()
    return sample


@pytest.mark.parametrize(("template", "before", "end"), LAYOUTS.values(), ids=LAYOUTS)
def test_only_the_reply_and_its_end_are_scored_and_trained_on(tmp_path, template, before, end):
    tokenizer, spec = save_thinker(tmp_path, template), ModelSpec(model=str(tmp_path))
    [(ids, start)] = (
        LocalModel(spec).encode(LikelihoodRequest(REQUEST, ("yes",)), Decoding()).continuations
    )
    assert tokenizer.decode(ids[:start]).endswith(before)
    assert tokenizer.decode(ids[start:]) == "yes" + end

    trainable = TrainableBase(spec, "ft")
    dialogue = Dialogue("d", "Be kind.", (*HISTORY, Turn("agent", "yes")))
    target = make_examples([dialogue], trainable, Tuning())[0].targets[-1]
    assert (target.tokens.tolist(), target.start) == (ids.tolist(), start)
    asked = trainable.encode(LikelihoodRequest(REQUEST, ()), Decoding()).prompt
    assert asked.tolist() == ids[:start].tolist()


@pytest.mark.parametrize(("template", "before", "end"), LAYOUTS.values(), ids=LAYOUTS)
def test_prompts_shows_the_templates_text_in_the_prompt(tmp_path, cli, template, before, end):
    save_thinker(tmp_path / "m", template)
    write_dialogue()
    shown = cli("prompts --task custom --data one.jsonl --model ./m").json
    assert shown["prompt"].endswith(before)
    assert shown["continuations"] == ["Hello there." + end]


def test_midi_keeps_harmonys_turns(tmp_path):
    save_thinker(tmp_path, HARMONY)
    layout = TrainableBase(ModelSpec(model=str(tmp_path)), "midi").encoder.layout
    assert (layout.agent, layout.end) == (f"<|start|>assistant{FINAL}", "<|end|>")


@pytest.mark.parametrize("architecture", ["llama", "bloom"], ids=["tree", "plain"])
@pytest.mark.parametrize(("template", "text"), SCRIPTS.values(), ids=SCRIPTS)
def test_a_run_gets_the_reply_without_the_thought(monkeypatch, template, text, architecture):
    script(monkeypatch, save_thinker(Path("m"), template, architecture=architecture), text)
    sample = run("./m")
    assert (sample.response, sample.cut_short) == ("Hello there.", False)
    assert ("Hm." in (sample.reasoning or "")) == ("Hm." in text)


@pytest.mark.parametrize(("thought", "response"), [(100, "Hello there."), (600, None)])
def test_a_long_thought_gets_the_room_that_the_window_has(monkeypatch, thought, response):
    tokenizer = save_thinker(Path("m"), OPENED, max_position_embeddings=512)
    script(monkeypatch, tokenizer, "i" + " i" * thought + "</think>Hello there.<|im_end|>")
    sample = run("./m", max_new_tokens=20)
    assert (sample.response, bool(sample.failure)) == (response, not response)


def test_a_limit_beyond_the_window_shrinks_and_keeps_the_last_turn(tmp_path, monkeypatch):
    script(monkeypatch, save_thinker(tmp_path, OPENED, max_position_embeddings=128), "")
    model, decoding = LocalModel(ModelSpec(model=str(tmp_path))), Decoding(max_new_tokens=4096)
    requests = [REQUEST, Request(("e", 1), "", HISTORY[:1]), REQUEST]
    replies = dict(model.reply(requests, decoding))
    for index, request in enumerate(requests):
        encoded = model.encode(LikelihoodRequest(request, ()), decoding)
        assert request.history[-1].text in encoded.text
        assert replies[index].text == "<think>\n" + "." * (128 - len(encoded.prompt))
        assert replies[index].cut_short


def test_an_ordinary_template_keeps_the_key_of_its_stored_runs(tiny_model):
    assert (
        LocalModel(ModelSpec(model=str(tiny_model))).prompt_settings()["template"]
        == "63cba7184a7a59ad"
    )
