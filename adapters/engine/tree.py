"""Merges token sequences into a prefix tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .tokens import Tokens, common_prefix, positions_of, prefix_order


@dataclass(frozen=True)
class Tree:
    """A prefix tree, with one node for each distinct prefix, numbered depth first.

    In that order a node's descendants follow it directly: `j` is `i` or an ancestor of `i` exactly
    when `j <= i < ends[j]`. A run of consecutive nodes therefore attends only to itself and to the
    ancestors of its first node, which is what lets the tree be computed a slice at a time.
    """

    tokens: Tokens
    depths: Tokens
    positions: Tokens
    ends: Tokens
    paths: list[Tokens]
    """The nodes of each sequence, in the order in which the sequences were given."""

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def parents(self) -> Tokens:
        """Each node's parent, or -1."""
        parents = np.full(len(self), -1, np.int32)
        for path in self.paths:
            parents[path[1:]] = path[:-1]
        return parents

    @cached_property
    def last_children(self) -> Tokens:
        """Each node's last child, or -1."""
        last = np.full(len(self) + 1, -1, np.int32)
        np.maximum.at(last, self.parents, np.arange(len(self), dtype=np.int32))
        return last[:-1]

    def smallest_first(self) -> Tree:
        """Return this tree with each node's largest branch last, so few forks are open at once."""
        nodes = np.arange(len(self))
        ranks = ((self.ends - nodes) << 32 | nodes).astype(">i8")
        order = sorted(range(len(self.paths)), key=lambda n: ranks[self.paths[n]].tobytes())
        return Tree.of([self.tokens[path] for path in self.paths], order)

    @classmethod
    def of(cls, sequences: Sequence[Tokens], order: Sequence[int] = ()) -> Tree:
        """In `order`, if it is given, sequences with a common prefix must be neighbours."""
        ends = np.empty(sum(map(len, sequences)), np.int32)
        previous = path = ends[:0]
        paths, added, count = [path] * len(sequences), [], 0
        for index in order or prefix_order(sequences):
            sequence = sequences[index]
            shared = common_prefix(previous, sequence)
            depths = np.arange(shared, len(sequence), dtype=np.int32)
            ends[path[shared:]] = count
            path = paths[index] = np.concatenate([path[:shared], depths + (count - shared)])
            added.append((sequence[shared:], depths, positions_of(sequence)[shared:].copy()))
            previous, count = sequence, count + len(depths)
        ends[path] = count
        tokens, depths, positions = (np.concatenate(column) for column in zip(*added, strict=True))
        return cls(tokens, depths, positions, ends[:count].copy(), paths)
