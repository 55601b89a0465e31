import shutil
import sys
from pathlib import Path

import pytest
import torch
from transformers import GenerationConfig, T5Config, T5ForConditionalGeneration

from harness.errors import InputError
from harness.metric import Metric
from harness.plugins import registry
from tests.tiny import VOCABULARY, make_tokenizer, save_model

STRICT = (
    "{{ bos_token }}{% for m in messages %}"
    "{% if m.role != loop.cycle('user', 'assistant') %}"
    "{{ raise_exception('Take turns') }}{% endif %}"
    "{{ '[Q] ' + m.content + ' [A]' if m.role == 'user' else ' ' + m.content + '</s>' }}"
    "{% endfor %}"
)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Each has a trap for lm-eval."""
    root = tmp_path_factory.mktemp("models")
    # The tokenizer adds a start token, which the template leaves out.
    chatml = save_model(root / "chatml", adds_start=True)
    GenerationConfig(
        repetition_penalty=3.0, max_new_tokens=50, eos_token_id=[2, *range(300, 340)]
    ).save_pretrained(chatml)
    return {
        "chatml": chatml,
        # The template writes the start token, and refuses a system turn.
        "strict": save_model(root / "strict", template=STRICT, adds_start=True),
        "plain": save_model(root / "plain", "gpt2", template=None),
        "seq2seq": _save_seq2seq(root / "seq2seq"),
    }


def _save_seq2seq(folder):
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 2}
    config = T5Config(vocab_size=VOCABULARY, eos_token_id=2, decoder_start_token_id=0, **sizes)
    T5ForConditionalGeneration(config).save_pretrained(folder)
    make_tokenizer(None).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def no_nli_model(register):
    """PersonaChat's default metrics would download one."""

    def refuse(*_):
        raise InputError("it is not under test.")

    register(registry.METRICS, "c_score", Metric("", refuse))


@pytest.fixture
def folder(tiny_model, tmp_path):
    return Path(shutil.copytree(tiny_model, tmp_path / "model"))


@pytest.fixture
def vllm(tmp_path, monkeypatch):
    """lm-eval's own `vllm` class, on a stand-in for the library."""
    from tests.lmeval import vllm_stand_in

    info = tmp_path / "site" / "vllm-0.8.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: vllm\nVersion: 0.8.0\n")
    monkeypatch.syspath_prepend(info.parent)
    for name in ("vllm", "vllm.lora.request", "vllm.tokenizers"):
        monkeypatch.setitem(sys.modules, name, vllm_stand_in)
    return vllm_stand_in


def assert_same_samples(ours, theirs):
    assert ours.samples.keys() == theirs.samples.keys()
    for key, sample in ours.samples.items():
        other, approximate = theirs.samples[key], {"candidate_logprobs"}
        assert other.model_dump(exclude=approximate) == sample.model_dump(exclude=approximate)
        assert other.candidate_logprobs == pytest.approx(sample.candidate_logprobs, abs=1e-3)
