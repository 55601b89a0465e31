"""MIDI's input: the instruction and each utterance are separate spans, each in its own role."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from harness.dialogue import Turn
from harness.errors import InputError
from harness.options import Settings
from harness.provider import LikelihoodRequest, UserRequest

from ..engine import Continuation, Role, Tokens, tokens
from ..engine.tokens import common_prefix
from ..hf.chat import ChatFormat
from ..hf.encoding import Encoded, PromptEncoder

ROLES = {"user": Role.USER, "agent": Role.AGENT}


class SpanFormat(Settings):
    """A span is its role's header, the text, `end` and `gap`. The text and `end` are predicted."""

    instruction: str
    user: str
    agent: str
    end: str
    gap: str = ""

    @classmethod
    def for_chat(cls, chat: ChatFormat) -> SpanFormat:
        """Return the template's own layout if it keeps turns apart, else the MIDI authors'."""
        if layout := cls._from_template(chat):
            return layout
        tokenizer = chat.vocabulary.tokenizer
        if not (end := tokenizer.eos_token):
            raise InputError("MIDI needs an end token, and this model's tokenizer has none.")
        start = tokenizer.bos_token or end
        return cls(instruction=start, user=start, agent=start, end=end)

    @classmethod
    def _from_template(cls, chat: ChatFormat) -> SpanFormat | None:
        turns = [Turn("user", "U0U"), Turn("agent", "A0A"), Turn("user", "U0U")]
        end, special = re.escape(chat.end_of_past_turn), chat.vocabulary.special
        found = re.match(
            rf"(?P<instruction>.+)I0I{end}(?P<gap>\s*)(?P<user>.+)U0U{end}(?P=gap)"
            rf"(?P<agent>.+)A0A{end}(?P=gap)(?P=user)U0U{end}(?P=gap)(?P=agent)",
            chat.prompt("I0I", turns),
            re.DOTALL,
        )
        if found and all(special.match(found[role]) for role in ("instruction", "user", "agent")):
            return cls(end=chat.end_of_past_turn, **found.groupdict())
        return None

    @property
    def is_the_authors(self) -> bool:
        return self.user == self.agent

    def header(self, role: Role) -> str:
        return str(getattr(self, role.name.lower()))


class SpanEncoder(PromptEncoder):
    def __init__(self, chat: ChatFormat, window: int, layout: SpanFormat) -> None:
        super().__init__(chat, window)
        self.layout = layout
        chat.fix_reply("", layout.end)
        chat.stop_texts = []
        chat.stop_tokens = self.vocabulary.special.findall(layout.end + layout.user + layout.agent)
        self._gap, *headers = self.vocabulary.encode([layout.gap, *map(layout.header, Role)])
        self._headers = {role: tokens(ids, role) for role, ids in zip(Role, headers, strict=True)}
        # Each utterance comes up again in every later round.
        self._span = lru_cache(maxsize=4096)(self._encode_span)

    def utterances(self, instruction: str, turns: Sequence[Turn]) -> list[Continuation]:
        """Return each utterance as a continuation of all before it, as views of one array."""
        whole, spans = self._join(instruction, turns)
        return [Continuation(whole[:stop], start) for start, stop in spans[1:]]

    def fit(self, item: LikelihoodRequest, max_new_tokens: int) -> Encoded:
        if not isinstance(item.request, UserRequest):
            return super().fit(item, max_new_tokens)
        # A reply continues in the role of its prompt's last token, so only the header differs.
        agent, user = self._headers[Role.AGENT], self._headers[Role.USER]
        encoded = super().fit(item, max_new_tokens + max(0, len(user) - len(agent)))
        return encoded._replace(
            text=encoded.text.removesuffix(self.layout.agent) + self.layout.user,
            prompt=np.concatenate([encoded.prompt[: -len(agent)], user]),
        )

    def encode(
        self, instruction: str, history: Sequence[Turn], replies: Sequence[str], truncated: bool
    ) -> Encoded:
        before, _ = self._join(instruction, history)
        continuations = [
            Continuation(np.concatenate([before, span.tokens]), len(before) + span.start)
            for span in (self._span(Role.AGENT, reply) for reply in replies)
        ]
        said = (self._text(*part) + self.layout.gap for part in _parts(instruction, history))
        prompt = np.concatenate([before, self._headers[Role.AGENT]])
        return Encoded("".join(said) + self.layout.agent, prompt, continuations, truncated)

    def _join(
        self, instruction: str, turns: Sequence[Turn]
    ) -> tuple[Tokens, list[tuple[int, int]]]:
        """All the spans in a row, and where the predicted part of each starts and stops."""
        pieces, places, length = [], [], 0
        for role, text in _parts(instruction, turns):
            span = self._span(role, text)
            pieces += [span.tokens, tokens(self._gap, role)]
            places.append((length + span.start, length + len(span.tokens)))
            length += len(span.tokens) + len(self._gap)
        return np.concatenate(pieces), places

    def _encode_span(self, role: Role, text: str) -> Continuation:
        span = tokens(self.vocabulary.encode([self._text(role, text)])[0], role)
        return Continuation(span, common_prefix(self._headers[role], span))

    def _text(self, role: Role, text: str) -> str:
        return self.layout.header(role) + self.chat.continuation(text)


def _parts(instruction: str, turns: Sequence[Turn]) -> list[tuple[Role, str]]:
    return [(Role.INSTRUCTION, instruction), *((ROLES[who], text) for who, text in turns)]
