"""Which form of a chat request a server takes. It is learned from refusals, which cost nothing.

Model names say too little: they are new every month, and a gateway can give any name to any model.
"""

import re
from dataclasses import dataclass, replace
from typing import Self

from pydantic import JsonValue

from harness.dialogue import Request
from harness.models.reasoning import ROOMS
from harness.provider import Decoding, StructuredRequest
from harness.remote.endpoint import Rejected
from harness.remote.messages import plain_messages

from ..hf.chat import alternating

REASONING_TOKENS = ROOMS[-1]
"""Added to the token limit of a model that turns out to spend it on reasoning."""

LAYOUTS = ("plain", "alternating", "no_system")
SILENCE = "..."
"""Stands for an empty turn, where a server takes none."""
LIMITS = ("max_tokens", "max_completion_tokens")
_OPTIONAL = ("reasoning_effort", "top_k", "top_p", "temperature", "seed", "response_format")
_ABOUT_ROLES = re.compile(r"\broles?\b|alternate|\b(user|system) (message|query)", re.IGNORECASE)
_ABOUT_EMPTY = re.compile(
    r"at least one (\S+ )?message|contents? is not specified|empty|must have a text", re.IGNORECASE
)
_UNKNOWN = re.compile(r"support|unrecogni|unknown|unexpected|not permitted", re.IGNORECASE)


def chat_messages(
    request: Request, strictness: int = 0, filled: bool = False
) -> list[dict[str, str]]:
    """A request as messages. At strictness 1 the roles alternate, and at 2 none is `system`."""
    turns = [(message["role"], message["content"]) for message in plain_messages(request)]
    first = [turns.pop(0)] if request.instruction else []
    if first and strictness > 1:
        first, turns = [], [("user", request.instruction), *turns]
    if strictness or not (first or turns):
        turns = alternating(turns)
    return [
        {"role": role, "content": SILENCE if filled and not text.strip() else text}
        for role, text in first + turns
    ]


@dataclass(frozen=True)
class Compatibility:
    """What is known so far of the requests that a server takes."""

    limits: tuple[str, ...]
    """The names for the token limit that are left to try."""
    fixed: dict[str, JsonValue]
    """The user's own parameters, which are sent as they are."""
    required: frozenset[str]
    """The sampling options that the user set. A server that refuses one is an error."""
    dropped: frozenset[str] = frozenset()
    reasoning_off: bool = False
    room: int = 0
    """The tokens that are added to the limit, for reasoning or so that a reply can finish."""
    most_room: int = REASONING_TOKENS
    strictness: int = 0
    filled: bool = False
    """Whether empty turns have to be filled."""
    withheld: frozenset[str] = frozenset()
    """The sampling parameters that are left to the server."""

    def messages(self, request: Request) -> list[dict[str, str]]:
        return chat_messages(request, self.strictness, self.filled)

    def with_less_room(self) -> Self | None:
        """What to try before any history is cut, when a request is too long for the window."""
        if self.room <= ROOMS[0]:
            return None
        return replace(self, room=self.room // 2, most_room=self.room // 2)

    def parameters(self, request: Request, decoding: Decoding) -> dict[str, JsonValue]:
        limit = decoding.max_new_tokens + self.room
        wanted: dict[str, JsonValue] = {"temperature": decoding.temperature}
        if not self.fixed.keys() & LIMITS:
            wanted[self.limits[0]] = limit
        if decoding.temperature or "temperature" in self.withheld:
            wanted |= {"top_p": decoding.top_p, "seed": decoding.seed}
            if decoding.top_k:
                wanted["top_k"] = decoding.top_k
        if self.reasoning_off:
            wanted["reasoning_effort"] = "none"
        if isinstance(request, StructuredRequest):
            wanted["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": request.schema},
            }
        unsent = self.dropped | self.withheld
        return {name: wanted[name] for name in wanted if name not in unsent} | self.fixed

    def after(self, rejection: Rejected, request: Request, decoding: Decoding) -> Self | None:
        """What to try next, if anything. Each step uses something up, so the steps end."""
        ours = self.parameters(request, decoding).keys() - self.fixed.keys()
        named = [name for name in (*LIMITS, *_OPTIONAL) if name in ours]
        if rejection.parameter in named:
            named = [rejection.parameter]
        else:
            named = [name for name in named if re.search(rf"\b{name}\b", rejection.reason)]
        if not named and "response_format" in ours:  # servers refuse it in many wordings
            named = ["response_format"]
        if not named:
            if not self.filled and _ABOUT_EMPTY.search(rejection.reason):
                return replace(self, strictness=max(1, self.strictness), filled=True)
            stricter = self.strictness < 2 and _ABOUT_ROLES.search(rejection.reason)
            return replace(self, strictness=self.strictness + 1) if stricter else None
        if (name := named[0]) in LIMITS:
            swap = len(self.limits) > 1 and _UNKNOWN.search(rejection.reason)
            return replace(self, limits=self.limits[1:]) if swap else None
        if name in ("temperature", "top_p") and not self.reasoning_off:
            return replace(self, reasoning_off=True)  # some models sample only without reasoning
        return None if name in self.required else replace(self, dropped=self.dropped | {name})
