"""The key-value cache for generation, and the attention of one decoding step.

The cache has a lane for each family of prompts. A lane holds the family's tokens once, and then
the tokens of its replies, in whichever slots are free. Masks tell the replies apart.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .attention import Block, Layer, padded, prefers_fused
from .network import Network
from .tokens import tokens
from .tree import Tree
from .walk import KeysAndValues, Slice

_GROWTH = 64


def probe(network: Network) -> KeysAndValues:
    """One token's keys and values, which give the cache its shape."""
    piece = Slice(network, Tree.of([tokens([0])]), range(1), keep_all=True)
    piece.run()
    return piece.computed


def size_of(states: KeysAndValues) -> int:
    return sum(tensor.nbytes for pair in states.values() for tensor in pair)


class Cache:
    """The fused kernel reads part of a lane in place, so its lanes get their capacity at once.

    Plain products would copy that part first. They read whole lanes, which grow as they fill.
    """

    def __init__(self, example: KeysAndValues, lanes: int, capacity: int) -> None:
        def empty(like: Tensor) -> Tensor:
            return like.new_zeros(lanes, like.shape[0], 0, like.shape[2])

        self.lanes, self.capacity, self._width = lanes, capacity, 0
        self._fused = prefers_fused(next(iter(example.values()))[0])
        self.layers = {number: (empty(k), empty(v)) for number, (k, v) in example.items()}

    def reserve(self, used: int) -> int:
        """Make room for `used` slots in each lane. Gives the width that attention should read."""
        if used > self._width:
            width = self.capacity if self._fused else min(self.capacity, padded(used) + _GROWTH)
            more, self._width = (0, 0, 0, width - self._width), width
            # Zeros, because a masked NaN would still spoil a sum.
            for number, (keys, values) in self.layers.items():
                self.layers[number] = pad(keys, more), pad(values, more)
        return padded(used) if self._fused else self._width

    def write(self, layer: int, places: Tensor, key: Tensor, value: Tensor) -> None:
        """`places` has a row of lanes and a row of slots."""
        for store, states in zip(self.layers[layer], (key, value), strict=True):
            store[places[0], :, places[1]] = states.transpose(0, 1)

    def save(self, lane: int, length: int) -> KeysAndValues:
        return {
            number: (keys[lane, :, :length].clone(), values[lane, :, :length].clone())
            for number, (keys, values) in self.layers.items()
        }

    def restore(self, lane: int, saved: KeysAndValues, length: int) -> None:
        self.reserve(length)
        for number, pair in saved.items():
            for store, states in zip(self.layers[number], pair, strict=True):
                store[lane, :, :length] = states[:, :length]

    def move(self, source: int, target: int, width: int) -> None:
        for stores in self.layers.values():
            for store in stores:
                store[target, :, :width] = store[source, :, :width]


class Step:
    """The routing for new tokens in neighbouring lanes, with a single attention call a layer."""

    def __init__(
        self,
        network: Network,
        cache: Cache,
        counts: list[int],
        places: np.ndarray,
        roles: np.ndarray,
        distances: np.ndarray,
        first: int = 0,
    ) -> None:
        """`counts` has the new tokens in each lane, from lane `first`. The arrays describe each."""
        sizes = np.array(counts)[:, None]
        seats = np.arange(sizes.max())
        # Lanes with fewer tokens repeat their last one as padding.
        rows = sizes.cumsum(0) - sizes + np.minimum(seats, sizes - 1)
        self.cache, self.roles, self.places = cache, network.tensor(roles), network.tensor(places)
        self.lanes = slice(first, first + len(counts))
        self.padded_rows = network.tensor(rows.ravel())
        self.real_rows = network.tensor(np.flatnonzero(seats < sizes))
        self.block = Block(network.tensor(distances)[self.padded_rows].unflatten(0, rows.shape))

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self.cache.write(layer.number, self.places, key, value)
        width = self.block.distances.shape[-1]
        key, value = (store[self.lanes, :, :width] for store in self.cache.layers[layer.number])
        output = self.block.attend(layer, query.index_select(0, self.padded_rows), key, value)
        return torch.index_select(output, 0, self.real_rows)
