"""Prefill: computes the prompts into their cache rows, all but each one's last token."""

from collections.abc import Sequence

import numpy as np

from .attention import HIDDEN
from .kv_cache import CacheStep, KVCache
from .model_runner import ModelRunner
from .requests import GenerationRequest
from .tokens import Tokens, common_prefix, ids_of, may_see, positions_of, roles_of
from .tree import Tree
from .tree_attention import walk


def from_tree(
    runner: ModelRunner, cache: KVCache, first: int, groups: Sequence[Sequence[Tokens]], budget: int
) -> list[list[np.ndarray]]:
    """Compute the groups as one tree, and copy each one's part into a row, from row `first`.

    Returns the slots that hold each prompt.
    """
    tree = Tree.of([prompt[:-1] for group in groups for prompt in group])
    remaining, slots, sources, targets = iter(tree.paths), [], [], []
    for row, group in enumerate(groups, start=first):
        paths = [next(remaining) for _ in group]
        nodes = np.unique(np.concatenate(paths))
        slots.append([nodes.searchsorted(path) for path in paths])
        sources.append(nodes)
        targets.append([np.full(len(nodes), row), np.arange(len(nodes))])
    source, target = np.concatenate(sources), np.concatenate(targets, axis=1)
    cache.reserve(max(map(len, sources)))
    for piece, _ in walk(runner, tree, budget, keep_all=True):
        here = (piece.nodes.start <= source) & (source < piece.nodes.stop)
        local = runner.tensor(source[here] - piece.nodes.start)
        places = runner.tensor(target[:, here])
        while piece.computed:
            layer, (key, value) = piece.computed.popitem()
            cache.write(layer, places, key[:, local], value[:, local])
    return slots


def cached_length(prompt: GenerationRequest) -> int:
    """Return how many of the prompt's first tokens its prefix cache holds."""
    cache = prompt.prefix_cache
    return common_prefix(cache.tokens, prompt.tokens[:-1]) if cache else 0


def from_prefix_cache(
    runner: ModelRunner, cache: KVCache, first: int, prompts: list[GenerationRequest], budget: int
) -> None:
    """Restore each prompt's prefix cache into a row, from row `first`, and compute the rest."""
    left = []
    for row, prompt in enumerate(prompts, start=first):
        known = cached_length(prompt)
        cache.restore(row, prompt.prefix_cache.states if prompt.prefix_cache else {}, known)
        left.append(np.arange(known, len(prompt.tokens) - 1, dtype=np.int32))
    while busy := [n for n, slots in enumerate(left) if len(slots)]:
        # Neighbouring rows go together while their padded size is within the budget.
        start = stop = busy[0]
        while stop < len(left) and len(left[stop]):
            if stop > start and (stop - start + 1) * max(map(len, left[start : stop + 1])) > budget:
                break
            stop += 1
        pieces = [(prompts[n].tokens, left[n][:budget]) for n in range(start, stop)]
        _extend(runner, cache, first + start, pieces)
        left[start:stop] = [slots[budget:] for slots in left[start:stop]]


def _extend(
    runner: ModelRunner, cache: KVCache, first: int, pieces: Sequence[tuple[Tokens, Tokens]]
) -> None:
    """Compute some slots of each row. These rows hold one sequence, so a slot is a depth."""
    width = cache.reserve(max(int(slots[-1]) + 1 for _, slots in pieces))
    keys, columns, distances = np.arange(width, dtype=np.int32), [], []
    for row, (sequence, slots) in enumerate(pieces, start=first):
        own, back = sequence[slots], slots[:, None] - keys
        seen = (back >= 0) & may_see(roles_of(own)[:, None], roles_of(np.resize(sequence, width)))
        distances.append(np.where(seen, back, np.int32(HIDDEN)))
        positions = positions_of(sequence)[slots]
        columns.append([np.full(len(slots), row), slots, ids_of(own), positions, roles_of(own)])
    table = np.concatenate(columns, axis=1)
    counts = [len(slots) for _, slots in pieces]
    step = CacheStep(runner, cache, counts, table[:2], table[4], np.concatenate(distances), first)
    runner.hidden_states(table[2], table[3], step)
