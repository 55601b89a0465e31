"""Carries a hybrid's recurrent state along the branches of one forward pass.

Attention can look back from any token, but a recurrent layer knows only the state that the token
before left. A pass therefore says which token each one follows, and which states to keep.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from harness.local.batching import batches_by_length

State = dict[tuple[int, str], Tensor]
"""What the recurrent layers hold after a token, by layer and part. It is empty before the first."""

OUTSIDE = -1
_CHAIN = 64
"""The most tokens that a rule takes at once. Its work grows with their square."""


class _Batch(NamedTuple):
    """Chains of tokens that do not depend on one another."""

    chains: list[range]
    tokens: Tensor
    """(chains, length). A short chain is padded with the number of tokens in the pass."""


class Lineage:
    """The ancestry of one forward pass's tokens, which are numbered from 0."""

    def __init__(
        self,
        parents: np.ndarray,
        starts: Mapping[int, State],
        keep: Iterable[int],
        device: torch.device,
    ) -> None:
        """A token whose parent is `OUTSIDE` the pass goes on from its state in `starts`."""
        self.parents, self.starts, self.device = parents, starts, device
        self.kept: dict[int, State] = {token: {} for token in keep}
        """The state after each token in `keep`, once the pass has run."""
        self._taps: dict[int, Tensor] = {}

    def convolve(self, layer: int, inputs: Tensor, weight: Tensor) -> Tensor:
        """Convolve (tokens, channels) along each token's ancestors, by (channels, size) weights."""
        key, size = (layer, "window"), weight.shape[1]
        blank = inputs.new_zeros(size - 1, inputs.shape[1])
        rows = torch.cat([inputs, *(state.get(key, blank) for state in self.starts.values())])
        if size not in self._taps:
            self._taps[size] = torch.from_numpy(self._ancestors(size)).to(self.device)
        taps = self._taps[size]
        for token, state in self.kept.items():
            state[key] = rows.index_select(0, taps[1:, token])
        weights = weight.T.float().contiguous()
        total = inputs * weights[-1]
        for tap, factor in zip(taps[:-1], weights[:-1], strict=True):
            total = total.addcmul_(rows.index_select(0, tap).float(), factor)
        return total.to(inputs.dtype)

    def _ancestors(self, size: int) -> np.ndarray:
        """The (size, tokens) rows that each token reads, oldest first.

        The pass's tokens are followed by the `size - 1` rows of each start's window.
        """
        count, held = len(self.parents), size - 1
        before = np.concatenate([self.parents, count - 1 + np.arange(len(self.starts) * held)])
        before[list(self.starts)] = count - 1 + held * np.arange(1, len(self.starts) + 1)
        taps = [np.arange(count)]
        for _ in range(held):
            taps.append(before[taps[-1]])
        return np.stack(taps[::-1])

    def scan(
        self,
        layer: int,
        rule: Callable[..., tuple[Tensor, Tensor]],
        blank: Tensor,
        inputs: Sequence[Tensor],
    ) -> Tensor:
        """Run a recurrence along every branch, and return each token's output.

        `rule` takes a batch of states, and each of `inputs` as (chains, length, ...). It returns
        the outputs and the last states. Inputs of zero must leave a state as it is.
        """
        key, count = (layer, "memory"), len(self.parents)
        inputs = [pad(part, (0, 0) * (part.dim() - 1) + (0, 1)) for part in inputs]
        before = {token: state.get(key, blank) for token, state in self.starts.items()}
        outputs = []
        for chains, tokens in self._batches:
            states = torch.stack([before.pop(chain.start) for chain in chains])
            output, states = rule(states, *(part[tokens] for part in inputs))
            outputs.append(output.flatten(0, 1))
            for chain, state in zip(chains, states, strict=True):
                before |= dict.fromkeys(self._children.get(chain[-1], ()), state)
                if chain[-1] in self.kept:
                    self.kept[chain[-1]][key] = state.clone()  # a view would hold the whole batch
        return torch.cat(outputs).index_select(0, self._places[:count])

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children = defaultdict(list)
        for token, parent in enumerate(self.parents.tolist()):
            children[parent].append(token)
        return children

    @cached_property
    def _batches(self) -> list[_Batch]:
        """The pass cut into chains, each in a later batch than the chain that it follows."""
        batches, firsts = [], list(self.starts)
        while firsts:
            level = list(map(self._chain_from, firsts))
            lengths = list(map(len, level))
            most = 16 if self.device.type == "cpu" else len(level)  # states that stay in its caches
            for group in batches_by_length(lengths, max_padding=_CHAIN * most // 8):
                for at in range(0, len(group), most):
                    batches.append(self._batch([level[n] for n in group[at : at + most]]))
            firsts = [child for chain in level for child in self._children.get(chain[-1], ())]
        return batches

    def _chain_from(self, first: int) -> range:
        """The tokens from `first` up to one whose state is needed: a fork, or one that is kept."""
        last = first
        while (
            last - first + 1 < _CHAIN
            and last not in self.kept
            and self._children.get(last) == [last + 1]
        ):
            last += 1
        return range(first, last + 1)

    def _batch(self, chains: list[range]) -> _Batch:
        firsts, stops = np.array([(chain.start, chain.stop) for chain in chains]).T[:, :, None]
        tokens = firsts + np.arange(len(chains[0]))
        tokens[tokens >= stops] = len(self.parents)
        return _Batch(chains, torch.from_numpy(tokens).to(self.device))

    @cached_property
    def _places(self) -> Tensor:
        """Where each token lies among the batches' outputs. The padding sorts last."""
        return torch.cat([batch.tokens.flatten() for batch in self._batches]).argsort()
