"""Builds the input of any model that has a tokenizer, whichever library then runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from pydantic import JsonValue

from harness.dialogue import Request, Turn
from harness.hashing import fingerprint
from harness.provider import Decoding, LikelihoodRequest, ModelSpec, Prompt

from ..engine import Sampler, SamplingParams
from .encoding import Encoded, PromptEncoder
from .stopping import TurnStops
from .vocabulary import Vocabulary

INSTRUCTION_TOKENS = 256
UTTERANCE_TOKENS = 72

PAPER_NOTICE = (
    f"Paper protocol: instructions are cut to {INSTRUCTION_TOKENS} tokens and utterances to "
    f"{UTTERANCE_TOKENS}, and 7B weights are NF4 unless --quantize says otherwise. What still "
    "differs: the wording of instructions and rubrics is ours; a cut keeps a text's start, where "
    "the released code keeps its end; DIST-2 divides by bigrams, as that code does; and word "
    "tokens come from NLTK without its trained sentence splitter."
)


def _capped(request: Request, vocabulary: Vocabulary) -> Request:
    """Cut a request to the paper's lengths. References and candidates are scored whole."""
    history = (Turn(who, _cut(text, UTTERANCE_TOKENS, vocabulary)) for who, text in request.history)
    instruction = _cut(request.instruction, INSTRUCTION_TOKENS, vocabulary)
    return replace(request, instruction=instruction, history=tuple(history))


@lru_cache(1 << 16)  # each round repeats the turns of the one before
def _cut(text: str, limit: int, vocabulary: Vocabulary) -> str:
    [ids] = vocabulary.encode([vocabulary.quote(text)])
    # A cut may fall inside a character.
    return text if len(ids) <= limit else vocabulary.decode(ids[:limit]).rstrip("\ufffd").strip()


class Prompting(ABC):
    spec: ModelSpec

    @property
    @abstractmethod
    def encoder(self) -> PromptEncoder: ...

    @property
    @abstractmethod
    def stops(self) -> TurnStops: ...

    def prompt_settings(self) -> dict[str, JsonValue]:
        """Return the settings that decide the prompts, for the model's identity."""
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

    def check(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        bare = (
            LikelihoodRequest(self.shown(replace(request, history=())), replies)
            for request, replies in requests
        )
        self.encoder.check(bare, decoding.max_new_tokens)

    def shown(self, request: Request) -> Request:
        """Return as much of a request as the protocol lets the model see."""
        is_capped = self.spec.protocol == "paper"
        return _capped(request, self.encoder.vocabulary) if is_capped else request

    def encode(self, request: LikelihoodRequest, decoding: Decoding) -> Encoded:
        shown = request._replace(request=self.shown(request.request))
        encoded = self.encoder.fit(shown, decoding.max_new_tokens)
        return encoded._replace(truncated=encoded.truncated or shown != request)

    def generation(self, encoded: Encoded, decoding: Decoding) -> SamplingParams:
        """Return how to sample the reply, within what its prompt leaves of the window."""
        limit = min(decoding.max_new_tokens, self.encoder.window - len(encoded.prompt))
        sampler = Sampler(decoding.temperature, decoding.top_k, decoding.top_p)
        return SamplingParams(limit, sampler, self.stops.reached)

    def prompt(self, request: LikelihoodRequest, decoding: Decoding) -> Prompt:
        encoded = self.encode(request, decoding)
        unquote, chat = self.encoder.vocabulary.unquote, self.encoder.chat
        continuations = [unquote(chat.continuation(reply)) for reply in request.continuations]
        return Prompt(unquote(encoded.text), continuations, encoded.truncated)
