"""Loads the tokenizer and the weights of a BART or LMEDR model."""

from functools import cached_property
from typing import Any

import torch
from transformers import AddedToken, BartForConditionalGeneration

from harness.errors import InputError
from harness.local.files import ModelFiles
from harness.local.loading import Loader
from harness.provider import ModelSpec

from . import LATENT, MARKERS
from .inputs import Inputs
from .model import Lmedr


class LmedrFiles:
    def __init__(self, spec: ModelSpec) -> None:
        if spec.quantize == "nf4" or spec.template:
            raise InputError("--quantize and --template do not apply to LMEDR.")
        self.spec = spec
        self.files = ModelFiles(spec.model, spec.revision)
        self.loader = Loader(self.files, trust_remote_code=False)
        self.config = self.loader.config()
        if self.config.model_type != "bart":
            raise InputError(
                f"LMEDR is built on BART, and {spec.model} is {self.config.model_type}."
            )
        self.tokenizer = self.loader.tokenizer()
        self.is_plain_bart = LATENT not in self.tokenizer.get_added_vocab()
        # Even where they are there: transformers reads those of older files as ordinary words.
        markers = [AddedToken(marker, special=True, normalized=False) for marker in MARKERS]
        self.tokenizer.add_tokens(markers, special_tokens=True)

    @cached_property
    def inputs(self) -> Inputs:
        most = self.config.max_position_embeddings
        return Inputs(self.tokenizer, min(self.spec.context_window or most, most))

    def load(self, dtype: torch.dtype, device: torch.device, **changes: Any) -> Lmedr:
        """Load a model whose files hold every weight. `changes` go into its configuration."""
        changes["attn_implementation"] = "sdpa"
        model: Lmedr = self.loader.model(Lmedr, dtype, device, **changes)
        model.config.decoder_start_token_id = self.inputs.speakers["agent"]
        return model

    def load_to_train(self, device: torch.device, **changes: Any) -> Lmedr:
        """Plain BART gets new tokens, memories and heads, from torch's current seed."""
        if not self.is_plain_bart:
            return self.load(torch.float32, device, **changes)
        cpu = torch.device("cpu")
        bart = self.loader.model(BartForConditionalGeneration, torch.float32, cpu, **changes)
        bart.resize_token_embeddings(len(self.tokenizer), mean_resizing=False)
        bart.config.decoder_start_token_id = self.inputs.speakers["agent"]
        model = Lmedr(bart.config)
        model.load_state_dict(bart.state_dict(), strict=False)
        model.to(device)
        return model
