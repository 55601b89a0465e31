"""Continuous batching: finished replies leave the batch, and new prefix groups enter it."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from .cache_attention import CacheStep
from .kv_cache import KVCache, probe
from .model_runner import ModelRunner
from .prefill import Prefill, from_prefix_cache, from_tree
from .recurrence import OUTSIDE, Lineage
from .requests import Budget, GenerationRequest, SamplingParams
from .sequences import STEPS_AHEAD, CacheRow, PrefixGroup, SequenceState, group_by_prefix
from .tokens import Role, tokens

_MIN_NUM_SEQS, _MAX_NUM_SEQS = 8, 12
"""The range from which a cache row's `max_num_seqs` is chosen."""
_SLACK = 1.125
"""The cache's size beside its rows' capacities. The rest pads them into bands."""


def generate(
    runner: ModelRunner, prompts: list[GenerationRequest], params: SamplingParams, budget: Budget
) -> Iterator[tuple[int, list[int]]]:
    """Yield each prompt's reply, sizing the KV cache to the budget."""
    example = probe(runner)
    slots = max(1, int(budget.cache_bytes / example.slot_bytes / _SLACK))
    # A hybrid's reply holds a state from its prefill on, and two while a step makes the next.
    state_slots = 2 * example.state_slots
    most = max(1, min(_MAX_NUM_SEQS, slots // 2 // state_slots)) if state_slots else len(prompts)
    alone = [bool(prompt.prefix_cache) for prompt in prompts]
    groups = group_by_prefix([prompt.tokens for prompt in prompts], alone, most)
    # Each sequence widens its whole row's attention, so run more only to fill a small batch.
    wanted = min(max(budget.tokens // 8 // len(groups), _MIN_NUM_SEQS), _MAX_NUM_SEQS)
    growth = params.max_new_tokens + STEPS_AHEAD

    def row_for(group: PrefixGroup) -> CacheRow:
        room = (slots - group.size) // growth
        return CacheRow(group, max(1, min(len(group.members), wanted, budget.tokens, room)), growth)

    def share(row: CacheRow) -> float:
        memory = row.capacity + state_slots * len(row.group.members)
        return max(memory / slots, row.max_num_seqs / budget.tokens)

    queue = deque(sorted(map(row_for, groups), key=lambda row: -row.capacity))
    cache = KVCache(runner, example.layers)
    return Scheduler(runner, cache, prompts, params, budget, share).run(queue)


@dataclass
class Scheduler:
    """Prefills and decodes prefix groups in one KV cache, with a row for each."""

    runner: ModelRunner
    cache: KVCache
    prompts: list[GenerationRequest]
    params: SamplingParams
    budget: Budget
    share: Callable[[CacheRow], float]
    """The part of the budget that a row takes: of the memory, or of a pass's tokens."""
    rows: list[CacheRow] = field(default_factory=list)
    """In the cache's order. A finished row keeps its place until the next layout."""

    def run(self, queue: deque[CacheRow]) -> Iterator[tuple[int, list[int]]]:
        while queue or any(row.running for row in self.rows):
            if queue and (entering := self._fitting(queue)):
                self._admit(entering)
            needed = [row.used + len(row.running) for row in self.rows]
            if (needed > self.cache.widths).any():
                self._arrange([])
            yield from self._step()

    def _fitting(self, queue: deque[CacheRow]) -> list[CacheRow]:
        """Take the rows that the budget has room for, or one if nothing else is running."""
        taken, entering = sum(self.share(row) for row in self.rows if row.running), []
        # A prefill stalls every reply, so wait until it is worth a pass.
        if taken <= 7 / 8:
            while queue and (not taken or round(taken + self.share(queue[0]), 9) <= 1):
                taken += self.share(queue[0])
                entering.append(queue.popleft())
        return entering

    def _arrange(self, entering: list[CacheRow]) -> None:
        """Lay the cache out anew, for the rows that go on and those that enter."""
        plans = {row: row.compact(n) for n, row in enumerate(self.rows) if row.running}
        plans |= {row: row.compact(OUTSIDE) for row in entering}
        self.rows = sorted(plans, key=lambda row: -plans[row].width)
        size = int(_SLACK * sum(row.capacity for row in self.rows))
        self.cache.arrange([plans[row] for row in self.rows], size)

    def _admit(self, entering: list[CacheRow]) -> None:
        """Give each row its place in the cache, and prefill it."""
        self._arrange(entering)
        prefills = {
            number: [Prefill.of(self.prompts[index]) for index in row.group.members]
            for number, row in enumerate(self.rows)
            if not row.running
        }
        resumed = {number: group[0] for number, group in prefills.items() if group[0].known}
        if fresh := {number: prefills[number] for number in prefills if number not in resumed}:
            from_tree(self.cache, fresh, self.budget.tokens)
        from_prefix_cache(self.cache, resumed, self.budget.tokens)
        for number, group in prefills.items():
            self.rows[number].open(group)

    def _step(self) -> Iterator[tuple[int, list[int]]]:
        """Decode one token of every running sequence, and yield the replies that end."""
        running = [(n, row, seq) for n, row in enumerate(self.rows) for seq in row.running]
        seqs = [seq for _, _, seq in running]
        ids, positions, roles, slots = np.array(
            [(seq.next_id, seq.position, seq.role, row.take_slot(seq)) for _, row, seq in running]
        ).T
        widths = self.cache.widths.tolist()
        distances = {
            number: np.stack([seq.distances(widths[number]) for seq in row.running])
            for number, row in enumerate(self.rows)
            if row.running
        }
        starts = {number: seq.state for number, seq in enumerate(seqs)}
        lineage = Lineage(np.full(len(seqs), OUTSIDE), starts, starts, self.runner.device)
        for number, seq in enumerate(seqs):
            seq.state = lineage.kept[number]
        step = CacheStep(self.cache, distances, slots, roles, lineage)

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
