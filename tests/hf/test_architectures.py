"""Today's checkpoints load from their folders, take the tree, and can be tuned."""

import pytest
import torch
from safetensors.torch import load_file

import harness
from harness.adapters.hf.provider import LocalModel
from harness.local import loading
from harness.local.device import choose_dtype
from harness.provider import ModelSpec
from tests.engine import oracle
from tests.engine.architectures import WRAPPED, make
from tests.tiny import make_tokenizer


def saved(architecture, folder):
    model = make(architecture)
    model.save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return model


@pytest.mark.parametrize("architecture", WRAPPED)
def test_a_multimodal_checkpoint_scores_text_on_the_tree(architecture, tmp_path):
    model = saved(architecture, tmp_path)
    local = LocalModel(ModelSpec(model=str(tmp_path), device="cpu"))
    items = oracle.candidates(oracle.dialogue_prompts(dialogues=1), count=1)
    assert local.identity().weights
    assert local.engine.runner
    expected = [oracle.plain_logprob(model, item) for item in items]
    assert oracle.in_order(local.engine.score(items)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("method", "architecture"), [("midi", "gemma3"), ("midi", "gemma4"), ("ft", "qwen3_5")]
)
def test_tuning_adapts_the_text_tower_alone(method, architecture, tmp_path, cli):
    saved(architecture, base := tmp_path / "base")
    brief = "--task personachat --sample --limit 1"
    train = f"train {brief} --max-steps 2 --learning-rate 0.01 --gradient-checkpointing --out tuned"
    outcome = cli(f"{train} --model {method}-{base}")
    assert outcome.code == 0, outcome.err
    weights = load_file(min((tmp_path / "tuned").rglob("adapter_model.safetensors")))
    assert not [name for name in weights if "vision" in name]
    assert all(weight.abs().max() > 0 for weight in weights.values())
    runs = [
        harness.run("personachat", model, sample=True, limit=1, metrics=["ppl"])
        for model in (str(base), "tuned")
    ]
    before, after = (run.results.metrics["ppl"].value for run in runs)
    assert after < before


def test_mistral_common_is_never_asked_to_stand_in_for_the_tokenizer(tiny_model, monkeypatch):
    asked, load = [], loading.AutoTokenizer.from_pretrained

    def spy(name, **keywords):
        asked.append(keywords["mistral_format"])
        return load(name, **keywords)

    monkeypatch.setattr(loading.AutoTokenizer, "from_pretrained", spy)
    LocalModel(ModelSpec(model=str(tiny_model))).load_tokenizer()
    assert asked == [False]


def test_a_checkpoint_s_dtype_may_be_that_of_its_text_tower():
    config = make("qwen3_5").config
    config.dtype, config.text_config.dtype = None, torch.bfloat16
    assert choose_dtype(None, torch.device("cuda"), config) == torch.bfloat16
