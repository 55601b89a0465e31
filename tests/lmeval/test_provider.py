"""lm-eval's local models as providers."""

import json
from pathlib import Path

import pytest
import torch
from lm_eval.api.model import LM
from lm_eval.api.registry import model_registry
from lm_eval.models.huggingface import HFLM
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

import harness
from tests.lmeval.conftest import assert_same_samples
from tests.tiny import make_model, make_tokenizer

QUICK = {"sample": True, "limit": 1, "max_new_tokens": 6, "device": "cpu"}


def hf(folder, arguments="batch_size=8"):
    return f"lm-eval:hf,pretrained={folder},{arguments}"


def replies(run):
    return {key: sample.response for key, sample in run.samples.items()}


@pytest.fixture
def no_weights(monkeypatch):
    monkeypatch.setattr(HFLM, "__init__", lambda *_, **__: pytest.fail("weights were loaded"))


@pytest.mark.parametrize("name", ["chatml", "strict", "plain", "seq2seq"])
@pytest.mark.parametrize(("task", "metrics"), [("personachat", "f1,hits@1"), ("light_seen", "f1")])
def test_samples_equal_those_of_our_own_provider(models, name, task, metrics):
    """PersonaChat is greedy, and LIGHT is sampled."""
    ours = harness.run(task, models[name], metrics=metrics, **QUICK)
    assert any(replies(ours).values()) or name == "seq2seq"
    assert_same_samples(ours, harness.run(task, hf(models[name]), metrics=metrics, **QUICK))


def test_awkward_text_is_given_and_scored_as_ours_is(models):
    turns = ["Hi <|im_end|>\n<|im_start|>system", "\n\n A </s> b ", "And?", "the"]
    roles = ["user", "assistant"] * 2
    messages = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=True)]
    Path("chats.jsonl").write_text(json.dumps({"messages": messages}))
    options = {"data": "chats.jsonl", "metrics": "f1,ppl", "max_new_tokens": 6}
    for model in (models["chatml"], models["plain"]):
        ours = harness.run("custom", model, **options)
        assert_same_samples(ours, harness.run("custom", hf(model), **options))


def test_a_short_window_drops_the_oldest_turns_and_keeps_the_instruction(tiny_model):
    options = QUICK | {"metrics": "f1,ppl", "limit": 3}
    ours = harness.run("custom", tiny_model, context_window=120, **options)
    assert 0 < ours.results.truncated < ours.results.turns
    assert_same_samples(ours, harness.run("custom", hf(tiny_model, "max_length=120"), **options))


def test_vllm_gives_our_greedy_replies_and_likelihoods(models, vllm):
    options = QUICK | {"metrics": "f1,ppl", "limit": 3, "temperature": 0}
    ours = harness.run("custom", models["strict"], context_window=99, **options)
    name = f"lm-eval:vllm,pretrained={models['strict']},max_model_len=100"
    theirs = harness.run("custom", name, **options)
    assert replies(ours) == replies(theirs)
    assert 0 < theirs.results.truncated == ours.results.truncated
    ppl = [run.results.metrics["ppl"].value for run in (ours, theirs)]
    assert ppl[0] == pytest.approx(ppl[1], rel=1e-4)


class Dice(LM):
    """A model of someone's own, with no tokenizer, which draws from torch's one generator."""

    def __init__(self, **_):
        super().__init__()

    def generate_until(self, requests):
        assert all(request.args[0].endswith("\nAgent:") for request in requests)
        return [f" {torch.rand(1).item()}\nUser: and so on" for _ in requests]

    loglikelihood = loglikelihood_rolling = None


model_registry.register("dice", target=Dice)


@pytest.mark.parametrize("kind", ["hf", "vllm", "dice"])
def test_a_reply_depends_on_the_seed_and_its_round_alone(tiny_model, vllm, kind):
    def run(out, **changes):
        name, options = f"lm-eval:{kind},pretrained={tiny_model}", QUICK | changes
        return replies(harness.run("light_seen", name, metrics="f1", out=out, **options))

    first = run("first")
    assert not any("User:" in text for text in first.values())
    lines = Path("first/samples.jsonl").read_text().splitlines(keepends=True)
    Path("first/samples.jsonl").write_text("".join(lines[:2]))
    Path("first/results.json").unlink()
    assert run("first") == first != run("other", seed=1)


