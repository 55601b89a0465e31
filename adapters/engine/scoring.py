"""Log-probabilities of continuations, read off their prefix tree."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from .model_runner import ModelRunner
from .requests import Budget, Continuation, Score
from .tokens import ids_of
from .tree import Tree
from .tree_attention import slices, tree_for


def scoring_tree(
    runner: ModelRunner, items: Sequence[Continuation]
) -> tuple[Tree, np.ndarray, np.ndarray]:
    """Return the items' tree, and for each scored token the node that predicts it and its id."""
    # A last token predicts nothing, so it need not be computed.
    tree = tree_for(runner, [item.tokens[:-1] for item in items])
    nodes = np.concatenate([path[i.start - 1 :] for path, i in zip(tree.paths, items, strict=True)])
    return tree, nodes, ids_of(np.concatenate([item.tokens[item.start :] for item in items]))


def loglikelihoods(
    runner: ModelRunner, items: Sequence[Continuation], budget: Budget, greedy: bool
) -> Iterator[tuple[int, Score]]:
    """Yield each item's score as soon as all of its tokens are computed."""
    tree, nodes, targets = scoring_tree(runner, items)
    waiting = np.array([item.length for item in items])
    owners = np.repeat(np.arange(len(items)), waiting)
    order = np.argsort(nodes, kind="stable")
    nodes, targets, owners = nodes[order], targets[order], owners[order]

    totals, is_greedy = np.zeros(len(items)), np.full(len(items), greedy)
    for piece in slices(runner, tree, budget.tokens):
        hidden = piece.run()
        due = slice(*np.searchsorted(nodes, [piece.nodes.start, piece.nodes.stop]))
        if due.start == due.stop:
            continue
        rows = nodes[due] - piece.nodes.start
        logprobs, beaten = _logprobs(runner, hidden, rows, targets[due], greedy)
        is_greedy[owners[due][beaten]] = False
        np.add.at(totals, owners[due], logprobs)
        np.subtract.at(waiting, owners[due], 1)
        for index in np.unique(owners[due]).tolist():
            if not waiting[index]:
                yield index, Score(float(totals[index]), bool(is_greedy[index]))


def _logprobs(
    runner: ModelRunner, hidden: torch.Tensor, rows: np.ndarray, targets: np.ndarray, greedy: bool
) -> tuple[np.ndarray, list[int]]:
    """The log-probability of each target after its row. Rows are sorted, and may repeat.

    With `greedy`, also the places of the targets that another token beats.
    """
    beaten: list[int] = []
    distinct, slots = np.unique(rows, return_inverse=True)
    slot_tensor, target_tensor, found = runner.tensor(slots), runner.tensor(targets), []
    for chunk, logits in runner.logits(hidden[runner.tensor(distinct)]):
        due = slice(*np.searchsorted(slots, [chunk.start, chunk.stop]))
        parts = logits.split(max(2, runner.sizes.softmax // logits.shape[1] // 2 * 2))
        norms = torch.cat([_log_norm(part) for part in parts])
        local = slot_tensor[due] - chunk.start
        found.append(logits[local, target_tensor[due]].float() - norms[local])
        if greedy:
            lost = logits.argmax(-1)[local] != target_tensor[due]
            beaten += (lost.nonzero()[:, 0] + due.start).tolist()
    return torch.cat(found).cpu().numpy(), beaten


def _log_norm(logits: torch.Tensor) -> torch.Tensor:
    """`logsumexp` in float32, read off `log_softmax`, whose fused kernel is the faster one."""
    return logits[:, 0].float() - logits.log_softmax(-1, dtype=torch.float32)[:, 0]
