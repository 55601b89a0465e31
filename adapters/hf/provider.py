"""A local language model as a provider."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count, groupby
from operator import itemgetter
from typing import Any

import torch
import transformers
from pydantic import JsonValue

from harness.dialogue import Request
from harness.hashing import fingerprint_files
from harness.local.device import choose_device, choose_dtype
from harness.local.files import ModelFiles
from harness.local.footprint import Footprint
from harness.local.loading import Loader
from harness.provider import (
    Decoding,
    Identity,
    LikelihoodRequest,
    Likelihoods,
    ModelSpec,
    Reply,
    request_seed,
)

from ..engine import Continuation, Engine, GenerationRequest, PrefixCache, SamplingParams
from . import paper
from .chat import ChatFormat
from .encoding import PromptEncoder, SeparateEncoder
from .loading import choose_window, load_config, load_end_ids, load_model, measure, quantization
from .prompting import Prompting
from .stopping import TurnStops
from .vocabulary import Vocabulary

log = logging.getLogger(__name__)

_MORE_ROOM_ON_A_CPU = 4
"""The engine's budget there is far from all the memory, and a small batch decodes no faster."""


class LocalModel(Prompting):
    """Each part is loaded when it is first needed, and the weights last of all."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.device = spec, choose_device(spec.device)
        if spec.protocol == "paper":
            log.info(paper.NOTICE)

    @cached_property
    def loader(self) -> Loader:
        return Loader(ModelFiles(self.spec.model, self.spec.revision), self.spec.trust_remote_code)

    @cached_property
    def config(self) -> Any:
        return load_config(self.loader)

    @cached_property
    def dtype(self) -> torch.dtype:
        return choose_dtype(self.spec.dtype, self.device, self.config)

    @cached_property
    def footprint(self) -> Footprint:
        return measure(self.loader, self.config)

    @cached_property
    def nf4(self) -> bool:
        if self.spec.quantize:
            return self.spec.quantize == "nf4"
        return self.spec.protocol == "paper" and self.footprint.is_large

    @cached_property
    def weights(self) -> str:
        """A hash of the weights. They are downloaded only if there is room to load them."""
        if self.nf4:
            quantization(self.dtype)
        if not hasattr(self.config, "quantization_config"):  # else only its files tell its size
            self.footprint.require_room(self.spec.model, self.dtype, self.nf4, self.device)
        return fingerprint_files([*self.loader.files.weights, self.loader.files.marker])

    @cached_property
    def encoder(self) -> PromptEncoder:
        chat = self.make_chat()
        window = choose_window(self.spec.context_window, self.config, chat.vocabulary.tokenizer)
        return self.make_encoder(chat, window)

    @cached_property
    def stops(self) -> TurnStops:
        return TurnStops(self.encoder.chat, load_end_ids(self.loader, self.config))

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.load_model(), self.spec.batch_tokens)

    def load_tokenizer(self) -> Any:
        return self.loader.tokenizer()

    def make_chat(self) -> ChatFormat:
        return ChatFormat(Vocabulary(self.load_tokenizer()), self.spec.template)

    def make_encoder(self, chat: ChatFormat, window: int) -> PromptEncoder:
        return (SeparateEncoder if self.config.is_encoder_decoder else PromptEncoder)(chat, window)

    def load_model(self) -> Any:
        return load_model(self.loader, self.config, self.dtype, self.device, self.nf4)

    def identity(self) -> Identity:
        settings = self.prompt_settings()
        precision = {
            "dtype": str(self.dtype).removeprefix("torch."),
            "quantize": "nf4" if self.nf4 else "none",
        }
        return Identity(weights=self.weights, settings={**precision, **settings})

    def describe(self) -> dict[str, JsonValue]:
        on_gpu = self.device.type == "cuda"
        return {
            "source": self.spec.model,
            "revision": self.loader.files.revision,
            "architecture": self.config.model_type,
            "template": self.encoder.chat.name,
            "device": torch.cuda.get_device_name(self.device) if on_gpu else "cpu",
            "torch": str(torch.__version__),
            "transformers": transformers.__version__,
        }

    def live(self) -> "LiveModel":
        return LiveModel(self)

    def memory_share(self, request: Request, growth: int) -> float:
        if self._memory_tokens is None:
            return 0.0
        start = self.encode(LikelihoodRequest(request, ()), Decoding(max_new_tokens=1)).prompt
        return min(len(start) + growth, self.encoder.window) / self._memory_tokens

    @cached_property
    def _memory_tokens(self) -> int | None:
        if (room := self.engine.prefix_cache_tokens()) is None:
            return None
        return max(1, room) * (_MORE_ROOM_ON_A_CPU if self.device.type == "cpu" else 1)

    def reply(
        self,
        requests: Sequence[Request],
        decoding: Decoding,
        memory: Callable[[Request], PrefixCache | None] = lambda request: None,
    ) -> Iterator[tuple[int, Reply]]:
        truncated: dict[int, bool] = {}

        def prompts() -> Iterator[tuple[SamplingParams, GenerationRequest]]:
            for index, request in enumerate(requests):
                encoded = self.encode(LikelihoodRequest(request, ()), decoding)
                truncated[index] = encoded.truncated
                seeded = GenerationRequest(
                    encoded.prompt, request_seed(decoding.seed, request.key), memory(request)
                )
                yield self.generation(encoded, decoding), seeded

        done = 0
        # There is one group, unless a prompt leaves its reply less room than was asked for.
        for generation, group in groupby(prompts(), itemgetter(0)):
            first = done
            for place, ids in self.engine.generate(map(itemgetter(1), group), generation):
                done += 1
                yield first + place, self.stops.reply(ids, truncated.pop(first + place))

    def likelihoods(
        self, questions: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        # The engine sees one flat stream of sequences; these map it back to the questions.
        places: dict[int, tuple[int, int]] = {}
        partial: dict[int, Likelihoods] = {}
        waiting: dict[int, int] = {}
        numbers = count()

        def sequences() -> Iterator[Continuation]:
            for index, question in enumerate(questions):
                encoded = self.encode(question, decoding)
                lengths = [len(c.tokens) - c.start for c in encoded.continuations]
                partial[index] = Likelihoods([0.0] * len(lengths), lengths, encoded.truncated)
                waiting[index] = len(lengths)
                for slot, continuation in enumerate(encoded.continuations):
                    places[next(numbers)] = index, slot
                    yield continuation

        for number, logprob in self.engine.score(sequences()):
            index, slot = places.pop(number)
            partial[index].logprobs[slot] = logprob
            waiting[index] -= 1
            if not waiting[index]:
                del waiting[index]
                yield index, partial.pop(index)


class LiveModel:
    """Keeps each conversation's keys and values from one reply to the next."""

    def __init__(self, model: LocalModel) -> None:
        self.model = model
        # One model may play both sides of a dialogue, each under an instruction of its own.
        self.memories: dict[tuple[str, str], PrefixCache] = defaultdict(PrefixCache)

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return self.model.reply(
            requests, decoding, lambda request: self.memories[request.key[0], request.instruction]
        )
