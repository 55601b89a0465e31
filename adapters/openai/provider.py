"""A model behind an API as a provider. It connects only when there is work to send."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from importlib import metadata
from typing import TypeVar

from pydantic import JsonValue

from harness.dialogue import Request
from harness.errors import InputError
from harness.options import DecodingOptions
from harness.provider import (
    Decoding,
    Identity,
    Job,
    LikelihoodRequest,
    Likelihoods,
    ModelSpec,
    Prompt,
    Reply,
    Usage,
)

from .chat import ChatCompleter
from .client import ApiClient
from .dialect import Dialect
from .dispatch import Dispatcher
from .echo import EchoPrompt, weigh
from .endpoint import Endpoint

T = TypeVar("T")
R = TypeVar("R")

CONCURRENCY = 48
_BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
_NOT_FOR_PARAMETERS = {"model", "messages", "stream", "n"}


class ApiModel:
    def __init__(self, name: str, spec: ModelSpec, job: Job) -> None:
        if not name:
            raise InputError("Name the model after the colon, as in openai:NAME.")
        if spec.quantize == "nf4" or spec.context_window:
            raise InputError("--quantize and --context-window do not apply to an API model.")
        fixed, given = spec.parameters or {}, DecodingOptions.given_in(job.options)
        if clashes := sorted(fixed.keys() & (_NOT_FOR_PARAMETERS | given.keys())):
            raise InputError(f"The parameters of {name} in harness.toml cannot set {clashes[0]}.")
        self.name, self.spec, self.endpoint = name, spec, Endpoint(spec)
        required = frozenset(given.keys() & {"temperature", "top_p", "top_k"})
        self.dialect = Dialect.first(self.endpoint.is_openai, fixed, required)

    @cached_property
    def client(self) -> ApiClient:
        return ApiClient(self.endpoint, self.name)

    @cached_property
    def chat(self) -> ChatCompleter:
        return ChatCompleter(self.client, self.dialect)

    @cached_property
    def layout(self) -> EchoPrompt:
        return EchoPrompt(self.name, self.spec)

    def identity(self) -> Identity:
        chosen = self.spec.model_dump(
            include={"model", "parameters", "tokenizer", "template"}, exclude_none=True
        )
        return Identity(weights=None, settings=chosen | {"server": self.endpoint.hash})

    def describe(self) -> dict[str, JsonValue]:
        return {
            "source": self.spec.model,
            "server": self.endpoint.name,
            "openai": metadata.version("openai"),
        }

    def check(self, questions: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        if any(question.continuations for question in questions):
            _ = self.layout

    def reach(self) -> None:
        list(self._dispatch(ApiClient.reach, [self.client]))

    def estimate_usage(self, questions: Sequence[LikelihoodRequest], decoding: Decoding) -> Usage:
        prompts = completions = 0.0
        for request, replies in questions:
            if replies:
                texts = self.layout.texts(request, replies)
                completions += len(texts)
            else:
                texts = [message["content"] for message in self.dialect.messages(request)]
                completions += decoding.max_new_tokens
            prompts += sum(len(t.encode()) / _BYTES_PER_TOKEN + _TOKENS_PER_MESSAGE for t in texts)
        return Usage(
            requests=len(questions), prompt_tokens=int(prompts), completion_tokens=int(completions)
        )

    def prompt(self, question: LikelihoodRequest, decoding: Decoding) -> Prompt:
        """The messages, as JSON: the chat template is the server's to apply."""
        messages = json.dumps(self.dialect.messages(question.request), ensure_ascii=False)
        return Prompt(messages, list(question.continuations))

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        send = partial(self.chat.reply, decoding=decoding)
        return self._dispatch(send, requests, proven=self.chat.has_answered)

    def likelihoods(
        self, questions: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        return self._dispatch(partial(weigh, self.client, self.layout), questions)

    def _dispatch(
        self, send: Callable[[T], R], items: Sequence[T], proven: bool = False
    ) -> Iterator[tuple[int, R]]:
        return iter(Dispatcher(send, items, self.spec.concurrency or CONCURRENCY, proven))
