"""The scheduler's bookkeeping: which prompts share a cache row, and which slots each reply sees."""

import heapq
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np

from .attention import HIDDEN
from .prefill import Prefill
from .tokens import Tokens, common_prefix, ids_of, may_see, positions_of, prefix_order, roles_of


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

    def __init__(self, index: int, prefill: Prefill, capacity: int) -> None:
        prompt, slots = prefill.prompt, prefill.slots
        self.state = prefill.states[len(slots)]
        kept = prefill.states[prefill.checkpoint] if prompt.prefix_cache else {}
        self.checkpoint = prefill.checkpoint, kept
        """How many tokens a hybrid's prefix cache will hold, and the state after them."""
        roles = roles_of(prompt.tokens)
        self.index, self.random = index, Random(prompt.seed)
        self.next_id, self.role = int(ids_of(prompt.tokens)[-1]), int(roles[-1])
        self.depth, self.position = len(slots), int(positions_of(prompt.tokens)[-1])
        self.depths = np.full(capacity, HIDDEN, np.int32)
        """The depth of the token in each slot that this reply sees."""
        visible = may_see(roles[-1:], roles[:-1])
        self.depths[slots] = np.where(visible, np.arange(len(slots)), HIDDEN)
        self.reply: list[int] = []
        self.own_slots: list[int] = []

    def append(self, token: int) -> None:
        self.reply.append(token)
        self.next_id, self.depth, self.position = token, self.depth + 1, self.position + 1


@dataclass
class CacheRow:
    """One prefix group's row of the KV cache, with its running and waiting sequences."""

    width: int
    """One past the highest slot used so far."""
    max_num_seqs: int
    """Most replies that run at once. The rest wait, which keeps the row narrow."""
    waiting: deque[SequenceState]
    running: list[SequenceState] = field(default_factory=list)
    free: list[int] = field(default_factory=list)

    def schedule(self) -> None:
        while self.waiting and len(self.running) < self.max_num_seqs:
            self.running.append(self.waiting.popleft())

    def take_slot(self, sequence: SequenceState) -> int:
        if self.free:
            slot = heapq.heappop(self.free)
        else:
            slot, self.width = self.width, self.width + 1
        sequence.own_slots.append(slot)
        sequence.depths[slot] = sequence.depth
        return slot

    def release(self, sequence: SequenceState) -> None:
        self.running.remove(sequence)
        self.free += sequence.own_slots
        heapq.heapify(self.free)
        self.schedule()
