"""Chooses next tokens: greedily, or by temperature, then top-k, then top-p."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from harness.errors import RunError


@dataclass(frozen=True)
class Sampler:
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0

    def choose(self, logits: Tensor, sources: Sequence[Random]) -> list[int]:
        """Return a token for each row. Each has its own source, so that batching has no effect."""
        ids = None
        if self.temperature == 0:
            logits, ids = logits.max(-1, keepdim=True)
        elif self.top_k or self.top_p < 1:
            logits, ids = logits.topk(min(self.top_k or logits.shape[-1], logits.shape[-1]))
        best = logits.amax(-1, keepdim=True)
        if not best.isfinite().all():
            raise RunError(
                "The model's logits are not finite. "
                "If it overflowed in half precision, try --dtype float32."
            )
        if ids is not None and ids.shape[-1] == 1:
            return ids[:, 0].tolist()
        weights = ((logits.double() - best) / self.temperature).softmax(-1)
        if self.top_p < 1:
            weights = weights * (weights.cumsum(-1) - weights < self.top_p)
        cumulative = weights.cumsum(-1)
        draws = cumulative.new_tensor([[source.random()] for source in sources])
        picks = torch.searchsorted(cumulative, draws * cumulative[:, -1:])
        return (picks if ids is None else ids.gather(-1, picks))[:, 0].tolist()


def forcing(logits: Tensor, chosen: list[int]) -> Tensor:
    """Return logits that leave transformers' `generate` no token but each row's chosen one."""
    forced = torch.full_like(logits, -torch.inf)
    forced[range(len(chosen)), chosen] = 0
    return forced
