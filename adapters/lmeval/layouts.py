"""What an lm-eval model is given: tokens if it has a tokenizer, else messages or a transcript."""

import json
import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from lm_eval.api.model import TemplateLM
from transformers import PreTrainedTokenizerBase

from harness.dialogue import Request
from harness.errors import InputError
from harness.local.files import ModelFiles
from harness.local.loading import Loader
from harness.local.pipeline import is_rebuilt, restored
from harness.provider import Decoding, LikelihoodRequest, ModelSpec, Prompt

from ..hf.chat import ChatFormat
from ..hf.encoding import PromptEncoder, SeparateEncoder
from ..hf.prompting import Prompting
from ..hf.provider import LocalModel
from ..hf.stopping import TurnStops
from ..hf.vocabulary import Vocabulary
from ..openai.compatibility import chat_messages
from ..openai.echo import EchoPrompt
from .model import EngineLM

log = logging.getLogger(__name__)

NO_LIKELIHOODS = (
    "hits@1, ppl and word_ppl need a model that has a Hugging Face tokenizer and gives "
    "log-probabilities, and this one does not. Choose others with --metrics."
)


def is_a(kind: type, word: str) -> bool:
    """Whether a class or a base has `word` in its name. Most cannot be imported to compare."""
    return any(word in base.__name__ for base in kind.__mro__)


def spare_tokens(kind: type) -> int:
    """The tokens to keep free in the window: to score a text, some models generate one more."""
    return int(is_a(kind, "VLLM") or is_a(kind, "SGLangLM"))


def layout_of(lm: Any, spec: ModelSpec) -> Prompting | Untokenised:
    if getattr(lm, "enable_thinking", None) or any(getattr(lm, "chat_template_args", {}).values()):
        raise InputError(
            "Dialogues are laid out with thinking off and no other arguments for the chat "
            "template. Leave out enable_thinking and chat_template_args, or use --template."
        )
    takes_tokens = isinstance(lm, TemplateLM) and getattr(lm, "tokenized_requests", True)
    if takes_tokens and isinstance(lm.tokenizer, PreTrainedTokenizerBase):
        return LoadedLayout(lm, spec)
    return Untokenised(lm, spec)


class StoredLayout(LocalModel):
    """A prompt layout that is read from the model's files, without loading its weights."""

    def __init__(self, spec: ModelSpec, arguments: Mapping[str, Any], spare: int) -> None:
        super().__init__(spec)
        self.arguments, self.spare = arguments, spare

    def load_tokenizer(self) -> Any:
        if not (name := self.arguments.get("tokenizer")):
            return super().load_tokenizer()
        revision = self.arguments.get("tokenizer_revision", self.spec.revision)
        files = ModelFiles(name, revision, marker="tokenizer_config.json")
        return Loader(files, self.spec.trust_remote_code).tokenizer()

    def make_encoder(self, chat: ChatFormat, window: int) -> PromptEncoder:
        return super().make_encoder(chat, window - self.spare)


class LoadedLayout(Prompting):
    """A prompt layout that is read from a model that lm-eval has opened."""

    def __init__(self, lm: Any, spec: ModelSpec) -> None:
        if (spec.context_window or 0) > lm.max_length:
            raise InputError(f"--context-window is more than this model's {lm.max_length} tokens.")
        self.lm, self.spec = lm, spec

    @cached_property
    def encoder(self) -> PromptEncoder:
        lm, spec = self.lm, self.spec
        of_alias = lm.local.spec.template if isinstance(lm, EngineLM) else None
        chat = ChatFormat(Vocabulary(_tokenizer(lm)), spec.template or of_alias)
        window = min(spec.context_window or lm.max_length, lm.max_length - spare_tokens(type(lm)))
        return (SeparateEncoder if lm.backend == "seq2seq" else PromptEncoder)(chat, window)

    @cached_property
    def stops(self) -> TurnStops:
        ids = self.lm.end_ids if isinstance(self.lm, EngineLM) else _end_ids(self.lm)
        return TurnStops(self.encoder.chat, ids)


def _tokenizer(lm: Any) -> Any:
    """The tokenizer as our own provider has it. lm-eval's other tasks keep the model's."""
    if isinstance(lm, EngineLM):
        return lm.local.load_tokenizer()
    if not is_rebuilt(lm.tokenizer):
        return lm.tokenizer
    name, revision = lm.tokenizer.name_or_path, getattr(lm, "revision", None)
    return restored(lm.tokenizer, ModelFiles(name, revision, marker="tokenizer_config.json"))


def _end_ids(lm: Any) -> list[int | None]:
    model = getattr(lm, "model", None)
    sources = (getattr(model, name, None) for name in ("generation_config", "config"))
    return [i for s in sources for i in np.atleast_1d(getattr(s, "eos_token_id", [])).tolist()]


class Untokenised:
    """The layout without a tokenizer: messages for a chat API, and else a plain transcript."""

    def __init__(self, lm: Any, spec: ModelSpec) -> None:
        if spec.context_window or spec.protocol == "paper" or spec.template not in (None, "plain"):
            raise InputError(
                "--template, --context-window and --protocol paper need a model with a Hugging "
                "Face tokenizer, and this one has none."
            )
        self.lm, self.is_chat = lm, is_a(type(lm), "Chat")
        self.until = [] if self.is_chat else ["\n"]
        self._transcript = EchoPrompt("", ModelSpec(model="", template="plain"))
        if not (self.is_chat or spec.template):
            log.warning("This model has no Hugging Face tokenizer, so it gets a plain transcript.")

    def check(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        if any(item.continuations for item in requests):
            raise InputError(NO_LIKELIHOODS)

    def context(self, request: Request) -> Any:
        if self.is_chat:
            return self.lm.apply_chat_template(chat_messages(request))
        return self._transcript.texts(request, ())[0]

    def prompt(self, item: LikelihoodRequest, decoding: Decoding) -> Prompt:
        request, replies = item
        messages = json.dumps(chat_messages(request), ensure_ascii=False)
        return Prompt(messages if self.is_chat else self.context(request), list(replies))
