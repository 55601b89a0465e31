"""The tokens of Llama-class models, against the `sentencepiece` library itself."""

import json
import re
from importlib.resources import files
from pathlib import Path

import pytest
from tokenizers import normalizers
from transformers import AutoTokenizer

from harness.adapters.engine.tokens import ids_of
from harness.adapters.hf.provider import LocalModel
from harness.adapters.hf.vocabulary import Vocabulary
from harness.adapters.tuning.examples import make_examples
from harness.adapters.tuning.settings import Tuning
from harness.adapters.tuning.trainer import TrainableBase
from harness.adapters.tuning.tuned import TunedModel
from harness.dialogue import Dialogue, Request, Turn
from harness.provider import Decoding, LikelihoodRequest, ModelSpec
from harness.training.checkpoint import Checkpoint
from tests.hf.test_prompts import STRICT
from tests.tiny import make_model, make_tokenizer, save_model, save_sentencepiece

from .conftest import train

RELEASED = Path(__file__).parent / "released"
"""A tiny base, two checkpoints that the first release trained on it, and what it measured."""

HISTORY = (Turn("user", "hi"), Turn("agent", "hello there"), Turn("user", "how are you"))
QUESTION = LikelihoodRequest(Request(("d", 2), "Be kind.", HISTORY), ("i am well",))
VICUNA = "<s>Be kind. USER: hi ASSISTANT: hello there</s>USER: how are you ASSISTANT: i am well</s>"
MIDI = "<s>Be kind.</s><s>hi</s><s>hello there</s><s>how are you</s><s>i am well</s>"


def save(folder, **settings):
    """Gives a function that encodes a text as SentencePiece does, piece by piece."""
    make_model().save_pretrained(folder)
    model, special = save_sentencepiece(folder, **settings), {"<s>": [1], "</s>": [2]}
    return lambda text: [
        i for piece in re.split("(</?s>)", text) for i in special.get(piece) or model.encode(piece)
    ]


def spec(folder, template="vicuna"):
    return ModelSpec(model=str(folder), template=template)


def scored(model):
    return model.encode(QUESTION, Decoding()).continuations[0].tokens.tolist()


def keeps_stock_tokens(folder):
    used = LocalModel(spec(folder)).prompt_settings()["tokenizer"]
    return used == Vocabulary(AutoTokenizer.from_pretrained(folder)).fingerprint()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"legacy": True},
        {"trainer": {"remove_extra_whitespaces": True}},
        {"trainer": {"add_dummy_prefix": False}},
    ],
    ids=str,
)
def test_evaluation_has_sentencepieces_tokens(tmp_path, settings):
    encode, model = save(tmp_path, **settings), LocalModel(spec(tmp_path))
    assert scored(model) == encode(VICUNA)
    prompt = model.encode(QUESTION, Decoding()).prompt.tolist()
    assert prompt == encode(VICUNA.removesuffix(" i am well</s>"))
    texts = ["<s> a space first</s>\nline", "two  spaces </s><s>é 你好", "</s></s> "]
    texts += (files("harness.tasks") / "samples/custom.jsonl").read_text().splitlines()
    assert model.encoder.vocabulary.encode(texts) == [*map(encode, texts)]


@pytest.mark.parametrize(
    ("method", "text", "settings"),
    [("ft", VICUNA, {}), ("midi", MIDI, {}), ("midi", MIDI, {"legacy": False})],
    ids=["ft", "midi", "midi on any base"],
)
def test_training_and_its_checkpoint_have_sentencepieces_tokens(tmp_path, method, text, settings):
    base = tmp_path / "base"
    expected = save(base, **settings)(text)
    dialogue = Dialogue("d", "Be kind.", (*HISTORY, Turn("agent", "i am well")))
    [example] = make_examples([dialogue], TrainableBase(spec(base), method), Tuning())
    assert ids_of(example.targets[-1].tokens).tolist() == expected
    checkpoint = train(f"{method}-{base}", template="vicuna", limit=2, max_steps=1)
    trained = TunedModel(checkpoint, ModelSpec(model="trained"), None)
    assert scored(trained) == example.targets[-1].tokens.tolist()


def test_makers_who_trained_without_legacy_keep_their_tokens(tmp_path):
    encode = save(tmp_path, legacy=False)
    assert scored(LocalModel(spec(tmp_path))) != encode(VICUNA)
    assert keeps_stock_tokens(tmp_path)
    AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)  # now with tokenizer.json
    assert keeps_stock_tokens(tmp_path)


def test_the_stored_pipeline_wins_over_legacy_as_for_llama_2(tmp_path):
    encode = save(tmp_path, legacy=False, chat_template=STRICT)
    backend = AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer
    marks = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    backend.normalizer, backend.pre_tokenizer = normalizers.Sequence(marks), None
    backend.save(str(tmp_path / "tokenizer.json"))
    text = "<s>[Q] Be kind.\n\nhi [A] hello there</s>[Q] how are you [A] i am well</s>"
    assert scored(LocalModel(spec(tmp_path, None))) == encode(text)


def test_a_byte_level_tokenizer_of_llamas_class_keeps_its_tokens(tmp_path):
    path = save_model(tmp_path) / "tokenizer_config.json"
    settings = {"tokenizer_class": "LlamaTokenizerFast", "legacy": True}
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    assert scored(LocalModel(spec(tmp_path))) == make_tokenizer()(VICUNA[3:]).input_ids
    assert keeps_stock_tokens(tmp_path)


@pytest.mark.parametrize("name", ["ft-vicuna", "midi-vicuna"])
def test_a_released_checkpoint_keeps_its_tokens_and_its_runs(name):
    then = json.loads((RELEASED / "measured.json").read_text())[name]
    model = TunedModel(Checkpoint(RELEASED / name), ModelSpec(model=name), spec(RELEASED / "base"))
    [(_, found)] = model.likelihoods([QUESTION], Decoding())
    assert " ".join(map(str, scored(model))) == then["tokens"]
    assert found.logprobs == pytest.approx([then["logprob"]], abs=1e-3)
    assert model.identity().model_dump() == then["identity"]


def test_a_model_whose_tokens_changed_does_not_reuse_its_runs():
    then = json.loads((RELEASED / "measured.json").read_text())["base"]
    model = LocalModel(spec(RELEASED / "base"))
    assert " ".join(map(str, scored(model))) != then["tokens"]
    assert model.identity().model_dump() != then["identity"]
