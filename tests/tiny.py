"""Tiny models with random weights, and a tokenizer for them."""

import json
from functools import cache
from importlib.resources import files

import sentencepiece
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY = 600
SPECIAL = ["<pad>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@cache
def _trained():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    samples = files("harness.tasks") / "samples"
    texts = [(samples / name).read_text() for name in ("light.jsonl", "personachat_original.txt")]
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer.to_str()


def make_tokenizer(template=CHATML, adds_start=False):
    backend = Tokenizer.from_str(_trained())
    if adds_start:
        backend.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="</s>",
        chat_template=template,
    )


def make_config(architecture="llama", **overrides):
    """Weights are large, so that outputs depend strongly on every position and mask."""
    settings = {
        "vocab_size": VOCABULARY,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 1024,
        "initializer_range": 0.3,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    } | overrides
    return AutoConfig.for_model(
        architecture, **{name: value for name, value in settings.items() if value is not ...}
    )


def build(auto, config, seed=0):
    torch.manual_seed(seed)
    model = auto.from_config(config, attn_implementation="eager").eval()
    for name, weight in model.named_parameters():
        if name.endswith("A_log"):  # else a recurrent state would fade within a token or two
            weight.data -= 5
    return model


def make_model(architecture="llama", seed=0, **overrides):
    return build(AutoModelForCausalLM, make_config(architecture, **overrides), seed)


def save_model(folder, architecture="llama", template=CHATML, adds_start=False, **overrides):
    make_model(architecture, **overrides).save_pretrained(folder)
    make_tokenizer(template, adds_start).save_pretrained(folder)
    return folder


def save_sentencepiece(folder, trainer=None, **settings):
    """Train a SentencePiece model as Llama's was, and save it as Vicuna's is. Gives the model."""
    text = (files("harness.tasks") / "samples/personachat_original.txt").read_text()
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(text.replace("|", "\n").splitlines()),
            model_writer=file,
            model_type="bpe",
            vocab_size=VOCABULARY,
            byte_fallback=True,
            normalization_rule_name="identity",
            minloglevel=2,
            **{"remove_extra_whitespaces": False} | (trainer or {}),
        )
    tokens = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    usual = {
        name: {"__type": "AddedToken", "content": token, "normalized": True}
        for name, token in tokens.items()
    } | {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(usual | settings))
    return sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
