"""Turns requests into the engine's token sequences, within the model's window."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from harness.dialogue import Request, Turn, describe
from harness.errors import InputError
from harness.provider import LikelihoodRequest

from ..engine import Continuation, Tokens, tokens
from ..engine.tokens import common_prefix
from .chat import ChatFormat

_USUAL_TURNS = 64
"""A history of up to this many turns is first tried whole."""


class Encoded(NamedTuple):
    text: str
    prompt: Tokens
    continuations: list[Continuation]
    truncated: bool


class PromptEncoder:
    def __init__(self, chat: ChatFormat, window: int) -> None:
        self.chat, self.vocabulary, self.window = chat, chat.vocabulary, window

    def fit(self, item: LikelihoodRequest, max_new_tokens: int) -> Encoded:
        """Drop the oldest turns until there is room for a reply and for each continuation.

        Leaving the same room for scoring and for generation gives both the same prompt. Rather
        than cost the turn that it answers, a long reply gets less, down to a quarter of the window.
        """
        request, replies = item
        history = request.history

        @cache
        def attempt(dropped: int) -> Encoded:
            return self.encode(request.instruction, history[dropped:], replies, dropped > 0)

        def length(encoded: Encoded) -> int:
            scored = (len(continuation.tokens) for continuation in encoded.continuations)
            return max([len(encoded.prompt) + max_new_tokens, *scored])

        def fits(dropped: int) -> bool:
            return length(attempt(dropped)) <= self.window

        def overflow() -> int | None:
            """A number of turns that is too few to drop, or None if they all fit.

            The search starts from the end, so that turns far beyond the window are never laid out.
            """
            kept = _USUAL_TURNS
            while fits(dropped := max(0, len(history) - kept)):
                if not dropped:
                    return None
                kept *= 2
            return dropped

        fewest = 0
        if overflow() is not None:
            spare = self.window - len(attempt(max(0, len(history) - 1)).prompt)
            if spare >= self.window // 4:
                max_new_tokens = min(max_new_tokens, spare)
            if (too_few := overflow()) is not None:
                fewest = bisect_left(range(len(history)), True, lo=too_few, key=fits)
        encoded = attempt(fewest)
        self._require_room(request, len(encoded.prompt), length(encoded) - len(encoded.prompt))
        return encoded

    def _require_room(self, request: Request, prompt: int, reply: int) -> None:
        if prompt + reply > self.window:
            raise InputError(
                f"In {describe(request.key)}, the instruction ({prompt} tokens) and "
                f"the reply (up to {reply}) do not fit the "
                f"model's window of {self.window}, even without any history. Shorten the "
                "instruction, lower --max-new-tokens, or use a model with a longer window."
            )

    def check(self, requests: Iterable[LikelihoodRequest], max_new_tokens: int) -> None:
        """Refuse what cannot fit, without tokenising every candidate of every round."""
        rooms: dict[str, int] = {}
        for request, replies in requests:
            bare = replace(request, history=())
            if request.instruction not in rooms:
                prompt = self.fit(LikelihoodRequest(bare, ()), max_new_tokens).prompt
                self._require_room(request, len(prompt), max_new_tokens)
                rooms[request.instruction] = self.window - len(prompt)
            # No tokenizer makes more tokens than there are bytes, give or take the turn's ends.
            room = rooms[request.instruction] - 4
            if long := tuple(reply for reply in replies if len(reply.encode()) > room):
                self.fit(LikelihoodRequest(bare, long), max_new_tokens)

    def encode(
        self, instruction: str, history: Sequence[Turn], replies: Sequence[str], truncated: bool
    ) -> Encoded:
        """Tokenise the prompt, and each reply together with it, as a token may span the two.

        Nothing merges across a special token, so only the prompt's tail takes part.
        """
        text = self.chat.prompt(instruction, history, may_think=not replies)
        if not replies:
            return Encoded(text, tokens(self.vocabulary.encode([text])[0]), [], truncated)
        tail = text[max((m.start() for m in self.vocabulary.special.finditer(text)), default=0) :]
        prompt, end = map(tokens, self.vocabulary.encode([text, tail]))
        if not np.array_equal(prompt[-len(end) :], end):  # some tokenizers mark a text's start
            tail, end = text, prompt
        texts = [tail + self.chat.continuation(reply) for reply in replies]
        joined = map(tokens, self.vocabulary.encode(texts))
        head, continuations = prompt[: len(prompt) - len(end)], []
        for whole in joined:
            start = len(head) + min(common_prefix(end, whole), len(whole) - 1)
            continuations.append(Continuation(np.concatenate([head, whole]), start))
        return Encoded(text, prompt, continuations, truncated)


class SeparateEncoder(PromptEncoder):
    """Encodes for an encoder-decoder, whose prompt and reply each have their own end token."""

    def __init__(self, chat: ChatFormat, window: int) -> None:
        super().__init__(chat, window)
        chat.fix_reply(self.vocabulary.start_token, self.vocabulary.tokenizer.eos_token)

    def encode(
        self, instruction: str, history: Sequence[Turn], replies: Sequence[str], truncated: bool
    ) -> Encoded:
        text = self.chat.prompt(instruction, history) + self.chat.end_of_turn
        texts = [text, *map(self.chat.continuation, replies)]
        prompt, *targets = map(tokens, self.vocabulary.encode(texts))
        continuations = [Continuation(np.concatenate([prompt, t]), len(prompt)) for t in targets]
        return Encoded(text, prompt, continuations, truncated)
