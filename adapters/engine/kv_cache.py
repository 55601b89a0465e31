"""The KV cache for generation, and the attention of one step over it.

The cache has a row for each prefix group. A row holds the group's prompt tokens once, and then the
tokens of its replies, in whichever slots are free. Masks tell the replies apart.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .attention import AttentionBlock, AttentionLayer, padded, prefers_fused
from .model_runner import ModelRunner
from .recurrence import Lineage, State
from .tokens import tokens
from .tree import Tree
from .tree_attention import KeysAndValues, TreeSlice

_GROWTH = 64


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


class KVCache:
    """Each layer's keys and values, as tensors of (rows, kv heads, slots, dim).

    The fused kernel reads part of a row in place, so rows then get their whole capacity at once.
    Plain products would copy that part first, so they read whole rows, which grow as they fill.
    """

    def __init__(self, example: KeysAndValues, num_rows: int, capacity: int) -> None:
        def empty(like: Tensor) -> Tensor:
            return like.new_zeros(num_rows, like.shape[0], 0, like.shape[2])

        self.num_rows, self.capacity, self._width = num_rows, capacity, 0
        self._fused = all(prefers_fused(keys) for keys, _ in example.values())
        self.layers = {number: (empty(k), empty(v)) for number, (k, v) in example.items()}

    def reserve(self, used: int) -> int:
        """Make room for `used` slots in each row, and return the width for attention to read."""
        if used > self._width:
            width = self.capacity if self._fused else min(self.capacity, padded(used) + _GROWTH)
            more, self._width = (0, 0, 0, width - self._width), width
            # Zeros, because a masked NaN would still spoil a sum.
            for number, (keys, values) in self.layers.items():
                self.layers[number] = pad(keys, more), pad(values, more)
        return padded(used) if self._fused else self._width

    def write(self, layer: int, places: Tensor, key: Tensor, value: Tensor) -> None:
        """Store new tokens. `places` is (2, tokens): the row and the slot of each."""
        for store, states in zip(self.layers[layer], (key, value), strict=True):
            store[places[0], :, places[1]] = states.transpose(0, 1)

    def save(self, row: int, length: int) -> KeysAndValues:
        return {
            number: (keys[row, :, :length].clone(), values[row, :, :length].clone())
            for number, (keys, values) in self.layers.items()
        }

    def restore(self, row: int, saved: KeysAndValues, length: int) -> None:
        self.reserve(length)
        for number, pair in saved.items():
            for store, states in zip(self.layers[number], pair, strict=True):
                store[row, :, :length] = states[:, :length]

    def move(self, source: int, target: int, width: int) -> None:
        for stores in self.layers.values():
            for store in stores:
                store[target, :, :width] = store[source, :, :width]


class CacheStep:
    """The attention metadata for new tokens in adjacent cache rows: one call for each layer."""

    def __init__(
        self,
        runner: ModelRunner,
        cache: KVCache,
        counts: list[int],
        places: np.ndarray,
        roles: np.ndarray,
        distances: np.ndarray,
        lineage: Lineage,
        first: int = 0,
    ) -> None:
        """`counts` has the number of new tokens in each row, from row `first`."""
        sizes = np.array(counts)[:, None]
        offsets = np.arange(sizes.max())
        # Rows with fewer tokens repeat their last one as padding.
        queries = sizes.cumsum(0) - sizes + np.minimum(offsets, sizes - 1)
        self.cache, self.roles, self.places = cache, runner.tensor(roles), runner.tensor(places)
        self.lineage = lineage
        self.rows = slice(first, first + len(counts))
        self.padded_queries = runner.tensor(queries.ravel())
        self.real_queries = runner.tensor(np.flatnonzero(offsets < sizes))
        self.block = AttentionBlock(
            runner.tensor(distances)[self.padded_queries].unflatten(0, queries.shape)
        )

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self.cache.write(layer.number, self.places, key, value)
        width = self.block.distances.shape[-1]
        key, value = (store[self.rows, :, :width] for store in self.cache.layers[layer.number])
        output = self.block.attend(layer, query.index_select(0, self.padded_queries), key, value)
        return torch.index_select(output, 0, self.real_queries)
