"""Fills cache lanes with their prompts, all but each one's last token."""

from collections.abc import Sequence

import numpy as np

from .attention import HIDDEN
from .cache import Cache, Step
from .network import Network
from .tokens import Tokens, common_prefix, ids_of, may_see, positions_of, roles_of
from .tree import Tree
from .walk import walk
from .work import Seeded


def from_tree(
    network: Network, cache: Cache, first: int, families: Sequence[Sequence[Tokens]], budget: int
) -> list[list[np.ndarray]]:
    """Compute the families as one tree, and copy each one's part into a lane, from lane `first`.

    Returns the slots that hold each prompt.
    """
    tree = Tree.of([prompt[:-1] for family in families for prompt in family])
    remaining, slots, sources, targets = iter(tree.paths), [], [], []
    for lane, family in enumerate(families, start=first):
        paths = [next(remaining) for _ in family]
        nodes = np.unique(np.concatenate(paths))
        slots.append([nodes.searchsorted(path) for path in paths])
        sources.append(nodes)
        targets.append([np.full(len(nodes), lane), np.arange(len(nodes))])
    source, target = np.concatenate(sources), np.concatenate(targets, axis=1)
    cache.reserve(max(map(len, sources)))
    for piece, _ in walk(network, tree, budget, keep_all=True):
        here = (piece.nodes.start <= source) & (source < piece.nodes.stop)
        rows = network.tensor(source[here] - piece.nodes.start)
        places = network.tensor(target[:, here])
        while piece.computed:
            layer, (key, value) = piece.computed.popitem()
            cache.write(layer, places, key[:, rows], value[:, rows])
    return slots


def remembered(prompt: Seeded) -> int:
    """How many of the prompt's first tokens its memory holds."""
    return common_prefix(prompt.memory.tokens, prompt.tokens[:-1]) if prompt.memory else 0


def from_memory(
    network: Network, cache: Cache, first: int, prompts: Sequence[Seeded], budget: int
) -> None:
    """Restore what each prompt's memory holds, from lane `first`, and compute only the rest."""
    left = []
    for lane, prompt in enumerate(prompts, start=first):
        known = remembered(prompt)
        cache.restore(lane, prompt.memory.states if prompt.memory else {}, known)
        left.append(np.arange(known, len(prompt.tokens) - 1, dtype=np.int32))
    while busy := [n for n, slots in enumerate(left) if len(slots)]:
        # Neighbouring lanes go together while their padded size is within the budget.
        start = stop = busy[0]
        while stop < len(left) and len(left[stop]):
            if stop > start and (stop - start + 1) * max(map(len, left[start : stop + 1])) > budget:
                break
            stop += 1
        pieces = [(prompts[n].tokens, left[n][:budget]) for n in range(start, stop)]
        _extend(network, cache, first + start, pieces)
        left[start:stop] = [slots[budget:] for slots in left[start:stop]]


def _extend(
    network: Network, cache: Cache, first: int, pieces: Sequence[tuple[Tokens, Tokens]]
) -> None:
    """Compute some slots of each lane. These lanes hold one sequence, so a slot is a depth."""
    width = cache.reserve(max(int(slots[-1]) + 1 for _, slots in pieces))
    keys, columns, distances = np.arange(width, dtype=np.int32), [], []
    for lane, (sequence, slots) in enumerate(pieces, start=first):
        own, back = sequence[slots], slots[:, None] - keys
        seen = (back >= 0) & may_see(roles_of(own)[:, None], roles_of(np.resize(sequence, width)))
        distances.append(np.where(seen, back, np.int32(HIDDEN)))
        positions = positions_of(sequence)[slots]
        columns.append([np.full(len(slots), lane), slots, ids_of(own), positions, roles_of(own)])
    table = np.concatenate(columns, axis=1)
    counts = [len(slots) for _, slots in pieces]
    step = Step(network, cache, counts, table[:2], table[4], np.concatenate(distances), first)
    network.hidden_states(table[2], table[3], step)
