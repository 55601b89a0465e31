"""Local models, from the outside."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import harness
from harness.adapters.hf import ALIASES
from harness.local.loading import Loader
from tests.tiny import CHATML, make_model, save_model

QUICK = {"sample": True, "limit": 2, "max_new_tokens": 6}


def replies(run):
    return {key: sample.response for key, sample in run.samples.items()}


@pytest.fixture
def folder(tiny_model, tmp_path):
    return Path(shutil.copytree(tiny_model, tmp_path / "model"))


@pytest.fixture
def no_weights(monkeypatch):
    monkeypatch.setattr(Loader, "model", lambda *_, **__: pytest.fail("weights were loaded"))


@torch.inference_mode()
def assert_run_equals_transformers(cli, name, turns, candidates):
    """Recompute a run from the text that `prompts` prints, with transformers alone."""
    options = "--task personachat --sample --limit 1 --max-new-tokens 12 --device cpu --model"
    assert cli(f"run --metrics hits@1,f1 --out run {options}", name).code == 0
    prompts = map(json.loads, cli(f"prompts {options}", name).out.splitlines())
    source = ALIASES[name].model if name in ALIASES else name
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(source)

    def encode(text):
        return tokenizer(text, add_special_tokens=False, return_tensors="pt")["input_ids"]

    pairs = list(zip(prompts, harness.load_run("run").samples.values(), strict=True))
    for shown, sample in pairs[-turns:]:
        prompt = encode(shown["prompt"])
        start = prompt.shape[1]
        for index in range(-candidates, 0):
            ids = encode(shown["prompt"] + shown["continuations"][index])
            logprobs = model(ids).logits[0, start - 1 : -1].log_softmax(-1)
            expected = logprobs.gather(1, ids[0, start:, None]).sum().item()
            assert sample.candidate_logprobs[index] == pytest.approx(expected, abs=1e-3)
            assert sample.candidate_tokens[index] == ids.shape[1] - start
        markers = encode("<|im_end|><|im_start|>")[0].tolist() if tokenizer.chat_template else []
        ends = [tokenizer.eos_token_id, *markers]
        output = model.generate(prompt, do_sample=False, max_new_tokens=12, eos_token_id=ends)
        text = tokenizer.decode(output[0, start:], skip_special_tokens=True)
        assert sample.response == (text if tokenizer.chat_template else text.split("\n")[0]).strip()


@pytest.mark.parametrize("template", [CHATML, None])
def test_a_tiny_model_equals_transformers(cli, tmp_path, template):
    folder = save_model(tmp_path / "model", template=template, adds_start=True)
    assert_run_equals_transformers(cli, str(folder), turns=4, candidates=20)


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["smollm2", "distilbert/distilgpt2"])
def test_a_real_model_equals_transformers(cli, name):
    assert_run_equals_transformers(cli, name, turns=2, candidates=2)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_limit_and_batch_size_leave_each_sample_the_same(tiny_model, device):
    options = QUICK | {"metrics": "word_f1,ppl", "device": device}
    small = harness.run("light_seen", tiny_model, batch_tokens=50, **options)
    large = harness.run("light_seen", tiny_model, **options | {"limit": 5})
    assert replies(small).items() <= replies(large).items()
    for key, sample in small.samples.items():
        other = large.samples[key].candidate_logprobs
        assert sample.candidate_logprobs == pytest.approx(other, abs=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"temperature": 0},
        {"top_k": 3},
        {"max_new_tokens": 5},
        {"template": "vicuna"},
        {"dtype": "bfloat16"},
        {"context_window": 900},
        {"instructions": "other.jinja"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_setting_never_reuses_samples(tiny_model, change):
    Path("other.jinja").write_text("You are {{ agent.name }}.")
    options = QUICK | {"metrics": "f1"}
    first = harness.run("light_seen", tiny_model, **options)
    assert harness.run("light_seen", tiny_model, **options | change).path != first.path
    with pytest.raises(harness.InputError, match="holds a different run"):
        harness.run("light_seen", tiny_model, out=first.path, **options | change)


def test_new_weights_at_the_same_path_never_reuse_samples(folder):
    first = harness.run("light_seen", folder, metrics="f1", **QUICK)
    make_model(seed=1).save_pretrained(folder)
    second = harness.run("light_seen", folder, metrics="f1", **QUICK)
    assert first.path != second.path
    assert replies(first) != replies(second)


def test_another_text_metric_needs_no_weights(tiny_model, request):
    first = harness.run("light_seen", tiny_model, metrics="f1", **QUICK)
    request.getfixturevalue("no_weights")
    second = harness.run("light_seen", tiny_model, metrics="bleu1", **QUICK)
    assert (second.path, list(second.results.metrics)) == (first.path, ["f1", "bleu1"])


def test_truncation_is_counted_and_said(cli, tiny_model):
    outcome = cli(
        "run --task custom --sample --metrics ppl --max-new-tokens 9 --context-window 120 --json",
        "--model",
        tiny_model,
    )
    assert 0 < outcome.json["truncated"] < outcome.json["turns"]
    assert f"{outcome.json['truncated']} turns had part of their prompt cut" in outcome.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metrics f1 --max-new-tokens 1000", "do not fit the model's window of 1024"),
        ("--metrics f1 --context-window 5000", "more than this model's 1024"),
        ("--metrics hits@1", "needs candidate replies"),
        ("--metrics succ", "target topic"),
        ("--device cuda:9", "no device 'cuda:9'"),
    ],
)
def test_what_cannot_be_done_is_refused_first(cli, tiny_model, no_weights, options, message):
    outcome = cli(f"run --task light_seen --sample {options} --model", tiny_model)
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert not Path("runs").exists()


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def with_pickle(folder):
    (folder / "model.safetensors").unlink()
    torch.save({"x": Payload()}, folder / "pytorch_model.bin")


def with_code(folder):
    (folder / "own.py").write_text("open('ran', 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))


def without_a_tensor(folder):
    tensors = load_file(folder / "model.safetensors")
    del tensors["lm_head.weight"]
    save_file({k: v.clone() for k, v in tensors.items()}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (with_pickle, "pickled objects"),
        (with_code, "--trust-remote-code"),
        (without_a_tensor, "lm_head.weight"),
        (lambda f: (f / "model.safetensors").write_bytes(b"\x10\0\0"), "Cannot load the weights"),
        (lambda f: (f / "model.safetensors").unlink(), "has no weights"),
        (lambda f: [p.unlink() for p in f.glob("tokenizer*")], "tokenizer"),
        (lambda f: (f / "config.json").write_text('{"model_type": "bert"}'), "text encoder"),
        (lambda f: (f / "config.json").unlink(), "config.json"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_bad_model_folder_is_refused_and_nothing_in_it_runs(cli, folder, damage, message):
    damage(folder)
    outcome = cli("run --task light_seen --sample --metrics f1 --model", folder)
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert not Path("ran").exists()


@pytest.mark.parametrize("metric", ["f1", "ppl"])
def test_a_model_that_gives_nan_gets_no_score(cli, folder, metric):
    model = make_model()
    model.lm_head.weight.data[7] = torch.nan
    model.save_pretrained(folder)
    outcome = cli(f"run --task light_seen --sample --out run --metrics {metric} --model", folder)
    assert (outcome.code, outcome.out) == (3, "")
    assert not Path("run/results.json").exists()
