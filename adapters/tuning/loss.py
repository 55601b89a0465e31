"""The loss of many dialogues in one forward pass, packed without padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..engine.model_runner import ModelRunner
from ..engine.scoring import scoring_tree
from ..engine.tree_attention import TreeSlice
from .examples import TuningExample


def make_runner(model: Any) -> ModelRunner:
    runner = ModelRunner(model)
    # The head's weights are not packed in training, so each product must be worth its set-up.
    runner.sizes = runner.sizes._replace(logits=max(runner.sizes.logits, 3 << 22))
    return runner


def summed_loss(runner: ModelRunner, examples: Sequence[TuningExample]) -> Tensor:
    """Return the weighted sum of the losses, with only a few rows of logits at a time.

    The head is frozen, so all that the backward pass needs of a chunk is its gradient with respect
    to the hidden states. That is taken on the spot, and the chunk's logits are let go.
    """
    targets = [target for example in examples for target in example.targets]
    tree, nodes, target_ids = scoring_tree(runner, targets)
    each = np.repeat(np.concatenate([e.weights for e in examples]), [t.length for t in targets])
    ids, weights = runner.tensor(target_ids).long(), runner.tensor(each).float()
    hidden = TreeSlice(runner, tree, range(len(tree))).run().index_select(0, runner.tensor(nodes))

    total = hidden.new_zeros((), dtype=torch.float32)
    leaf = hidden.detach().requires_grad_(hidden.requires_grad)
    for rows, logits in runner.logits(leaf):
        loss, gradient = _cross_entropy(logits, ids[rows], weights[rows], runner.sizes.softmax)
        total += loss
        if logits.requires_grad:
            logits.backward(gradient)
    if leaf.grad is None:
        return total
    carrier = (hidden.float() * leaf.grad).sum()
    return total + (carrier - carrier.detach())


@torch.no_grad()
def _cross_entropy(
    logits: Tensor, ids: Tensor, weights: Tensor, most: int
) -> tuple[Tensor, Tensor]:
    """Return the weighted loss and its gradient, with `most` logits in float32 at a time.

    Autograd would make four float32 copies of all the logits, which is a fifth of a step on a CPU.
    """
    step, gradient, losses = max(2, most // logits.shape[1]), torch.empty_like(logits), []
    for start in range(0, len(logits), step):
        rows = slice(start, start + step)
        logprobs = logits[rows].log_softmax(-1, dtype=torch.float32)
        right = torch.arange(len(logprobs), device=ids.device), ids[rows]
        losses.append(-logprobs[right])
        errors = logprobs.exp_()
        errors[right] -= 1
        gradient[rows] = errors.mul_(weights[rows, None])
    return (torch.cat(losses) * weights).sum(), gradient
