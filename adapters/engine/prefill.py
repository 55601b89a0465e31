"""Prefill: computes the prompts into their cache rows, all but each one's last token."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from .attention import HIDDEN
from .kv_cache import CacheStep, KVCache
from .model_runner import ModelRunner
from .recurrence import OUTSIDE, Lineage, State
from .requests import GenerationRequest
from .tokens import Tokens, common_prefix, ids_of, may_see, positions_of, roles_of
from .tree_attention import slices, tree_for

_REWRITTEN = 16
"""How many of a prompt's last tokens a template may write otherwise once the reply is history."""


@dataclass
class Prefill:
    """One prompt on its way into a cache row."""

    prompt: GenerationRequest
    slots: np.ndarray
    """Where its tokens are in the row."""
    known: int
    """How many of its first tokens its prefix cache holds."""
    states: dict[int, State]
    """A hybrid's recurrent states, by the number of tokens that they follow."""

    @classmethod
    def of(cls, prompt: GenerationRequest) -> "Prefill":
        slots, cache = np.arange(len(prompt.tokens) - 1, dtype=np.int32), prompt.prefix_cache
        known = common_prefix(cache.tokens, prompt.tokens[:-1]) if cache else 0
        if not cache or (cache.recurrent and known < len(cache.tokens)):
            return cls(prompt, slots, 0, {0: {}})
        return cls(prompt, slots, known, {known: cache.recurrent})

    @property
    def checkpoint(self) -> int:
        """The number of tokens after which a hybrid's state is left for the next prompt."""
        margin = _REWRITTEN if self.prompt.prefix_cache else 0
        return max(self.known, len(self.slots) - margin)

    @property
    def wanted(self) -> set[int]:
        """The numbers of tokens whose states have yet to be computed."""
        return {self.checkpoint, len(self.slots)} - {self.known}


def from_tree(
    runner: ModelRunner, cache: KVCache, first: int, groups: Sequence[list[Prefill]], budget: int
) -> None:
    """Compute the groups as one tree, and copy each one's part into a row, from row `first`."""
    members = [member for group in groups for member in group]
    tree = tree_for(runner, [member.prompt.tokens[:-1] for member in members])
    remaining, sources, targets = iter(tree.paths), [], []
    for row, group in enumerate(groups, start=first):
        paths = [next(remaining) for _ in group]
        nodes = np.unique(np.concatenate(paths))
        for member, path in zip(group, paths, strict=True):
            member.slots = nodes.searchsorted(path)
        sources.append(nodes)
        targets.append([np.full(len(nodes), row), np.arange(len(nodes))])
    source, target = np.concatenate(sources), np.concatenate(targets, axis=1)
    cache.reserve(max(map(len, sources)))

    def write(local: Tensor, places: Tensor, layer: int, key: Tensor, value: Tensor) -> None:
        cache.write(layer, places, key[:, local], value[:, local])

    ends = [
        (member, length, int(path[length - 1]))
        for member, path in zip(members, tree.paths, strict=True)
        for length in member.wanted
    ]
    for piece in slices(runner, tree, budget, {node for _, _, node in ends}):
        here = (piece.nodes.start <= source) & (source < piece.nodes.stop)
        local = runner.tensor(source[here] - piece.nodes.start)
        piece.store = partial(write, local, runner.tensor(target[:, here]))
        piece.run()
        for member, length, node in ends:
            if node in piece.nodes:
                member.states[length] = piece.states.get(node, {})


def from_prefix_cache(
    runner: ModelRunner, cache: KVCache, first: int, members: list[Prefill], budget: int
) -> None:
    """Restore each prompt's prefix cache into a row, from row `first`, and compute the rest."""
    for row, member in enumerate(members, start=first):
        saved = member.prompt.prefix_cache
        cache.restore(row, saved.states if saved else {}, member.known)
    left = [member.slots[member.known :] for member in members]
    while busy := [n for n, slots in enumerate(left) if len(slots)]:
        # Neighbouring rows go together while their padded size is within the budget.
        start = stop = busy[0]
        while stop < len(left) and len(left[stop]):
            if stop > start and (stop - start + 1) * max(map(len, left[start : stop + 1])) > budget:
                break
            stop += 1
        pieces = [(members[n], left[n][:budget]) for n in range(start, stop)]
        _extend(runner, cache, first + start, pieces)
        left[start:stop] = [slots[budget:] for slots in left[start:stop]]


def _extend(
    runner: ModelRunner, cache: KVCache, first: int, pieces: Sequence[tuple[Prefill, Tokens]]
) -> None:
    """Compute some slots of each row. These rows hold one sequence, so a slot is a depth."""
    width = cache.reserve(max(int(slots[-1]) + 1 for _, slots in pieces))
    keys, columns, distances = np.arange(width, dtype=np.int32), [], []
    for row, (member, slots) in enumerate(pieces, start=first):
        sequence = member.prompt.tokens
        own, back = sequence[slots], slots[:, None] - keys
        seen = (back >= 0) & may_see(roles_of(own)[:, None], roles_of(np.resize(sequence, width)))
        distances.append(np.where(seen, back, np.int32(HIDDEN)))
        positions = positions_of(sequence)[slots]
        columns.append([np.full(len(slots), row), slots, ids_of(own), positions, roles_of(own)])
    table = np.concatenate(columns, axis=1)
    counts = [len(slots) for _, slots in pieces]
    lineage, seen = _lineage(runner, pieces), np.concatenate(distances)
    step = CacheStep(runner, cache, counts, table[:2], table[4], seen, lineage, first)
    runner.hidden_states(table[2], table[3], step)


def _lineage(runner: ModelRunner, pieces: Sequence[tuple[Prefill, Tokens]]) -> Lineage:
    """Each piece is a chain, which leaves in its prompt's `states` those that are needed later."""
    starts, ends, count = {}, {}, 0
    for member, slots in pieces:
        before, after = int(slots[0]), int(slots[-1]) + 1
        states = member.states
        starts[count] = states[before] if before == member.checkpoint else states.pop(before)
        for length in member.wanted | {after}:
            if before < length <= after:
                ends[count + length - before - 1] = states, length
        count += len(slots)
    parents = np.arange(count) - 1
    parents[list(starts)] = OUTSIDE
    lineage = Lineage(parents, starts, ends, runner.device)
    for token, (states, length) in ends.items():
        states[length] = lineage.kept[token]
    return lineage
