"""What is particular to loading a model that replies."""

import json
from copy import deepcopy
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, BitsAndBytesConfig

from harness.data.files import read_text
from harness.errors import InputError
from harness.local.bitsandbytes import import_bitsandbytes
from harness.local.footprint import Footprint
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


def measure(loader: Loader, config: Any) -> Footprint:
    trusted = loader.arguments["trust_remote_code"]
    with loader.loading("architecture"), torch.device("meta"):
        return Footprint.of(_auto(config).from_config(deepcopy(config), trust_remote_code=trusted))


def quantization(dtype: torch.dtype) -> BitsAndBytesConfig:
    if not import_bitsandbytes():
        raise InputError(
            "NF4 needs bitsandbytes: pip install 'dialogue-harness[nf4]', or pass --quantize none."
        )
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
        bnb_4bit_quant_storage=dtype,  # FSDP shards only weights that are stored alike
    )


def load_model(
    loader: Loader, config: Any, dtype: torch.dtype, device: torch.device, nf4: bool = False
) -> Any:
    extra: dict[str, Any] = {"quantization_config": quantization(dtype)} if nf4 else {}
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        extra["attn_implementation"] = "eager"  # the others cannot cap attention scores
    model = loader.model(_auto(config), dtype, device, **extra)
    for module in model.modules():
        # bitsandbytes would switch, at the first evaluation, to a CPU kernel that rounds to
        # bfloat16 whatever the dtype, and that has no gradient.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    return model


def _auto(config: Any) -> Any:
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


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
