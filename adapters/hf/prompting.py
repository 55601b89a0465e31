"""What a model with a tokenizer is given, whatever then runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from pydantic import JsonValue

from harness.dialogue import Request
from harness.hashing import fingerprint
from harness.provider import Decoding, LikelihoodRequest, ModelSpec, Prompt

from ..engine import Sampler, SamplingParams
from . import paper
from .encoding import Encoded, PromptEncoder
from .stopping import TurnStops


class Prompting(ABC):
    spec: ModelSpec

    @property
    @abstractmethod
    def encoder(self) -> PromptEncoder: ...

    @property
    @abstractmethod
    def stops(self) -> TurnStops: ...

    def prompt_settings(self) -> dict[str, JsonValue]:
        """Its part of the model's identity."""
        chat = self.encoder.chat
        layout = [chat.source, sorted(self.stops.ids)]
        if chat.is_amended:
            layout += [chat.header, chat.end_of_turn]
        return {
            "protocol": self.spec.protocol,
            "tokenizer": self.encoder.vocabulary.fingerprint(),
            "template": fingerprint(layout),
            "context_window": self.encoder.window,
        }

    def check(self, questions: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        shown = [LikelihoodRequest(self.shown(request), replies) for request, replies in questions]
        self.encoder.check(shown, decoding.max_new_tokens)

    def shown(self, request: Request) -> Request:
        """As much of a request as the protocol lets the model see."""
        is_capped = self.spec.protocol == "paper"
        return paper.capped(request, self.encoder.vocabulary) if is_capped else request

    def encode(self, question: LikelihoodRequest, decoding: Decoding) -> Encoded:
        shown = self.shown(question.request)
        encoded = self.encoder.fit(question._replace(request=shown), decoding.max_new_tokens)
        return encoded._replace(truncated=encoded.truncated or shown != question.request)

    def generation(self, encoded: Encoded, decoding: Decoding) -> SamplingParams:
        """How to draw the reply to this prompt, within what it leaves of the window."""
        limit = min(decoding.max_new_tokens, self.encoder.window - len(encoded.prompt))
        sampler = Sampler(decoding.temperature, decoding.top_k, decoding.top_p)
        return SamplingParams(limit, sampler, self.stops.reached)

    def prompt(self, question: LikelihoodRequest, decoding: Decoding) -> Prompt:
        encoded = self.encode(question, decoding)
        unquote, chat = self.encoder.vocabulary.unquote, self.encoder.chat
        continuations = [unquote(chat.continuation(reply)) for reply in question.continuations]
        return Prompt(unquote(encoded.text), continuations, encoded.truncated)
