"""The loss of many dialogues in one forward pass, packed without padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..engine.model_runner import ModelRunner
from ..engine.scoring import scoring_tree
from ..engine.tree_attention import TreeSlice
from .examples import TuningExample


def make_runner(model: Any) -> ModelRunner:
    runner = ModelRunner(model)
    # The head's weights are not packed in training, so each product must be worth its set-up.
    runner.sizes = runner.sizes._replace(logits=max(runner.sizes.logits, 1 << 24))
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
        losses = functional.cross_entropy(logits.float(), ids[rows], reduction="none")
        loss = (losses * weights[rows]).sum()
        total += loss.detach()
        if loss.requires_grad:
            loss.backward()
    if leaf.grad is None:
        return total
    carrier = (hidden.float() * leaf.grad).sum()
    return total + (carrier - carrier.detach())
