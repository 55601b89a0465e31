"""What is known of a server's context window, which it never states outright."""

import math
from dataclasses import replace

from harness.dialogue import Request

_MARGIN = 0.9
"""A prompt this near to one that was too long is not tried, or the limit would be found slowly."""
_GROWTH = 200
"""So many more bytes are surely more tokens."""
_SMALLEST = 256
"""No window is smaller. A server that repeats a lower count is not counting."""


class Window:
    """Measures prompts in bytes, since only the server has the tokenizer."""

    def __init__(self, stated: float = math.inf) -> None:
        self._stated, self._taken, self._refused = stated, 0, math.inf
        self._peaks: dict[str, tuple[int, int]] = {}

    def fit(self, request: Request) -> Request:
        """The request without the oldest turns that are known not to fit."""
        most = min(self._stated, max(self._taken, _MARGIN * self._refused))
        while _size(request) > most and (shorter := shorten(request)):
            request = shorter
        return request

    def refused(self, request: Request) -> None:
        self._refused = min(self._refused, _size(request))

    def took(self, request: Request, tokens: int) -> bool:
        """Note an answer. Return whether its count of prompt tokens shows that turns were dropped.

        Some servers do that without a word, and then the count stops growing with the dialogue.
        """
        size, dialogue = _size(request), request.key[0]
        self._taken = max(self._taken, size)
        if len(request.history) < 2 or tokens < _SMALLEST:
            return False
        peak_tokens, peak_size = self._peaks.get(dialogue, (0, 0))
        if tokens > peak_tokens or (tokens == peak_tokens and size < peak_size):
            self._peaks[dialogue] = tokens, size
        return tokens <= peak_tokens and size > peak_size + _GROWTH


def shorten(request: Request) -> Request | None:
    """The request less an eighth of its turns, the oldest."""
    history = request.history
    if len(history) < 2:
        return None
    return replace(request, history=history[max(1, len(history) // 8) :])


def _size(request: Request) -> int:
    return len(request.instruction.encode()) + sum(len(t.text.encode()) for t in request.history)
