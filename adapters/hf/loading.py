"""What is particular to loading a model that replies."""

import json
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from harness.data.files import read_text
from harness.errors import InputError
from harness.local.loading import Loader

_NO_LIMIT = 1 << 20


def load_config(loader: Loader) -> Any:
    config = loader.config()
    # transformers would load BERT as a causal model, and it would then see each next word.
    is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    if is_encoder and not (config.is_encoder_decoder or getattr(config, "is_decoder", False)):
        raise InputError(f"{loader.files.name} is a text encoder, not a model that can reply.")
    return config


def load_end_ids(loader: Loader, config: Any) -> list[int]:
    """The ids that the checkpoint names as ending a turn."""
    with loader.loading("generation settings"):
        path = loader.files.find("generation_config.json")
        named = json.loads(read_text(path)).get("eos_token_id") if path else None
    found = [named, getattr(config, "eos_token_id", None)]
    return [i for ids in found if ids is not None for i in np.atleast_1d(ids).tolist()]


def load_model(loader: Loader, config: Any, dtype: torch.dtype, device: torch.device) -> Any:
    auto = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    extra: dict[str, Any] = {}
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        extra["attn_implementation"] = "eager"  # the others cannot cap attention scores
    return loader.model(auto, dtype, device, **extra)


def choose_window(wanted: int | None, config: Any, tokenizer: Any) -> int:
    config = config.get_text_config()
    sizes = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len"))
    limit: int = next(filter(None, sizes), None) or min(tokenizer.model_max_length, _NO_LIMIT)
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this length the whole batch switches frequencies, so samples would affect each other.
        limit = rope["original_max_position_embeddings"]
    if wanted and wanted > limit:
        raise InputError(f"--context-window {wanted} is more than this model's {limit} tokens.")
    return wanted or limit
