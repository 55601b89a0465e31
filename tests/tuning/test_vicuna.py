"""The papers' 7B path, on a tiny Llama that is saved as Vicuna is."""

import json

import pytest
import torch
from transformers import LlamaConfig

import harness
from harness.adapters.hf.provider import LocalModel
from harness.adapters.tuning.trainer import TrainableBase
from harness.local import footprint
from harness.provider import ModelSpec
from tests.tiny import make_model, save_sentencepiece

from .conftest import QUICK_FLAGS, RUN


@pytest.fixture(scope="module")
def saved_vicuna(tmp_path_factory):
    """Sharded float16 `.bin` weights, a sentencepiece model, and no chat template."""
    folder = tmp_path_factory.mktemp("vicuna")
    save_sentencepiece(folder)
    model = make_model(max_position_embeddings=2048).half()
    model.config.dtype = torch.float16
    model.config.save_pretrained(folder)
    state = model.state_dict()
    shards = {name: f"pytorch_model-0000{n % 2 + 1}-of-00002.bin" for n, name in enumerate(state)}
    for shard in set(shards.values()):
        torch.save({name: state[name] for name in state if shards[name] == shard}, folder / shard)
    index = {"metadata": {}, "weight_map": shards}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    return folder


@pytest.fixture
def vicuna(saved_vicuna, tmp_path):
    entry = f'[models.vicuna]\nmodel = "{saved_vicuna}"\ntemplate = "vicuna"\n'
    (tmp_path / "harness.toml").write_text(entry)
    return saved_vicuna


@pytest.fixture
def seven_b(saved_vicuna, tmp_path):
    """A 7B configuration and a tokenizer, without weights."""
    LlamaConfig(dtype="float16").save_pretrained(tmp_path / "7b")
    for file in saved_vicuna.glob("tokenizer*"):
        (tmp_path / "7b" / file.name).write_bytes(file.read_bytes())
    return tmp_path / "7b"


def first_prompts(cli, flags):
    lines = cli(f"prompts --task personachat --sample --limit 1 {flags}").out.splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("method", ["ft", "midi"])
def test_the_whole_path(vicuna, cli, method, device):
    model = f"--model {method}-vicuna --device {device}"
    run = f"run --task light_unseen --sample --limit 1 --max-new-tokens 4 {model} --json"
    assert "harness train --task light_unseen" in cli(run).err
    trained = cli(f"train --task light_seen {model} {QUICK_FLAGS} --quantize nf4 --json").json
    assert {name.rpartition(".")[2] for name in trained["files"]} == {"safetensors", "json", "txt"}
    result = cli(run).json
    assert (result["model"], result["turns"]) == (f"{method}-vicuna", 4)
    assert "word_f1" in result["metrics"]


def test_midi_has_the_authors_layout_and_ft_has_vicunas(vicuna, cli):
    midi, ft = (first_prompts(cli, f"--model {method}-vicuna")[1] for method in ("midi", "ft"))
    assert midi["prompt"].count("</s><s>") == 4
    assert midi["prompt"].startswith("<s>")
    assert midi["prompt"].endswith("</s><s>")
    assert "USER:" not in midi["prompt"]
    assert ft == first_prompts(cli, "--model vicuna")[1]
    assert [" " + text for text in midi["continuations"]] == ft["continuations"]


def test_a_copy_given_as_the_base_keeps_the_names_template(saved_vicuna, cli):
    trained = cli(f"train --task personachat --model ft-vicuna {QUICK_FLAGS} --base", saved_vicuna)
    assert trained.code == 0
    assert first_prompts(cli, "--model ft-vicuna")[0]["prompt"].endswith("ASSISTANT:")


def test_a_model_that_will_not_fit_is_refused_before_its_weights_are_fetched(
    seven_b, cli, monkeypatch
):
    monkeypatch.setattr(footprint, "room_on", lambda device: 16e9)
    refused = cli(f"{RUN} --device cpu --model 7b")
    assert refused.code == 2
    assert "its weights take 27.0 GB, and cpu has 16.0 GB" in refused.err
    assert "--dtype bfloat16 (13.5 GB) or --quantize nf4 (4.4 GB)" in refused.err
    assert "has no weights" in cli(f"{RUN} --device cpu --model 7b --dtype bfloat16").err
    train = "train --task custom --sample --device cpu --model midi-7b"
    assert "will not fit" in cli(f"{train} --quantize none").err


def test_7b_bases_are_nf4_in_training_and_under_the_papers_protocol(seven_b, vicuna):
    def spec(folder, **options):
        return ModelSpec(model=str(folder), **options)

    assert TrainableBase(spec(seven_b), "midi").nf4
    assert LocalModel(spec(seven_b, protocol="paper")).nf4
    assert not LocalModel(spec(seven_b)).nf4
    assert not LocalModel(spec(seven_b, protocol="paper", quantize="none")).nf4
    assert not LocalModel(spec(vicuna, protocol="paper")).nf4
    assert not TrainableBase(spec(vicuna), "midi").nf4


def test_quantisation_and_protocol_each_make_another_run(tiny_model):
    runs = [
        harness.run("light_seen", tiny_model, sample=True, limit=1, metrics="ppl", **options)
        for options in ({}, {"quantize": "nf4"}, {"protocol": "paper"})
    ]
    assert len({run.path for run in runs}) == 3
    assert len({run.results.metrics["ppl"].value for run in runs}) == 3


@pytest.mark.parametrize("model", ["vicuna", "midi-vicuna"])
def test_the_papers_protocol_caps_the_input_and_says_what_differs(vicuna, tmp_path, cli, model):
    turns = [{"role": "user", "content": "a " * 99}, {"role": "assistant", "content": "i " * 99}]
    record = {"instruction": "the " * 300, "messages": turns}
    (tmp_path / "long.json").write_text(json.dumps([record]))
    shown = cli(f"prompts --task custom --data long.json --model {model} --protocol paper")
    words = shown.json["prompt"].replace("<s>", " ").replace("</s>", " ").split()
    assert (words.count("the"), words.count("a")) == (256, 72)
    assert shown.json["continuations"][0].count("i") == 99
    assert shown.json["truncated"]
    assert "What still differs" in shown.err
