"""The KV cache for generation: a row for each prefix group, in bands of similar width.

A row holds the group's prompt tokens once, and then the tokens of its replies as they come. A band
is one contiguous (rows, kv heads, slots, dim) tensor, which attention reads without a copy. Rows
have room for only a few steps. When one is full, all are copied into a new layout, which leaves
out what finished replies alone could see.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.local.batching import batches_by_length

from .attention import padded
from .model_runner import ModelRunner
from .recurrence import State
from .tokens import tokens
from .tree import Tree
from .tree_attention import KeysAndValues, TreeSlice, Writer


class TokenFootprint(NamedTuple):
    """What one token leaves behind, which gives the cache its shape and its size."""

    layers: KeysAndValues
    state: State

    @property
    def slot_bytes(self) -> int:
        return max(1, sum(tensor.nbytes for pair in self.layers.values() for tensor in pair))

    @property
    def state_slots(self) -> int:
        """How many tokens' keys and values take as much memory as one recurrent state."""
        return -(-sum(tensor.nbytes for tensor in self.state.values()) // self.slot_bytes)


def probe(runner: ModelRunner) -> TokenFootprint:
    layers: KeysAndValues = {}
    piece = TreeSlice(runner, Tree.of([tokens([0])]), range(1), keep=[0])
    piece.store = lambda layer, key, value: layers.update({layer: (key, value)})
    piece.run()
    return TokenFootprint(layers, piece.states.get(0, {}))


class RowPlan(NamedTuple):
    """What a row takes into a new layout."""

    source: int
    """Its number in the old layout, which is not read if it keeps nothing."""
    kept: np.ndarray
    """The old slots that become its first ones."""
    width: int
    """The fewest slots that it needs."""


class KVCache:
    """Each layer's keys and values, as a pool of (slots x kv heads, dim) that the rows divide."""

    def __init__(self, runner: ModelRunner, example: KeysAndValues) -> None:
        self.runner, self.size = runner, 0
        self.bands: list[range] = []
        self.starts = self.widths = np.zeros(0, np.int64)
        """Each row's first slot in a pool, and its number of slots."""
        self._heads = {layer: len(key) for layer, (key, _) in example.items()}
        self._pools = {layer: [part[0].clone() for part in pair] for layer, pair in example.items()}
        self._spares: dict[tuple[int, torch.dtype], Tensor] = {}

    def arrange(self, plans: Sequence[RowPlan], size: int) -> None:
        """Lay out one row for each plan, widest first, in pools of at least `size` slots."""
        self.size = max(self.size, size)
        bands, widths = self._banded([padded(plan.width) for plan in plans])
        starts = widths.cumsum() - widths

        @cache
        def sources(heads: int) -> Tensor:
            # An unused slot copies the pool's first, because a masked NaN would still spoil a sum.
            index = np.zeros(widths.sum() * heads, np.int64)
            for (source, kept, _), start, width in zip(plans, starts, widths, strict=True):
                if len(kept):
                    row = index[start * heads : (start + width) * heads].reshape(heads, width)
                    row[:, : len(kept)] = self._places(heads, np.array([source]), kept)
            return self.runner.tensor(index)

        for layer, pools in self._pools.items():
            heads = self._heads[layer]
            pools[:] = [self._gathered(pool, sources(heads), self.size * heads) for pool in pools]
        self.bands, self.starts, self.widths = bands, starts, widths

    def _banded(self, widths: list[int]) -> tuple[list[range], np.ndarray]:
        """Pad neighbours to one width, as far as that saves time and the pools have room."""
        allowed = self.runner.sizes.band_padding
        while True:
            bands = [range(b[0], b[-1] + 1) for b in batches_by_length(widths, max_padding=allowed)]
            even = np.array([widths[band.start] for band in bands for _ in band])
            if even.sum() <= self.size or not allowed:
                return bands, even
            allowed //= 2

    def _gathered(self, pool: Tensor, index: Tensor, length: int) -> Tensor:
        """Copy into the pool that was given up last, since fresh memory costs more than a copy."""
        kind = pool.shape[1], pool.dtype
        target = self._spares.pop(kind, None)
        if target is None or len(target) != length:
            target = pool.new_empty(length, pool.shape[1])
        torch.index_select(pool, 0, index, out=target[: len(index)])
        self._spares[kind] = pool
        return target

    def _places(self, heads: int, rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Where in a pool these slots of these rows are, as (kv heads, slots)."""
        first_head = self.starts[rows] * heads + slots
        return np.asarray(first_head + np.arange(heads)[:, None] * self.widths[rows])

    def writer(self, rows: np.ndarray, slots: np.ndarray) -> Writer:
        """Return a function that stores a layer's keys and values in these rows and slots."""
        places = cache(lambda heads: self.runner.tensor(self._places(heads, rows, slots).ravel()))

        def write(layer: int, *pair: Tensor) -> None:
            for pool, states in zip(self._pools[layer], pair, strict=True):
                pool.index_copy_(0, places(len(states)), states.flatten(0, 1))

        return write

    def read(self, layer: int, rows: range) -> Iterator[Tensor]:
        """Yield the keys and then the values of some rows of one band, without a copy."""
        heads, width = self._heads[layer], int(self.widths[rows.start])
        start = int(self.starts[rows.start]) * heads
        for pool in self._pools[layer]:
            yield pool.narrow(0, start, len(rows) * heads * width).view(len(rows), heads, width, -1)

    def save(self, row: int, length: int) -> KeysAndValues:
        saved = {}
        for layer in self._pools:
            keys, values = self.read(layer, range(row, row + 1))
            saved[layer] = keys[0, :, :length].clone(), values[0, :, :length].clone()
        return saved

    def restore(self, row: int, saved: KeysAndValues, length: int) -> None:
        for layer, pair in saved.items():
            for store, states in zip(self.read(layer, range(row, row + 1)), pair, strict=True):
                store[0, :, :length] = states[:, :length]