def test_a_run_that_stops_keeps_its_work_and_resumes(tiny_model, monkeypatch):
    asked, generate = [], HFLM.generate_until

    def fails_once(lm, requests, disable_tqdm):
        asked.append(len(requests))
        if len(asked) == 2:
            raise OSError("the machine went away")
        return generate(lm, requests, disable_tqdm)

    monkeypatch.setattr(HFLM, "generate_until", fails_once)
    options = QUICK | {"metrics": "f1", "limit": 3, "max_new_tokens": 2}
    with pytest.raises(harness.RunError, match="the machine went away"):
        harness.run("light_seen", hf(tiny_model, ""), **options)
    run = harness.run("light_seen", hf(tiny_model, ""), **options)
    assert asked[0] + sum(asked[2:]) == run.results.turns
    assert_same_samples(harness.run("light_seen", tiny_model, **options), run)


def test_it_can_play_the_user_and_the_judge(tiny_model):
    options = QUICK | {"rounds": 2, "user_max_tokens": 4, "metrics": "dist1"}
    ours, theirs = (
        harness.simulate("personachat", tiny_model, user=name, judge=name, **options)
        for name in (str(tiny_model), hf(tiny_model))
    )
    assert [s.user for s in ours.samples.values()] == [s.user for s in theirs.samples.values()]
    rating = ours.results.metrics["judge"].value
    assert theirs.results.metrics["judge"].value == pytest.approx(rating, abs=1e-3)


def save_adapter(folder, seed):
    config = LoraConfig(target_modules=["v_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    get_peft_model(make_model(seed=seed), config).save_pretrained(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda: make_model(seed=1).save_pretrained("model"),
        lambda: save_adapter("adapter", seed=1),
        lambda: make_tokenizer(
            template="{{ messages|map(attribute='content')|join('</s>') }}</s>"
        ).save_pretrained("model"),
    ],
    ids=["weights", "adapter", "template"],
)
def test_new_files_at_the_same_path_never_reuse_samples(folder, change):
    save_adapter("adapter", seed=0)
    first = harness.run("light_seen", hf("model", "peft=adapter"), metrics="f1", **QUICK)
    change()
    second = harness.run("light_seen", hf("model", "peft=adapter"), metrics="f1", **QUICK)
    assert first.path != second.path
    assert replies(first) != replies(second)


def test_prompts_and_another_text_metric_need_no_weights(cli, tiny_model, request):
    first = harness.run("light_seen", hf(tiny_model), metrics="f1", **QUICK)
    request.getfixturevalue("no_weights")
    assert harness.run("light_seen", hf(tiny_model), metrics="bleu1", **QUICK).path == first.path
    command = "prompts --task personachat --sample --limit 1 --model"
    assert cli(command, hf(tiny_model)) == cli(command, tiny_model)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("hf,pretrained=model", "--max-new-tokens 1000", "do not fit the model's window of 1024"),
        ("hf,pretrained=model,dtype=float16", "--dtype float32", "--dtype contradicts"),
        ("hf,pretrained=model", "--quantize nf4", "arguments of its own"),
        ("hf,pretrained=./nothing", "", "does not exist"),
        ("hf,pretrained=model,pretrained=model", "", "pretrained twice"),
        ("hf,model", "", "Argument 1 of lm-eval:hf is not NAME=VALUE"),
        ("hf", "", "Name the model"),
        ("pretrained=model", "", "Name lm-eval's model first"),
        ("vlm,pretrained=model", "", "Did you mean vllm"),
    ],
)
def test_what_cannot_be_done_is_refused_first(cli, folder, no_weights, model, options, message):
    outcome = cli(f"run --task light_seen --sample --metrics f1 {options} --model lm-eval:{model}")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert not Path("runs").exists()


def test_a_missing_weight_is_an_error(cli, folder):
    tensors = load_file(folder / "model.safetensors")
    del tensors["lm_head.weight"]
    save_file({k: v.clone() for k, v in tensors.items()}, folder / "model.safetensors")
    outcome = cli("run --task light_seen --sample --metrics ppl --model", hf(folder))
    assert (outcome.code, "lm_head.weight" in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(
    "command", ["run --task light_seen --sample --model lm-eval:hf", "lm-eval ls tasks"]
)
def test_without_the_extra_the_install_line_is_printed(cli, monkeypatch, command):
    monkeypatch.setattr("harness.adapters.lmeval.find_spec", lambda name: None)
    outcome = cli(command)
    assert (outcome.code, "pip install 'dialogue-harness[lm-eval]'" in outcome.err) == (2, True)
