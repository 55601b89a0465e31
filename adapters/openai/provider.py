"""A model behind an API as a provider. It connects only when there is work to send."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from importlib import metadata

from pydantic import JsonValue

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
)
from harness.remote.endpoint import Endpoint

from .chat import ChatModel
from .client import ApiClient
from .compatibility import LAYOUTS, LIMITS, REASONING_TOKENS, Compatibility
from .echo import EchoPrompt, log_likelihoods

OPENAI_URL = "https://api.openai.com/v1"
ROOM_TO_FINISH = 1024
"""Added to the token limit of a bot that keeps its server's own decoding."""
_SAMPLING = {"temperature", "top_p", "top_k", "seed"}
_NOT_FOR_PARAMETERS = {"model", "messages", "stream", "n"}


class ApiModel(ChatModel):
    """A chat model that also gives log-likelihoods, where the server echoes a prompt's."""

    def __init__(self, name: str, spec: ModelSpec, job: Job) -> None:
        if not name:
            raise InputError("Name the model after the colon, as in openai:NAME.")
        if spec.quantize == "nf4":
            raise InputError("--quantize does not apply to an API model.")
        fixed, given = spec.parameters or {}, DecodingOptions.given_in(job.options)
        if clashes := sorted(fixed.keys() & (_NOT_FOR_PARAMETERS | given.keys())):
            raise InputError(f"The parameters of {name} in harness.toml cannot set {clashes[0]}.")
        endpoint = Endpoint(spec, "OPENAI", OPENAI_URL)
        # Some servers ignore the newer name without a word, while the older is refused openly.
        limits = LIMITS[::-1] if endpoint.is_vendor else LIMITS
        required = frozenset(given.keys() & {"temperature", "top_p", "top_k"})
        own = getattr(job.task, "server_decoding", False) and not job.second_model
        most_room = min(REASONING_TOKENS, (spec.context_window or 2 * REASONING_TOKENS) // 2)
        roomy = own and "max_new_tokens" not in given
        compat = Compatibility(
            limits,
            fixed,
            required,
            room=min(ROOM_TO_FINISH, most_room // 2) if roomy else 0,
            most_room=most_room,
            strictness=LAYOUTS.index(spec.layout or "plain"),
            filled=spec.layout not in (None, "plain"),
            withheld=frozenset(_SAMPLING - given.keys() if own else ()),
        )
        super().__init__(name, spec, endpoint, compat)

    def identity(self) -> Identity:
        withheld: list[JsonValue] = [*sorted(self.compat.withheld)]
        settings = super().identity().settings | ({"server_sets": withheld} if withheld else {})
        return Identity(weights=None, settings=settings)

    @cached_property
    def layout(self) -> EchoPrompt:
        return EchoPrompt(self.name, self.spec)

    def describe(self) -> dict[str, JsonValue]:
        return super().describe() | {"openai": metadata.version("openai")}

    def check(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        if any(item.continuations for item in requests):
            _ = self.layout

    def reach(self) -> None:
        list(self.dispatch(ApiClient.reach, [self.client]))

    def prompt_texts(self, item: LikelihoodRequest) -> list[str]:
        if item.continuations:
            return self.layout.texts(*item)
        return [message["content"] for message in self.compat.messages(item.request)]

    def prompt(self, item: LikelihoodRequest, decoding: Decoding) -> Prompt:
        """The messages, as JSON: the chat template is the server's to apply."""
        messages = json.dumps(self.compat.messages(item.request), ensure_ascii=False)
        return Prompt(messages, list(item.continuations))

    def likelihoods(
        self, requests: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        weigh = partial(log_likelihoods, self.client, self.layout)
        return self.dispatch(lambda item: self.paid(partial(weigh, item), item, decoding), requests)
