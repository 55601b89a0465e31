"""The attention of new tokens over their rows of the KV cache, in one call for each band."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from .attention import AttentionBlock, AttentionLayer
from .kv_cache import KVCache
from .recurrence import Lineage


class CacheStep:
    """The attention metadata for a forward pass whose tokens are in the order of their rows."""

    def __init__(
        self,
        cache: KVCache,
        distances: Mapping[int, np.ndarray],
        slots: np.ndarray,
        roles: np.ndarray,
        lineage: Lineage,
    ) -> None:
        """`distances` has a (tokens, width) array for each row that has new tokens."""
        tensor = cache.runner.tensor
        self.cache, self.roles, self.lineage = cache, tensor(roles), lineage
        counts = np.zeros(len(cache.widths), np.int64)
        counts[list(distances)] = [len(part) for part in distances.values()]
        self._write = cache.writer(np.repeat(np.arange(len(counts)), counts), slots)
        self._blocks: list[tuple[range, AttentionBlock]] = []
        masks = []
        for band in cache.bands:
            if busy := [row for row in band if counts[row]]:
                rows, most = range(busy[0], busy[-1] + 1), counts[busy].max()
                # The queries that pad a row see all of it, and their results are dropped.
                block = np.zeros((len(rows), most, cache.widths[band.start]), np.int32)
                for row in busy:
                    block[row - rows.start, : counts[row]] = distances[row]
                self._blocks.append((rows, AttentionBlock(tensor(block))))
                masks.append((np.arange(most) < counts[rows.start : rows.stop, None]).ravel())
        is_real = np.concatenate(masks)
        self._sizes = [len(mask) for mask in masks]
        self._padded, self._real = tensor(is_real.cumsum() - 1), tensor(np.flatnonzero(is_real))

    def attend(self, layer: AttentionLayer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self._write(layer.number, key, value)
        queries = query.index_select(0, self._padded).split(self._sizes)
        outputs = [
            block.attend(layer, part, *self.cache.read(layer.number, rows))
            for part, (rows, block) in zip(queries, self._blocks, strict=True)
        ]
        return torch.cat(outputs).index_select(0, self._real)
