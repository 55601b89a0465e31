"""The scheduler's bookkeeping: which prompts share a cache row, and which slots each reply sees."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np

from .attention import HIDDEN, padded
from .kv_cache import RowPlan
from .prefill import Prefill
from .tokens import Tokens, common_prefix, ids_of, may_see, positions_of, prefix_order, roles_of

STEPS_AHEAD = 16
"""The decoding steps for which a row gets room in each layout of the cache."""


@dataclass
class PrefixGroup:
    """Prompts that are mostly one another's prefixes, such as the rounds of one dialogue."""

    members: list[int]
    size: int
    """Distinct tokens among the members."""
    longest: int


def group_by_prefix(
    prompts: Sequence[Tokens], alone: Sequence[bool], most: int
) -> list[PrefixGroup]:
    """Group the prompts by index, `most` to a group. One that is marked `alone` has its own.

    Each reply attends over all of its group's tokens, so a group must stay close to one chain.
    """
    groups: list[PrefixGroup] = []
    for index in prefix_order(prompts):
        prompt = prompts[index]
        if groups and not (alone[index] or alone[groups[-1].members[0]]):
            group = groups[-1]
            previous = prompts[group.members[-1]]
            shared = common_prefix(previous, prompt)
            size, longest = group.size + len(prompt) - shared, max(group.longest, len(prompt))
            # Less sharing than this is a preamble, which the prefill computes once anyway.
            is_close = 4 * shared >= 3 * min(len(previous), len(prompt)) and 2 * size <= 3 * longest
            if is_close and len(group.members) < most:
                group.members.append(index)
                group.size, group.longest = size, longest
                continue
        groups.append(PrefixGroup([index], len(prompt), len(prompt)))
    return groups


class SequenceState:
    """A reply that is being decoded. Its first step computes its prompt's last token."""

    def __init__(self, index: int, prefill: Prefill) -> None:
        prompt, slots = prefill.prompt, prefill.slots
        self.state = prefill.states[len(slots)]
        kept = prefill.states[prefill.checkpoint] if prompt.prefix_cache else {}
        self.checkpoint = prefill.checkpoint, kept
        """How many tokens a hybrid's prefix cache will hold, and the state after them."""
        roles = roles_of(prompt.tokens)
        self.index, self.random = index, Random(prompt.seed)
        self.next_id, self.role = int(ids_of(prompt.tokens)[-1]), int(roles[-1])
        self.position = int(positions_of(prompt.tokens)[-1])
        self.slots = slots
        """Where in its row each of its computed tokens is."""
        self._unseen = np.flatnonzero(~may_see(roles[-1:], roles[:-1]))
        self.reply: list[int] = []

    def distances(self, width: int) -> np.ndarray:
        """For each slot of its row, how many tokens before its newest that one lies."""
        found = np.full(width, HIDDEN, np.int32)
        found[self.slots] = np.arange(len(self.slots))[::-1]
        found[self.slots[self._unseen]] = HIDDEN
        return found

    def append(self, token: int) -> None:
        self.reply.append(token)
        self.next_id, self.position = token, self.position + 1


@dataclass(eq=False)
class CacheRow:
    """One prefix group's row of the KV cache, with its running and waiting sequences."""

    group: PrefixGroup
    max_num_seqs: int
    """Most replies that run at once. The rest wait, which keeps the row narrow."""
    growth: int
    """Most slots that one reply can come to need."""
    used: int = 0
    waiting: deque[SequenceState] = field(default_factory=deque)
    running: list[SequenceState] = field(default_factory=list)

    @property
    def capacity(self) -> int:
        """Most slots that it can still come to need, which falls as its last replies end."""
        most = self.group.size + self.max_num_seqs * self.growth
        if self.running and not self.waiting:
            most = min(most, self.used + sum(self.growth - len(seq.reply) for seq in self.running))
        return padded(most)

    def open(self, prefills: Sequence[Prefill]) -> None:
        """Start the group's replies, once their prompts are in the row."""
        self.waiting.extend(map(SequenceState, self.group.members, prefills, strict=True))
        self.used = max(int(prefill.slots.max(initial=-1)) for prefill in prefills) + 1
        self._schedule()

    def compact(self, number: int) -> RowPlan:
        """Give up the slots of finished replies. A row that is not yet open asks for its first."""
        seqs = [*self.running, *self.waiting]
        if not seqs:
            return RowPlan(number, np.arange(0), self.group.size + STEPS_AHEAD * self.max_num_seqs)
        kept = np.unique(np.concatenate([seq.slots for seq in seqs]))
        for seq in seqs:
            seq.slots = kept.searchsorted(seq.slots)
        self.used = len(kept)
        return RowPlan(number, kept, self.used + STEPS_AHEAD * len(self.running))

    def take_slot(self, sequence: SequenceState) -> int:
        sequence.slots = np.append(sequence.slots, [self.used])
        self.used += 1
        return self.used - 1

    def release(self, sequence: SequenceState) -> None:
        self.running.remove(sequence)
        self._schedule()

    def _schedule(self) -> None:
        while self.waiting and len(self.running) < self.max_num_seqs:
            self.running.append(self.waiting.popleft())
