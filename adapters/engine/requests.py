"""The requests that the engine takes, and the limits within which it works."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .recurrence import State
from .sampling import Sampler
from .tokens import Tokens, tokens
from .tree_attention import KeysAndValues


class Continuation(NamedTuple):
    """Asks for the summed log-probability of `tokens[start:]`, where `start` is at least 1."""

    tokens: Tokens
    start: int

    @property
    def length(self) -> int:
        """The number of tokens that are scored."""
        return len(self.tokens) - self.start


class Score(NamedTuple):
    logprob: float
    is_greedy: bool
    """Whether each token was the likeliest. It is False unless `greedy` was asked for."""


@dataclass(eq=False)
class PrefixCache:
    """Carries a live conversation's keys and values from one reply to the next.

    The next prompt takes over whatever prefix it shares with `tokens`, so a cache is never wrong,
    only less useful, when history is cut or rewritten. The plain path ignores it.
    """

    tokens: Tokens = field(default_factory=lambda: tokens([]))
    states: KeysAndValues = field(default_factory=dict)
    recurrent: State = field(default_factory=dict)
    """A hybrid's state after `tokens`. It cannot be wound back, so all of them must be shared."""


class GenerationRequest(NamedTuple):
    """A prompt to continue, with the seed that alone decides its reply's randomness."""

    tokens: Tokens
    seed: int = 0
    prefix_cache: PrefixCache | None = None


@dataclass(frozen=True)
class SamplingParams:
    """How replies are drawn. A reply continues in the role of its prompt's last token."""

    max_new_tokens: int
    sampler: Sampler
    is_finished: Callable[[Sequence[int]], bool]
    """The stopping rule, given the reply so far. The id that ends a reply is part of it."""

    def is_over(self, reply: Sequence[int]) -> bool:
        return len(reply) >= self.max_new_tokens or self.is_finished(reply)


class Budget(NamedTuple):
    tokens: int
    """The most tokens in one forward pass."""
    cache_bytes: int
    """The most memory for the keys and values of the replies in progress."""

    def halved(self) -> Budget:
        return Budget(max(1, self.tokens // 2), self.cache_bytes // 2)
