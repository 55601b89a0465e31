"""Loads a model's parts with transformers. Nothing that a model brings is run unless asked for."""

import json
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from harness.data.files import read_text
from harness.errors import HarnessError, InputError

from .files import ModelFiles

_NO_LIMIT = 1 << 20


class Loader:
    def __init__(self, files: ModelFiles, trust_remote_code: bool) -> None:
        self.files = files
        self.arguments: dict[str, Any] = {
            "revision": files.revision,
            "trust_remote_code": trust_remote_code,
        }

    def config(self) -> Any:
        with self._loading("configuration"):
            config = AutoConfig.from_pretrained(self.files.name, **self.arguments)
        # transformers would load BERT as a causal model, and it would then see each next word.
        is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        if is_encoder and not (config.is_encoder_decoder or getattr(config, "is_decoder", False)):
            raise InputError(f"{self.files.name} is a text encoder, not a model that can reply.")
        return config

    def tokenizer(self) -> Any:
        with self._loading("tokenizer"):
            tokenizer = AutoTokenizer.from_pretrained(self.files.name, **self.arguments)
        # Without its files, transformers may build a tokenizer that has only special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise InputError(f"{self.files.name} has no tokenizer files.")
        return tokenizer

    def end_ids(self, config: Any) -> list[int]:
        """The ids that the checkpoint names as ending a turn."""
        with self._loading("generation settings"):
            path = self.files.find("generation_config.json")
            named = json.loads(read_text(path)).get("eos_token_id") if path else None
        found = [named, getattr(config, "eos_token_id", None)]
        return [i for ids in found if ids is not None for i in np.atleast_1d(ids).tolist()]

    def model(self, config: Any, dtype: torch.dtype, device: torch.device, **extra: Any) -> Any:
        auto: Any = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        if getattr(config.get_text_config(), "attn_logit_softcapping", None):
            extra["attn_implementation"] = "eager"  # the others cannot cap attention scores
        with self._loading("weights"):
            model, report = auto.from_pretrained(
                self.files.name,
                dtype=dtype,
                device_map=device,
                weights_only=True,
                output_loading_info=True,
                **self.arguments,
                **extra,
            )
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.files.name} lacks {len(missing)} of its weights, such as {missing[0]}. "
                "They would be random."
            )
        return model

    @contextmanager
    def _loading(self, part: str) -> Iterator[None]:
        # Else transformers asks the Hub, in the background, to convert a .bin checkpoint.
        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
        transformers.logging.disable_progress_bar()
        try:
            yield
        except HarnessError:
            raise
        except Exception as error:  # each file format fails with errors of its own
            reason = str(error).strip().partition("\n")[0]
            if "trust_remote_code" in str(error):
                reason = "it brings its own Python code. If you trust it, pass --trust-remote-code."
            elif isinstance(error, pickle.UnpicklingError):
                reason = "the file is damaged, or holds pickled objects, which are never run."
            raise InputError(f"Cannot load the {part} of {self.files.name}: {reason}") from error


def choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if ("cuda:0" if name == "cuda" else name) not in present:
        raise InputError(f"There is no device {name!r} here. Choose from: {', '.join(present)}.")
    return torch.device(name)


def choose_dtype(name: str | None, device: torch.device, config: Any) -> torch.dtype:
    stored = config.dtype if device.type != "cpu" else None
    dtype: torch.dtype = getattr(torch, name) if name else stored or torch.float32
    return dtype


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
