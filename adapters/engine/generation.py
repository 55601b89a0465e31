"""Decodes many replies together. Finished ones leave the batch, and new families enter it."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from . import prefill
from .attention import HIDDEN, padded
from .cache import Cache, Step, probe, size_of
from .families import Family, find_families
from .lane import Branch, Lane
from .network import Network
from .tokens import Role, tokens
from .work import Budget, Generation, Seeded

FEWEST_SEATS, MOST_SEATS = 6, 12


def generate(
    network: Network, prompts: Sequence[Seeded], generation: Generation, budget: Budget
) -> Iterator[tuple[int, list[int]]]:
    example = probe(network)
    slots = budget.cache_bytes // size_of(example)
    found = find_families([p.tokens for p in prompts], alone=[bool(p.memory) for p in prompts])
    # Every seat widens the attention of its whole lane, so take more only to fill a small batch.
    wanted = min(max(budget.tokens // 8 // len(found), FEWEST_SEATS), MOST_SEATS)

    def seats(family: Family) -> int:
        room = (slots - family.size) // generation.max_new_tokens
        return max(1, min(len(family.members), wanted, budget.tokens, room))

    def capacity(family: Family) -> int:
        return padded(family.size + seats(family) * generation.max_new_tokens)

    # Lanes are equally wide, so each wave takes families of similar size.
    families = deque(sorted(found, key=capacity, reverse=True))
    while families:
        width, wave = capacity(families[0]), deque[tuple[Family, int]]()
        while families and 2 * capacity(families[0]) >= width:
            family = families.popleft()
            wave.append((family, seats(family)))
        lanes = min(len(wave), slots // width, budget.tokens // max(count for _, count in wave))
        cache = Cache(example, max(1, lanes), width)
        yield from Batch(network, cache, prompts, generation, budget).run(wave)
        del cache  # before the next wave allocates its own


class Batch:
    def __init__(
        self,
        network: Network,
        cache: Cache,
        prompts: Sequence[Seeded],
        generation: Generation,
        budget: Budget,
    ) -> None:
        self.network, self.cache, self.prompts = network, cache, prompts
        self.generation, self.budget = generation, budget
        self.lanes: list[Lane] = []

    def run(self, queue: deque[tuple[Family, int]]) -> Iterator[tuple[int, list[int]]]:
        """`queue` has each family with its number of seats."""
        while queue or self.lanes:
            free = self.cache.lanes - len(self.lanes)
            # A prefill stalls every reply, so wait until it is worth a pass.
            if queue and 8 * free >= self.cache.lanes:
                self._admit([queue.popleft() for _ in range(min(free, len(queue)))])
            yield from self._step()
            self._close_gaps()

    def _admit(self, families: list[tuple[Family, int]]) -> None:
        fresh, resumed = [], []
        for family, seats in families:
            prompt = self.prompts[family.members[0]]
            if prefill.remembered(prompt):
                resumed.append(family.members[0])
            else:
                fresh.append((family.members, seats))
        network, cache, budget = self.network, self.cache, self.budget.tokens
        if fresh:
            texts = [[self.prompts[index].tokens for index in members] for members, _ in fresh]
            filled = prefill.from_tree(network, cache, len(self.lanes), texts, budget)
            for (members, seats), slots in zip(fresh, filled, strict=True):
                self._open_lane(dict(zip(members, slots, strict=True)), seats)
        prompts = [self.prompts[index] for index in resumed]
        prefill.from_memory(network, cache, len(self.lanes), prompts, budget)
        for index, prompt in zip(resumed, prompts, strict=True):
            self._open_lane({index: np.arange(len(prompt.tokens) - 1)}, seats=1)

    def _open_lane(self, slots: dict[int, np.ndarray], seats: int) -> None:
        """`slots` has, for each of the lane's prompts, where its tokens are."""
        branches = (Branch(i, self.prompts[i], slots[i], self.cache.capacity) for i in slots)
        width = max(int(held.max(initial=-1)) for held in slots.values()) + 1
        self.lanes.append(Lane(width, seats, deque(branches)))
        self.lanes[-1].fill_seats()

    def _step(self) -> Iterator[tuple[int, list[int]]]:
        seated = [(n, lane, branch) for n, lane in enumerate(self.lanes) for branch in lane.running]
        places = np.array([(n, lane.take_slot(branch)) for n, lane, branch in seated]).T
        branches = [branch for _, _, branch in seated]
        ids, positions, depths, roles = np.array(
            [(b.next_id, b.position, b.depth, b.role) for b in branches], np.int32
        ).T
        width = self.cache.reserve(max(lane.width for lane in self.lanes))
        seen = np.stack([branch.depths[:width] for branch in branches])
        distances = np.where(seen == HIDDEN, seen, depths[:, None] - seen)
        counts = [len(lane.running) for lane in self.lanes]
        step = Step(self.network, self.cache, counts, places, roles, distances)

        chosen = []
        for rows, logits in self.network.logits(self.network.hidden_states(ids, positions, step)):
            chosen += self.generation.sampler.choose(logits, [b.random for b in branches[rows]])
        for (number, lane, branch), token in zip(seated, chosen, strict=True):
            branch.append(token)
            if self.generation.is_over(branch.reply):
                self._remember(number, branch)
                lane.release(branch)
                yield branch.index, branch.reply

    def _remember(self, lane: int, branch: Branch) -> None:
        prompt = self.prompts[branch.index]
        if prompt.memory:
            computed = np.concatenate([prompt.tokens, tokens(branch.reply[:-1], Role(branch.role))])
            prompt.memory.states = self.cache.save(lane, len(computed))
            prompt.memory.tokens = computed

    def _close_gaps(self) -> None:
        """Move the last lane into each finished one's place, so that busy lanes stay together."""
        for number in reversed(range(len(self.lanes))):
            if not self.lanes[number].running:
                last = self.lanes.pop()
                if number < len(self.lanes):
                    self.cache.move(len(self.lanes), number, last.width)
                    self.lanes[number] = last
