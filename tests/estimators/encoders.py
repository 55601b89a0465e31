"""Tiny encoders with random weights, and a word-level tokenizer for them."""

import json
import re
import shutil
from functools import cache
from importlib.resources import files

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedTokenizerFast,
)

from harness.estimators.probe import PAIRS

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
DEBERTA = {
    "relative_attention": True,
    "position_buckets": 16,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "position_biased_input": False,
    "pooler_hidden_size": 32,
}


@cache
def _vocabulary():
    samples = (files("harness.tasks") / "samples").iterdir()
    text = " ".join([str(PAIRS), *sorted(sample.read_text() for sample in samples)])
    return [*SPECIAL, *sorted(set(re.findall(r"\w+|[^\w\s]", text.lower())))]


def save_encoder(folder, architecture="bert", **overrides):
    backend = Tokenizer(models.WordLevel({w: i for i, w in enumerate(_vocabulary())}, "[UNK]"))
    backend.normalizer = normalizers.Lowercase()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = dict(zip(["pad_token", "unk_token", "cls_token", "sep_token"], SPECIAL, strict=True))
    PreTrainedTokenizerFast(tokenizer_object=backend, **names).save_pretrained(folder)
    settings = {
        "vocab_size": len(_vocabulary()),
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 256,
        "initializer_range": 0.2,
        "pad_token_id": 0,
    }
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, **settings | overrides)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    return folder


def relabelled(model, folder, labels):
    """A copy whose labels have other names. It is a plain model, with no manifest."""
    shutil.copytree(model, folder, ignore=shutil.ignore_patterns("manifest.json"))
    config = json.loads((folder / "config.json").read_text())
    config["id2label"] = dict(enumerate(labels))
    config["label2id"] = {label: index for index, label in enumerate(labels)}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def plain_probabilities(folder, pairs):
    """transformers alone, one pair at a time."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():
        rows = [model(**tokenizer(*pair, return_tensors="pt")).logits[0] for pair in pairs]
    labels = [model.config.id2label[index] for index in range(model.config.num_labels)]
    return [dict(zip(labels, row.softmax(-1).tolist(), strict=True)) for row in rows]


def write_dnli(folder, pairs):
    names = {"entailment": "positive", "neutral": "neutral", "contradiction": "negative"}
    records = [{"label": names[label], "sentence1": a, "sentence2": b} for label, a, b in pairs]
    folder.mkdir(parents=True, exist_ok=True)
    for split in ("train", "dev"):
        (folder / f"dialogue_nli_{split}.jsonl").write_text(json.dumps(records))
    return folder
