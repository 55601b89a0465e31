"""Continuous batching: finished replies leave the batch, and new prefix groups enter it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .attention import HIDDEN, padded
from .kv_cache import CacheStep, KVCache, probe
from .model_runner import ModelRunner
from .prefill import Prefill, from_prefix_cache, from_tree
from .recurrence import OUTSIDE, Lineage
from .requests import Budget, GenerationRequest, SamplingParams
from .sequences import CacheRow, PrefixGroup, SequenceState, group_by_prefix
from .tokens import Role, tokens

_MIN_NUM_SEQS, _MAX_NUM_SEQS = 6, 12
"""The range from which a cache row's `max_num_seqs` is chosen."""


def generate(
    runner: ModelRunner, prompts: list[GenerationRequest], params: SamplingParams, budget: Budget
) -> Iterator[tuple[int, list[int]]]:
    """Yield each prompt's reply, sizing the KV cache to the budget."""
    example = probe(runner)
    slots = budget.cache_bytes // example.slot_bytes
    # A hybrid's reply holds a state from its prefill on, and two while a step makes the next.
    state_slots = 2 * example.state_slots
    most = max(1, min(_MAX_NUM_SEQS, slots // 2 // state_slots)) if state_slots else len(prompts)
    alone = [bool(prompt.prefix_cache) for prompt in prompts]
    found = group_by_prefix([prompt.tokens for prompt in prompts], alone, most)
    # Each sequence widens its whole row's attention, so run more only to fill a small batch.
    wanted = min(max(budget.tokens // 8 // len(found), _MIN_NUM_SEQS), _MAX_NUM_SEQS)

    def max_num_seqs(group: PrefixGroup) -> int:
        room = (slots - group.size) // params.max_new_tokens
        return max(1, min(len(group.members), wanted, budget.tokens, room))

    def capacity(group: PrefixGroup) -> int:
        return padded(group.size + max_num_seqs(group) * params.max_new_tokens)

    # Rows are equally wide, so each wave takes groups of similar size.
    groups = deque(sorted(found, key=capacity, reverse=True))
    while groups:
        width, wave = capacity(groups[0]), deque[tuple[PrefixGroup, int]]()
        while groups and 2 * capacity(groups[0]) >= width:
            group = groups.popleft()
            wave.append((group, max_num_seqs(group)))
        each = width + state_slots * max(len(group.members) for group, _ in wave)
        rows = min(len(wave), slots // each, budget.tokens // max(count for _, count in wave))
        cache = KVCache(example.layers, max(1, rows), width)
        yield from Scheduler(runner, cache, prompts, params, budget).run(wave)
        del cache  # before the next wave allocates its own


@dataclass
class Scheduler:
    """Prefills and decodes prefix groups in one KV cache, with a row for each."""

    runner: ModelRunner
    cache: KVCache
    prompts: list[GenerationRequest]
    params: SamplingParams
    budget: Budget
    rows: list[CacheRow] = field(default_factory=list)

    def run(self, queue: deque[tuple[PrefixGroup, int]]) -> Iterator[tuple[int, list[int]]]:
        """Decode until all is done. `queue` has each group with its `max_num_seqs`."""
        while queue or self.rows:
            free = self.cache.num_rows - len(self.rows)
            # A prefill stalls every reply, so wait until it is worth a pass.
            if queue and 8 * free >= self.cache.num_rows:
                self._admit([queue.popleft() for _ in range(min(free, len(queue)))])
            yield from self._step()
            self._close_gaps()

    def _admit(self, groups: list[tuple[PrefixGroup, int]]) -> None:
        """Prefill a free cache row for each group."""
        fresh: list[tuple[dict[int, Prefill], int]] = []
        resumed: list[tuple[dict[int, Prefill], int]] = []
        for group, max_num_seqs in groups:
            members = {index: Prefill.of(self.prompts[index]) for index in group.members}
            (resumed if members[group.members[0]].known else fresh).append((members, max_num_seqs))
        runner, cache, budget, first = self.runner, self.cache, self.budget.tokens, len(self.rows)
        if fresh:
            from_tree(runner, cache, first, [list(group.values()) for group, _ in fresh], budget)
        singles = [member for group, _ in resumed for member in group.values()]
        from_prefix_cache(runner, cache, first + len(fresh), singles, budget)
        for members, max_num_seqs in fresh + resumed:
            self._open_row(members, max_num_seqs)

    def _open_row(self, members: dict[int, Prefill], max_num_seqs: int) -> None:
        seqs = (SequenceState(index, members[index], self.cache.capacity) for index in members)
        width = max(int(member.slots.max(initial=-1)) for member in members.values()) + 1
        self.rows.append(CacheRow(width, max_num_seqs, deque(seqs)))
        self.rows[-1].schedule()

    def _step(self) -> Iterator[tuple[int, list[int]]]:
        """Decode one token of every running sequence, and yield the replies that end."""
        running = [(n, row, seq) for n, row in enumerate(self.rows) for seq in row.running]
        places = np.array([(n, row.take_slot(seq)) for n, row, seq in running]).T
        seqs = [seq for _, _, seq in running]
        ids, positions, depths, roles = np.array(
            [(s.next_id, s.position, s.depth, s.role) for s in seqs], np.int32
        ).T
        width = self.cache.reserve(max(row.width for row in self.rows))
        seen = np.stack([seq.depths[:width] for seq in seqs])
        distances = np.where(seen == HIDDEN, seen, depths[:, None] - seen)
        counts = [len(row.running) for row in self.rows]
        starts = {number: seq.state for number, seq in enumerate(seqs)}
        lineage = Lineage(np.full(len(seqs), OUTSIDE), starts, starts, self.runner.device)
        for number, seq in enumerate(seqs):
            seq.state = lineage.kept[number]
        step = CacheStep(self.runner, self.cache, counts, places, roles, distances, lineage)

        chosen = []
        for chunk, logits in self.runner.logits(self.runner.hidden_states(ids, positions, step)):
            chosen += self.params.sampler.choose(logits, [s.random for s in seqs[chunk]])
        for (number, row, seq), token in zip(running, chosen, strict=True):
            seq.append(token)
            if self.params.is_over(seq.reply):
                self._save_prefix(number, seq)
                row.release(seq)
                yield seq.index, seq.reply

    def _save_prefix(self, row: int, seq: SequenceState) -> None:
        prompt = self.prompts[seq.index]
        if prompt.prefix_cache:
            computed = np.concatenate([prompt.tokens, tokens(seq.reply[:-1], Role(seq.role))])
            if self.runner.is_hybrid:
                length, prompt.prefix_cache.recurrent = seq.checkpoint
                computed = computed[:length]
            prompt.prefix_cache.states = self.cache.save(row, len(computed))
            prompt.prefix_cache.tokens = computed

    def _close_gaps(self) -> None:
        """Move the last row into each finished one's place, so that busy rows stay together."""
        for number in reversed(range(len(self.rows))):
            if not self.rows[number].running:
                last = self.rows.pop()
                if number < len(self.rows):
                    self.cache.move(len(self.rows), number, last.width)
                    self.rows[number] = last
