"""Personas, histories and replies as LMEDR's token ids."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from harness.dialogue import Request, describe
from harness.errors import InputError

from ..hf.vocabulary import Vocabulary
from . import LATENT, PERSONA, QUERY, RESPONSE

Ids = tuple[int, ...]

EXCHANGES = 4
"""How much history training shows: the last query, and three exchanges before it."""


class Context(NamedTuple):
    persona: Ids
    dialogue: Ids
    """The persona input, and then the history."""
    truncated: bool


class Inputs:
    def __init__(self, tokenizer: Any, window: int) -> None:
        self.vocabulary, self.window = Vocabulary(tokenizer), window
        marker = self.vocabulary.special_ids
        self.opening = (marker[LATENT], marker[PERSONA])
        self.speakers = {"user": marker[QUERY], "agent": marker[RESPONSE]}
        self.end: int = tokenizer.eos_token_id
        self._known: dict[str, Ids] = {"": ()}

    def texts(self, texts: Sequence[str]) -> list[Ids]:
        """Return each text's ids. They are cached, as texts recur in histories and candidates."""
        if new := list(set(texts).difference(self._known)):
            encoded = self.vocabulary.encode([" " + self.vocabulary.quote(text) for text in new])
            self._known.update(zip(new, map(tuple, encoded), strict=True))
        return [self._known[text] for text in texts]

    def persona(self, sentences: Sequence[str]) -> Ids:
        return tuple(chain(self.opening, *((*ids, self.end) for ids in self.texts(sentences))))

    def context(self, request: Request, exchanges: int = EXCHANGES) -> Context:
        """Build the encoder's input. Where there is no persona, the instruction stands in."""
        persona = self.persona(request.brief.persona or (request.instruction,))
        history = request.history[1 - 2 * exchanges :]
        said = self.texts([turn.text for turn in history])
        turns = [
            (self.speakers[turn.speaker], *ids, self.end)
            for turn, ids in zip(history, said, strict=True)
        ]
        while len(turns) > 1 and len(persona) + sum(map(len, turns)) > self.window:
            del turns[0]
        dialogue = tuple(chain(persona, *turns))
        self.require_fit(dialogue, f"The persona and last utterance of {describe(request.key)}")
        return Context(persona, dialogue, len(turns) < len(history))

    def replies(self, texts: Sequence[str]) -> list[Ids]:
        """Return each reply's ids, with its start token and its end token."""
        replies = [(self.speakers["agent"], *ids, self.end) for ids in self.texts(texts)]
        for text, reply in zip(texts, replies, strict=True):
            self.require_fit(reply[1:], f"The reply {text[:40]!r}...")
        return replies

    def require_fit(self, ids: Ids, what: str) -> None:
        if len(ids) > self.window:
            raise InputError(f"{what}: {len(ids):,} tokens, but LMEDR takes {self.window:,}.")
