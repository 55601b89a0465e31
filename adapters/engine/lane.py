"""The bookkeeping of one cache lane: whose replies are running, and in which slots."""

import heapq
from collections import deque
from dataclasses import dataclass, field
from random import Random

import numpy as np

from .attention import HIDDEN
from .tokens import ids_of, may_see, positions_of, roles_of
from .work import Seeded


class Branch:
    """One reply in progress. It starts by computing its prompt's last token."""

    def __init__(self, index: int, prompt: Seeded, slots: np.ndarray, capacity: int) -> None:
        """`slots` hold the rest of the prompt."""
        roles = roles_of(prompt.tokens)
        self.index, self.random = index, Random(prompt.seed)
        self.next_id, self.role = int(ids_of(prompt.tokens)[-1]), int(roles[-1])
        self.depth, self.position = len(slots), int(positions_of(prompt.tokens)[-1])
        self.depths = np.full(capacity, HIDDEN, np.int32)
        """The depth of the token in each slot that this reply sees."""
        self.depths[slots] = np.where(
            may_see(roles[-1:], roles[:-1]), np.arange(len(slots)), HIDDEN
        )
        self.reply: list[int] = []
        self.own_slots: list[int] = []

    def append(self, token: int) -> None:
        self.reply.append(token)
        self.next_id, self.depth, self.position = token, self.depth + 1, self.position + 1


@dataclass
class Lane:
    width: int
    """One past the highest slot used so far."""
    seats: int
    """Most replies that run at once. The rest wait, which keeps the lane narrow."""
    waiting: deque[Branch]
    running: list[Branch] = field(default_factory=list)
    free: list[int] = field(default_factory=list)

    def fill_seats(self) -> None:
        while self.waiting and len(self.running) < self.seats:
            self.running.append(self.waiting.popleft())

    def take_slot(self, branch: Branch) -> int:
        if self.free:
            slot = heapq.heappop(self.free)
        else:
            slot, self.width = self.width, self.width + 1
        branch.own_slots.append(slot)
        branch.depths[slot] = branch.depth
        return slot

    def release(self, branch: Branch) -> None:
        self.running.remove(branch)
        self.free += branch.own_slots
        heapq.heapify(self.free)
        self.fill_seats()
