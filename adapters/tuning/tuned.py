"""A local model with LoRA adapters, as a provider."""

import json
import logging
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pydantic import JsonValue

from harness.data.files import read_text
from harness.errors import InputError
from harness.hashing import fingerprint, fingerprint_files
from harness.local.files import ModelFiles
from harness.local.loading import Loader
from harness.local.pipeline import marking_every_piece
from harness.options import ModelOptions
from harness.provider import Identity, ModelSpec
from harness.task import Dataset
from harness.training.checkpoint import Checkpoint

from ..hf import ALIASES
from ..hf.chat import ChatFormat
from ..hf.encoding import PromptEncoder
from ..hf.provider import LocalModel
from ..hf.vocabulary import Vocabulary
from . import PEFT_CONFIG, SEEN
from .lora import load_adapters
from .roles import AGENT, USER, Gates
from .settings import Method, require_architecture
from .spans import SpanEncoder, SpanFormat

log = logging.getLogger(__name__)

TEMPLATE = "template.jinja"
"""A checkpoint's copy of the user's own chat template."""
AMENDED = "amended_tokens"
"""The recipe's setting which says that training's tokens were not those of `stock_chat`."""


class UntunedModel(LocalModel):
    """A base model that is given its input as a method lays it out."""

    def __init__(self, spec: ModelSpec, method: Method, layout: SpanFormat | None = None) -> None:
        super().__init__(spec)
        self.method, self.layout = method, layout

    def make_chat(self) -> ChatFormat:
        chat = super().make_chat()
        if self.method == "midi" and (self.layout or SpanFormat.for_chat(chat)).is_the_authors:
            # They tokenise each utterance on its own, whatever the base's makers did.
            tokenizer = marking_every_piece(chat.vocabulary.tokenizer)
            chat = ChatFormat(Vocabulary(tokenizer), self.spec.template)
        chat.thought = ""  # references have no thoughts, so a tuned model is not asked for one
        return chat

    def stock_chat(self) -> ChatFormat:
        """The format with transformers' own tokens, and the bare generation prompt."""
        return ChatFormat(Vocabulary(self.loader.stock_tokenizer()), self.spec.template, stock=True)

    def make_encoder(self, chat: ChatFormat, window: int) -> PromptEncoder:
        require_architecture(self.method, self.spec.model, self.config)
        if self.method == "ft":
            return super().make_encoder(chat, window)
        return SpanEncoder(chat, window, self.layout or SpanFormat.for_chat(chat))


class TunedModel(UntunedModel):
    """A base model with the adapters of a checkpoint that `harness train` wrote."""

    def __init__(self, checkpoint: Checkpoint, given: ModelSpec, base: ModelSpec | None) -> None:
        """`given` has the user's options, which win over the training's, and those over `base`'s.

        Without a `base`, it is the one that the checkpoint names.
        """
        self.checkpoint, self.recipe = checkpoint, checkpoint.manifest.recipe
        if self.recipe.method not in ("ft", "midi"):
            raise InputError(f"{checkpoint.path} holds {self.recipe.method}, not FT or MIDI.")
        self.settings: Mapping[str, Any] = self.recipe.settings
        self.adapters = checkpoint.verify()
        base = base or ModelSpec(model=self.recipe.base.model)
        trained = {"template": self.settings["template"]}
        if trained["template"] == TEMPLATE:
            trained["template"] = str(checkpoint.path / TEMPLATE)
        if self.settings["quantize"] == "nf4":
            trained["quantize"] = "nf4"
        if base.model == self.recipe.base.model:
            trained["revision"] = self.recipe.base.revision
        spec = base.model_copy(update=trained | ModelOptions.given_in(given))
        if self.recipe.method == "midi":
            super().__init__(spec, "midi", SpanFormat.model_validate(self.settings["layout"]))
        else:
            super().__init__(spec, "ft")

    def make_chat(self) -> ChatFormat:
        """Return the chat format of its training: the stock one, unless the recipe says not."""
        return super().make_chat() if self.settings.get(AMENDED) else self.stock_chat()

    def identity(self) -> Identity:
        base = super().identity()
        if base.weights != self.recipe.base.weights:
            raise InputError(
                f"The checkpoint {self.checkpoint.path} is for another base: it was trained on "
                f"{self.recipe.base.model} (weights {self.recipe.base.weights}), and "
                f"{self.spec.model} has the weights {base.weights}."
            )
        return Identity(
            weights=fingerprint([base.weights, self.adapters, self.recipe.hash]),
            settings=base.settings,
        )

    def plays_user(self) -> bool:
        return self.method == "midi"

    def warn_of_leaks(self, dataset: Dataset) -> TunedModel:
        seen = set(read_text(self.checkpoint.path / SEEN).split())
        if known := sum(digest in seen for digest in dataset.dialogue_hashes.values()):
            log.warning(
                "%d of these %d dialogues were in the training data, which flatters the scores.",
                known,
                len(dataset.dialogues),
            )
        return self

    def describe(self) -> dict[str, JsonValue]:
        training = self.recipe.model_dump(mode="json") | self.checkpoint.manifest.report
        return super().describe() | {"checkpoint": str(self.checkpoint.path), "training": training}

    def load_model(self) -> Any:
        model, path = super().load_model(), self.checkpoint.path
        if self.method == "ft":
            return load_adapters(model, {"default": path}, self.dtype)
        gates = Gates(model, self.settings["user_values"] == "shared")
        return load_adapters(model, {AGENT: path / AGENT, USER: path / USER}, self.dtype, gates)


class PeftFolder(LocalModel):
    """A LoRA adapter that was trained elsewhere, on the base that its configuration names."""

    def __init__(self, spec: ModelSpec) -> None:
        self.own = Loader(ModelFiles(spec.model, marker=PEFT_CONFIG), spec.trust_remote_code)
        self.folder = self.own.files.marker.parent
        with self.own.loading("adapter"):
            config = json.loads(read_text(self.own.files.marker))
            kind, base = config["peft_type"], config["base_model_name_or_path"]
        if kind != "LORA":
            raise InputError(f"{self.folder} holds a {kind} adapter, and only LoRA is served.")
        if not base:
            raise InputError(f"{self.own.files.marker} must name a base_model_name_or_path.")
        alias = next((a for a in ALIASES.values() if a.model == base), ModelSpec(model=base))
        defaults = {"revision": config.get("revision"), "template": alias.template}
        given = ModelSpec.given_in(spec) | {"model": base}
        super().__init__(ModelSpec.parse(defaults | given, str(self.own.files.marker)))

    @cached_property
    def weights(self) -> str:
        if not (files := list(self.folder.glob("adapter_model.*"))):
            raise InputError(f"{self.folder} has no weights: no adapter_model.safetensors.")
        return fingerprint([super().weights, fingerprint_files([*files, self.own.files.marker])])

    def describe(self) -> dict[str, JsonValue]:
        return super().describe() | {"adapter": str(self.folder)}

    def load_tokenizer(self) -> Any:
        has_own = self.own.files.find("tokenizer_config.json")
        return (self.own if has_own else self.loader).tokenizer()

    def load_model(self) -> Any:
        model, size = super().load_model(), len(self.encoder.vocabulary.tokenizer)
        if size > model.get_input_embeddings().num_embeddings:  # the adapter brings added tokens
            model.resize_token_embeddings(size, mean_resizing=False)
        with self.own.loading("adapter"):
            return load_adapters(model, {"default": self.folder}, self.dtype)
