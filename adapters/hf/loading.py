"""Loads a language model that can reply, and reads its window and its end tokens."""

import json
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from transformers import BitsAndBytesConfig

from harness.data.files import read_text
from harness.errors import InputError
from harness.local.device import choose_device, choose_dtype
from harness.local.files import ModelFiles
from harness.local.footprint import Footprint
from harness.local.loading import Loader, import_bitsandbytes
from harness.provider import ModelSpec

_NO_LIMIT = 1 << 20


class Pretrained:
    """A transformers model's configuration, precision and weights, each loaded when needed."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.device = spec, choose_device(spec.device)

    @cached_property
    def loader(self) -> Loader:
        return Loader(ModelFiles(self.spec.model, self.spec.revision), self.spec.trust_remote_code)

    @cached_property
    def config(self) -> Any:
        config, name = self.loader.config(), self.loader.files.name
        # transformers would load BERT as a causal model, and it would then see each next word.
        is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        if is_encoder and not (config.is_encoder_decoder or getattr(config, "is_decoder", False)):
            raise InputError(f"{name} is a text encoder, not a model that can reply.")
        return config

    @cached_property
    def dtype(self) -> torch.dtype:
        return choose_dtype(self.spec.dtype, self.device, self.config)

    @cached_property
    def footprint(self) -> Footprint:
        config, trusted = deepcopy(self.config), self.spec.trust_remote_code
        with self.loader.loading("architecture"), torch.device("meta"):
            return Footprint.of(self._auto_class().from_config(config, trust_remote_code=trusted))

    @cached_property
    def nf4(self) -> bool:
        if self.spec.quantize:
            return self.spec.quantize == "nf4"
        return self.spec.protocol == "paper" and self.footprint.is_large

    @cached_property
    def weights(self) -> str:
        """A hash of the weights. They are downloaded only if there is room to load them."""
        if self.nf4:
            _quantization(self.dtype)
        if not hasattr(self.config, "quantization_config"):  # else only its files tell its size
            self.footprint.require_room(self.spec.model, self.dtype, self.nf4, self.device)
        return self.loader.files.fingerprint

    def load_model(self) -> Any:
        extra: dict[str, Any] = {}
        if self.nf4:
            extra["quantization_config"] = _quantization(self.dtype)
        if getattr(self.config.get_text_config(), "attn_logit_softcapping", None):
            extra["attn_implementation"] = "eager"  # the others cannot cap attention scores
        model = self.loader.model(self._auto_class(), self.dtype, self.device, **extra)
        for module in model.modules():
            # bitsandbytes would switch, at the first evaluation, to a CPU kernel that rounds to
            # bfloat16 whatever the dtype, and that has no gradient.
            if hasattr(module, "support_avx512bf16_for_cpu"):
                module.support_avx512bf16_for_cpu = False
        return model

    def _auto_class(self) -> Any:
        if self.config.is_encoder_decoder:
            return transformers.AutoModelForSeq2SeqLM
        kind = type(self.config)
        is_causal = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        if not is_causal and kind in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return transformers.AutoModelForImageTextToText
        return transformers.AutoModelForCausalLM


def load_end_ids(loader: Loader, config: Any) -> list[int]:
    """Return the ids that the checkpoint names as ending a turn."""
    with loader.loading("generation settings"):
        path = loader.files.find("generation_config.json")
        named = json.loads(read_text(path)).get("eos_token_id") if path else None
    parts = config, config.get_text_config(decoder=True)
    found = [named, *(getattr(part, "eos_token_id", None) for part in parts)]
    return [i for ids in found if ids is not None for i in np.atleast_1d(ids).tolist()]


def _quantization(dtype: torch.dtype) -> BitsAndBytesConfig:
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
