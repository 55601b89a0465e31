"""Computes a tree a slice at a time, carrying over only the keys and values still needed."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .attention import HIDDEN, AttentionBlock, AttentionLayer, padded
from .model_runner import ModelRunner
from .recurrence import OUTSIDE, Lineage, State
from .tokens import Tokens, ids_of, may_see, roles_of
from .tree import Tree

KeysAndValues = dict[int, tuple[Tensor, Tensor]]
"""By layer, each (kv heads, tokens, dim)."""
Writer = Callable[[int, Tensor, Tensor], None]
"""Stores the keys and the values of the layer with this number."""


class _Span(NamedTuple):
    """Consecutive tokens that attend in one call, with the keys to gather for them."""

    queries: int
    keys: Tensor
    block: AttentionBlock


class TreeSlice:
    """The attention metadata for one forward pass over consecutive nodes of a tree.

    One dense mask would spend most of its time on pairs in different branches. Instead, each short
    run of nodes attends to itself and its ancestors alone.
    """

    def __init__(
        self,
        runner: ModelRunner,
        tree: Tree,
        nodes: range,
        before: TreeSlice | None = None,
        keep: Collection[int] = (),
    ) -> None:
        """`before` is the preceding slice. A hybrid's states after the `keep` nodes are kept."""
        self.runner, self.tree, self.nodes = runner, tree, nodes
        self.roles = runner.tensor(roles_of(tree.tokens[nodes.start : nodes.stop]))
        self.past: KeysAndValues = before.carried if before else {}
        own = np.arange(nodes.start, nodes.stop, dtype=np.int32)
        self._key_nodes: Tokens = np.concatenate([before.open_nodes, own]) if before else own
        still_open = np.flatnonzero(tree.ends[self._key_nodes] > nodes.stop)
        self.open_nodes: Tokens = self._key_nodes[still_open]
        self._carry = runner.tensor(still_open[None])
        self.carried: KeysAndValues = {}
        self.store: Writer | None = None
        self._spans = list(self._plan())
        self.states: dict[int, State] = {}
        """Once the slice has run, the states after `keep` and the nodes that later ones follow."""
        if runner.is_hybrid:
            self.lineage = self._trace(before.states if before else {}, keep)

    def _trace(self, earlier: dict[int, State], keep: Collection[int]) -> Lineage:
        tree, start, stop = self.tree, self.nodes.start, self.nodes.stop
        parents = tree.parents[start:stop]
        starts = {int(n): earlier.get(parents[n], {}) for n in np.flatnonzero(parents < start)}
        kept = [n - start for n in self.nodes if n in keep or tree.last_children[n] >= stop]
        lineage = Lineage(np.maximum(parents - start, OUTSIDE), starts, kept, self.runner.device)
        self.states = {n: state for n, state in earlier.items() if tree.last_children[n] >= stop}
        self.states |= {start + token: state for token, state in lineage.kept.items()}
        return lineage

    def run(self) -> Tensor:
        """Run the forward pass, and return the last hidden state of each node."""
        nodes = slice(self.nodes.start, self.nodes.stop)
        ids, positions = ids_of(self.tree.tokens[nodes]), self.tree.positions[nodes]
        return self.runner.hidden_states(ids, positions, self)

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if self.store:
            self.store(layer.number, key, value)
        if past := self.past.pop(layer.number, None):
            key, value = torch.cat([past[0], key], dim=1), torch.cat([past[1], value], dim=1)
        else:
            key, value = key.contiguous(), value.contiguous()
        if len(self.open_nodes):
            carry = self._carry
            self.carried[layer.number] = _gather(key, carry)[0], _gather(value, carry)[0]
        # One split, because in training each slice's gradient would be as large as the whole.
        queries = query.split([span.queries for span in self._spans])
        outputs = [
            block.attend(layer, part, _gather(key, keys), _gather(value, keys))
            for part, (_, keys, block) in zip(queries, self._spans, strict=True)
        ]
        return torch.cat(outputs) if len(outputs) > 1 else outputs[0]

    def _plan(self) -> Iterator[_Span]:
        """Cut the slice into runs, and batch neighbouring runs while their padding stays small."""
        size, limit = self.runner.sizes.run, self.runner.sizes.gathered_keys
        ends, widest = self.tree.ends[self._key_nodes], 0
        batch: list[tuple[range, np.ndarray]] = []
        for first in range(self.nodes.start, self.nodes.stop, size):
            run = range(first, min(first + size, self.nodes.stop))
            keys = np.flatnonzero((self._key_nodes < run.stop) & (ends > first))
            if batch and (len(run) < size or (len(batch) + 1) * max(widest, len(keys)) > limit):
                yield self._span(batch)
                batch, widest = [], 0
            batch.append((run, keys))
            widest = max(widest, len(keys))
        yield self._span(batch)

    def _span(self, batch: list[tuple[range, np.ndarray]]) -> _Span:
        tree, tensor = self.tree, self.runner.tensor
        lengths = np.array([len(keys) for _, keys in batch])
        real = np.arange(padded(int(lengths.max()))) < lengths[:, None]
        gather = np.zeros(real.shape, np.int64)
        gather[real] = np.concatenate([keys for _, keys in batch])
        start, stop = batch[0][0].start, batch[-1][0].stop
        queries = np.arange(start, stop, dtype=np.int32).reshape(len(batch), -1, 1)
        keys = self._key_nodes[gather][:, None]
        seen = real[:, None] & (keys <= queries) & (queries < tree.ends[keys])
        seen &= may_see(roles_of(tree.tokens[queries]), roles_of(tree.tokens[keys]))
        distances = np.where(seen, tree.depths[queries] - tree.depths[keys], np.int32(HIDDEN))
        return _Span(stop - start, tensor(gather), AttentionBlock(tensor(distances)))


def tree_for(runner: ModelRunner, sequences: Sequence[Tokens]) -> Tree:
    """Return the sequences' tree. A hybrid holds a state for each open fork, so it gets few."""
    tree = Tree.of(sequences)
    return tree.smallest_first() if runner.is_hybrid else tree


def slices(
    runner: ModelRunner, tree: Tree, budget: int, keep: Collection[int] = ()
) -> Iterator[TreeSlice]:
    """Yield the tree in slices of `budget` nodes. Each must be run before the next is taken."""
    current = None
    for start in range(0, len(tree), budget):
        nodes = range(start, min(start + budget, len(tree)))
        current = TreeSlice(runner, tree, nodes, current, keep)
        yield current


def _gather(states: Tensor, index: Tensor) -> Tensor:
    """From (kv heads, tokens, dim), by a (batch, keys) index, to (batch, kv heads, keys, dim)."""
    heads, length, _ = states.shape
    rows = index[:, None] + torch.arange(0, heads * length, length, device=index.device)[:, None]
    return states.flatten(0, 1).index_select(0, rows.flatten()).view(*rows.shape, -1)
