"""Prefill: computes the prompts into their cache rows, all but each one's last token."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from .attention import HIDDEN
from .cache_attention import CacheStep
from .kv_cache import KVCache
from .model_runner import ModelRunner
from .recurrence import OUTSIDE, Lineage, State
from .requests import GenerationRequest
from .tokens import Tokens, common_prefix, ids_of, may_see, positions_of, roles_of
from .tree_attention import Writer, slices, tree_for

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
    def of(cls, prompt: GenerationRequest) -> Prefill:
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


def from_tree(cache: KVCache, groups: Mapping[int, list[Prefill]], budget: int) -> None:
    """Compute the groups as one tree, and copy each one's part into the row of its number."""
    members = [member for group in groups.values() for member in group]
    tree = tree_for(cache.runner, [member.prompt.tokens[:-1] for member in members])
    remaining, columns = iter(tree.paths), []
    for row, group in groups.items():
        paths = [next(remaining) for _ in group]
        nodes = np.unique(np.concatenate(paths))
        for member, path in zip(group, paths, strict=True):
            member.slots = nodes.searchsorted(path)
        columns.append([nodes, np.full(len(nodes), row), np.arange(len(nodes))])
    source, rows, slots = np.concatenate(columns, axis=1)

    def store(write: Writer, local: Tensor, layer: int, key: Tensor, value: Tensor) -> None:
        write(layer, key.index_select(1, local), value.index_select(1, local))

    ends = [
        (member, length, int(path[length - 1]))
        for member, path in zip(members, tree.paths, strict=True)
        for length in member.wanted
    ]
    for piece in slices(cache.runner, tree, budget, {node for _, _, node in ends}):
        here = (piece.nodes.start <= source) & (source < piece.nodes.stop)
        local = cache.runner.tensor(source[here] - piece.nodes.start)
        piece.store = partial(store, cache.writer(rows[here], slots[here]), local)
        piece.run()
        for member, length, node in ends:
            if node in piece.nodes:
                member.states[length] = piece.states.get(node, {})


def from_prefix_cache(cache: KVCache, members: Mapping[int, Prefill], budget: int) -> None:
    """Restore each prompt's prefix cache into the row of its number, and compute the rest."""
    for row, member in members.items():
        saved = member.prompt.prefix_cache
        cache.restore(row, saved.states if saved else {}, member.known)
    left = {row: member.slots[member.known :] for row, member in members.items()}
    while left := {row: slots for row, slots in left.items() if len(slots)}:
        # Rows go together while they fit the budget, padded and with the rows between them.
        pieces, first, most = dict[int, tuple[Prefill, Tokens]](), min(left), 0
        for row, slots in left.items():
            most = max(most, len(slots))
            if pieces and (row - first + 1) * most > budget:
                break
            pieces[row], left[row] = (members[row], slots[:budget]), slots[budget:]
        _extend(cache, pieces)


def _extend(cache: KVCache, pieces: Mapping[int, tuple[Prefill, Tokens]]) -> None:
    """Compute some slots of each row. These rows hold one sequence, so a slot is a depth."""
    columns, distances = [], {}
    for row, (member, slots) in pieces.items():
        sequence, width = member.prompt.tokens, cache.widths[row]
        own, back = sequence[slots], slots[:, None] - np.arange(width, dtype=np.int32)
        seen = (back >= 0) & may_see(roles_of(own)[:, None], roles_of(np.resize(sequence, width)))
        distances[row] = np.where(seen, back, np.int32(HIDDEN))
        columns.append([slots, ids_of(own), positions_of(sequence)[slots], roles_of(own)])
    slots, ids, positions, roles = np.concatenate(columns, axis=1)
    step = CacheStep(cache, distances, slots, roles, _lineage(cache.runner, pieces.values()))
    cache.runner.hidden_states(ids, positions, step)


def _lineage(runner: ModelRunner, pieces: Iterable[tuple[Prefill, Tokens]]) -> Lineage:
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
