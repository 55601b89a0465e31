"""A local language model as a provider."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count, groupby
from operator import itemgetter
from typing import Any

from pydantic import JsonValue

from harness.dialogue import Request
from harness.local.device import describe_runtime, dtype_name
from harness.local.reuse import load_once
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
from .chat import ChatFormat
from .encoding import PromptEncoder, SeparateEncoder
from .loading import Pretrained, choose_window, load_end_ids
from .prompting import PAPER_NOTICE, Prompting
from .stopping import TurnStops
from .vocabulary import Vocabulary

log = logging.getLogger(__name__)

_CPU_CACHE_FACTOR = 4
"""Prefix caches get more on a CPU: the budget is far from all memory, and big batches pay."""


class LocalModel(Pretrained, Prompting):
    """Replies and scores on the engine. Each part loads when needed, and the weights last."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        if spec.protocol == "paper":
            log.info(PAPER_NOTICE)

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
        batch_tokens = self.spec.batch_tokens
        return load_once(
            lambda: (self.identity().weights, self.dtype, self.nf4, self.device, batch_tokens),
            lambda: Engine(self.load_model(), batch_tokens),
        )

    def load_tokenizer(self) -> Any:
        return self.loader.tokenizer()

    def make_chat(self) -> ChatFormat:
        return ChatFormat(Vocabulary(self.load_tokenizer()), self.spec.template)

    def make_encoder(self, chat: ChatFormat, window: int) -> PromptEncoder:
        return (SeparateEncoder if self.config.is_encoder_decoder else PromptEncoder)(chat, window)

    def identity(self) -> Identity:
        settings = self.prompt_settings()
        precision = {"dtype": dtype_name(self.dtype), "quantize": "nf4" if self.nf4 else "none"}
        return Identity(weights=self.weights, settings={**precision, **settings})

    def describe(self) -> dict[str, JsonValue]:
        return {
            "source": self.spec.model,
            "revision": self.loader.files.revision,
            "architecture": self.config.model_type,
            "template": self.encoder.chat.name,
            **describe_runtime(self.device),
        }

    def live(self) -> LiveModel:
        return LiveModel(self)

    def memory_share(self, request: Request, growth: int) -> float:
        start = self.encode(LikelihoodRequest(request, ()), Decoding(max_new_tokens=1)).prompt
        share = self.engine.prefix_cache_share(min(len(start) + growth, self.encoder.window))
        return share / (_CPU_CACHE_FACTOR if self.device.type == "cpu" else 1)

    def reply(
        self,
        requests: Sequence[Request],
        decoding: Decoding,
        prefix_cache: Callable[[Request], PrefixCache | None] = lambda request: None,
    ) -> Iterator[tuple[int, Reply]]:
        truncated: dict[int, bool] = {}

        def prompts() -> Iterator[tuple[SamplingParams, GenerationRequest]]:
            for index, request in enumerate(requests):
                encoded = self.encode(LikelihoodRequest(request, ()), decoding)
                truncated[index] = encoded.truncated
                seed = request_seed(decoding.seed, request.key)
                prompt = GenerationRequest(encoded.prompt, seed, prefix_cache(request))
                yield self.generation(encoded, decoding), prompt

        done = 0
        # There is one group, unless a prompt leaves its reply less room than was asked for.
        for params, group in groupby(prompts(), itemgetter(0)):
            first = done
            for place, ids in self.engine.generate(map(itemgetter(1), group), params):
                done += 1
                yield first + place, self.stops.reply(ids, truncated.pop(first + place))

    def likelihoods(
        self, requests: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        # The engine sees one flat stream of sequences; these map it back to the requests.
        places: dict[int, tuple[int, int]] = {}
        partial: dict[int, Likelihoods] = {}
        waiting: dict[int, int] = {}
        numbers = count()

        def sequences() -> Iterator[Continuation]:
            for index, request in enumerate(requests):
                encoded = self.encode(request, decoding)
                lengths = [continuation.length for continuation in encoded.continuations]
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
        self.caches: dict[tuple[str, str], PrefixCache] = defaultdict(PrefixCache)

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return self.model.reply(
            requests, decoding, lambda request: self.caches[request.key[0], request.instruction]
        )
