"""Turns our requests into lm-eval's, and its answers into ours. Both directions use it."""

from collections.abc import Callable, Iterator, Sequence
from ctypes import c_int64
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import postprocess_generated_text

from harness.dialogue import Request, RoundKey
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.provider import Decoding, Identity, LikelihoodRequest, Likelihoods, Reply, request_seed

from ..hf.prompting import Prompting
from .layouts import NO_LIKELIHOODS, Untokenised, is_a, spare_tokens
from .model import EngineLM
from .tokenised import Tokenised, TokenisedPrompt, honour_tokens


@dataclass(frozen=True)
class TurnRequests[T]:
    """The requests for one turn, and how to read what comes back for them."""

    kind: str
    arguments: list[tuple[Any, Any]]
    read: Callable[[Sequence[Any]], T]


class Bridge:
    """Makes the requests for one lm-eval model, in the layout that it takes."""

    def __init__(self, lm: Any, layout: Prompting | Untokenised) -> None:
        self.lm, self.layout = lm, layout
        self._takes_seed = isinstance(lm, EngineLM) or is_a(type(lm), "VLLM")
        self.seeds_each_reply = self._takes_seed or isinstance(lm, HFLM)
        if isinstance(layout, Prompting):
            if (room := lm.max_length - spare_tokens(type(lm))) < layout.encoder.window:
                # lm-eval would cut the prompt's start, and the instruction with it.
                raise InputError(
                    f"lm-eval gives this model {room} tokens, not {layout.encoder.window}. "
                    f"Pass --context-window {room}."
                )
            honour_tokens(lm)

    def reply(self, request: Request, decoding: Decoding) -> TurnRequests[Reply]:
        layout, settings = self.layout, self._settings(decoding)
        if isinstance(layout, Untokenised):
            arguments = layout.context(request), settings | {"until": list(layout.until)}
            return TurnRequests(
                "generate_until", [arguments], lambda found: _untokenised(layout, *found)
            )

        encoded, stops = layout.encode(LikelihoodRequest(request, ()), decoding), layout.stops
        vocabulary = stops.vocabulary
        prompt = TokenisedPrompt.of(vocabulary.unquote(encoded.text), encoded.prompt)
        prompt.generation = layout.generation(encoded, decoding)
        limit = settings["max_gen_toks"] = prompt.generation.max_new_tokens
        prompt.seed = request_seed(decoding.seed, request.key)
        # lm-eval would stop inside a thought too, so then the reply is cut here, afterwards.
        ends, texts = (stops.end_ids, ()) if stops.thought else (stops.ids, stops.texts)
        settings["until"] = [*(t for t, i in vocabulary.special_ids.items() if i in ends), *texts]
        if self.seeds_each_reply:
            settings["stop_token_ids"] = sorted(
                stops.end_ids if isinstance(self.lm, HFLM) else ends
            )
        if self._takes_seed and decoding.temperature:
            settings["seed"] = c_int64(prompt.seed).value  # vLLM refuses a larger one

        def read(found: Sequence[str]) -> Reply:
            if prompt.reply:
                return stops.reply(prompt.reply, encoded.truncated)
            text, stopped = stops.trim(found[0])
            # lm-eval does not say why a reply ended.
            [tokens] = vocabulary.encode([found[0]])
            return Reply(text, encoded.truncated, len(tokens) >= limit and not stopped)

        return TurnRequests("generate_until", [(prompt, settings)], read)

    def likelihoods(self, item: LikelihoodRequest, decoding: Decoding) -> TurnRequests[Likelihoods]:
        if isinstance(self.layout, Untokenised):
            raise InputError(NO_LIKELIHOODS)
        encoded, chat = self.layout.encode(item, decoding), self.layout.encoder.chat
        unquote, truncated = chat.vocabulary.unquote, encoded.truncated
        starts = {start: ids[:start] for ids, start in encoded.continuations}
        contexts = {n: Tokenised.of(unquote(encoded.text), ids.copy()) for n, ids in starts.items()}
        pairs = [
            (contexts[start], Tokenised.of(unquote(chat.continuation(text)), ids[start:].copy()))
            for text, (ids, start) in zip(item.continuations, encoded.continuations, strict=True)
        ]

        def read(found: Sequence[tuple[float, bool]]) -> Likelihoods:
            logprobs = [float(logprob) for logprob, _ in found]
            # lm-eval adds up what a server sent, even if that is nothing.
            if 0 in logprobs and is_a(type(self.lm), "TemplateAPI"):
                raise InputError(
                    "The server gives no prompt log-probabilities, and hits@1, ppl and word_ppl "
                    "need them. It ignored `echo`."
                )
            return Likelihoods(logprobs, [len(reply.ids) for _, reply in pairs], truncated)

        return TurnRequests("loglikelihood", pairs, read)

    def _settings(self, decoding: Decoding) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "max_gen_toks": decoding.max_new_tokens,
            "do_sample": decoding.temperature > 0,
            "temperature": decoding.temperature,
        }
        if decoding.top_p < 1:
            settings["top_p"] = decoding.top_p
        if decoding.top_k:
            if is_a(type(self.lm), "OpenAI"):
                raise InputError("OpenAI's API has no top-k: pass --top-k 0.")
            settings["top_k"] = decoding.top_k
        return settings


@dataclass(repr=False)
class RecordedReplies:
    """What a model answered inside lm-eval, as a provider, so that our own runner scores it."""

    replies: dict[RoundKey, Reply] = field(default_factory=dict)
    log_likelihoods: dict[RoundKey, Likelihoods] = field(default_factory=dict)
    is_record: ClassVar[bool] = True

    def __repr__(self) -> str:
        # lm-eval logs this once for each metric, beside the answers themselves.
        return "(scored over all dialogues)"

    def identity(self) -> Identity:
        return Identity(
            weights=fingerprint(
                [sorted(self.replies.items()), sorted(self.log_likelihoods.items())]
            )
        )

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return enumerate(self.replies[request.key] for request in requests)


class Recorded(RecordedReplies):
    """The record of a model that gives log-likelihoods too."""

    def likelihoods(
        self, requests: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        return enumerate(self.log_likelihoods[item.request.key] for item in requests)


def _untokenised(layout: Untokenised, text: str) -> Reply:
    if not layout.is_chat:
        return Reply(postprocess_generated_text(text, layout.until, None).strip())
    from lm_eval.models.api_models import LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER as NOTHING

    # That is all that lm-eval leaves of a content filter, or of a limit spent on reasoning.
    if text in ("", NOTHING):
        return Reply("", failure="The server sent no text.")
    return Reply(text.strip())
