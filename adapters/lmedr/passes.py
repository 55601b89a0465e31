"""Runs BART so that a context is encoded once, whatever the number of its replies.

A context's replies share one decoder row, as a prefix tree in which a token sees only its
ancestors. So the keys and values of cross-attention are also computed once a context.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from harness.local.batching import batches_by_length

from .inputs import Ids
from .model import Lmedr

Read = Callable[[Tensor, list[int]], Tensor]
"""Takes some contexts' first encoder states and their indices, and gives the memories' read."""

_CPU_SPARE_PADDING = 96  # tokens: about what one more pass costs
_ROW_TOKENS = 512
_HEAD_TOKENS = 1024


class DecoderTree:
    """A prefix tree of one context's replies, which fills one row of the decoder."""

    def __init__(self, context: int) -> None:
        self.context = context
        self.nodes: dict[tuple[int, int], int] = {}
        """By parent and token, in the order of the row."""
        self.paths: list[list[int]] = []

    def add(self, ids: Ids) -> None:
        path = [-1]
        for token in ids:
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        self.paths.append(path[1:])


class EncoderOutput(NamedTuple):
    states: Tensor
    mask: Tensor


@dataclass(frozen=True)
class Decoded:
    model: Lmedr
    states: Tensor
    paths: list[list[list[int]]]
    """For each context and each of its replies, the indices of that reply's states."""
    reads: Tensor

    def scores(self) -> list[Tensor]:
        """The ranking head's score of each reply, by context."""
        head = self.model.classification_head
        last = self.states[[path[-1] for paths in self.paths for path in paths]]
        scores = head(last.to(head.dense.bias.dtype))[:, 0].float()
        return list(scores.split([len(paths) for paths in self.paths]))

    def logprobs(self, paths: Sequence[list[int]], replies: Sequence[Ids]) -> Tensor:
        """Each reply's summed log-probability, end token included."""
        states = self.states[[node for path in paths for node in path]]
        targets = torch.tensor([t for reply in replies for t in reply[1:]], device=states.device)
        losses = []
        for part, ids in zip(states.split(_HEAD_TOKENS), targets.split(_HEAD_TOKENS), strict=True):
            logits = self.model.lm_head(part).float() + self.model.final_logits_bias
            losses.append(torch.nn.functional.cross_entropy(logits, ids, reduction="none"))
        each = torch.cat(losses).split([len(path) for path in paths])
        return -torch.stack([loss.sum() for loss in each])


def encode(model: Lmedr, rows: Sequence[Ids], embedded: Tensor | None = None) -> EncoderOutput:
    ids = _padded(model, rows)
    lengths = ids.new_tensor([len(row) for row in rows])
    mask = (torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]).long()
    embedded = model.embed([ids])[0] if embedded is None else embedded
    return EncoderOutput(model.model.encoder(inputs_embeds=embedded, attention_mask=mask)[0], mask)


def decode(
    model: Lmedr, contexts: Sequence[Ids], replies: Sequence[Sequence[Ids]], read: Read
) -> Decoded:
    """Run the model on each context's replies, which have their start and end tokens."""
    # On a GPU, padding costs less than launching another pass.
    max_padding = _CPU_SPARE_PADDING if model.device.type == "cpu" else torch.inf
    groups = list(batches_by_length([len(ids) for ids in contexts], max_padding=max_padding))
    sources = [[contexts[index] for index in group] for group in groups]
    width = min(_ROW_TOKENS, model.config.max_position_embeddings)
    forests = [[t for i in group for t in _trees(i, replies[i], width)] for group in groups]
    targets = [_padded(model, [[t for _, t in tree.nodes] for tree in f]) for f in forests]
    embedded = model.embed([*(_padded(model, rows) for rows in sources), *targets])

    states, reads, start = [], dict[int, Tensor](), 0
    paths: list[list[list[int]]] = [[] for _ in contexts]
    for number, (group, forest, ids) in enumerate(zip(groups, forests, targets, strict=True)):
        encoded = encode(model, sources[number], embedded[number])
        found = read(encoded.states[:, 0], group)
        reads.update(zip(group, found, strict=True))
        rows = [group.index(tree.context) for tree in forest]
        inputs = model.with_read(embedded[len(groups) + number], ids, found[rows])
        states.append(_run(model, forest, inputs, EncoderOutput(*(part[rows] for part in encoded))))
        for tree in forest:
            paths[tree.context] += ([start + node for node in path] for path in tree.paths)
            start += ids.shape[1]
    ordered = torch.stack([reads[index] for index in range(len(contexts))])
    return Decoded(model, torch.cat(states), paths, ordered)


def _run(
    model: Lmedr, forest: Sequence[DecoderTree], inputs: Tensor, encoded: EncoderOutput
) -> Tensor:
    rows, width = inputs.shape[:2]
    depths = torch.zeros(rows, width, dtype=torch.long)
    sees = torch.eye(width, dtype=torch.bool).repeat(rows, 1, 1)
    for row, tree in enumerate(forest):
        for path in map(torch.tensor, tree.paths):
            depths[row, path] = torch.arange(len(path))
            sees[row, path[:, None], path] = True
    # BART's decoder takes no positions: it adds each slot's own, so those are taken off first.
    decoder = model.model.decoder
    table = decoder.embed_positions.weight[decoder.embed_positions.offset :]
    shift = table[depths.to(table.device)].float() - table[:width].float()
    states: Tensor = decoder(
        inputs_embeds=(inputs + shift).to(table.dtype),
        attention_mask=sees.to(table.device).tril()[:, None],
        encoder_hidden_states=encoded.states,
        encoder_attention_mask=encoded.mask,
        use_cache=False,
    )[0]
    return states.flatten(0, 1)


def _trees(context: int, replies: Sequence[Ids], width: int) -> Iterator[DecoderTree]:
    """Yield as few trees as fit the row's width. End tokens are predicted, and never fed."""
    tree = DecoderTree(context)
    for reply in replies:
        if tree.paths and len(tree.nodes) + len(reply) > width:
            yield tree
            tree = DecoderTree(context)
        tree.add(reply[:-1])
    yield tree


def _padded(model: Lmedr, rows: Sequence[Sequence[int]]) -> Tensor:
    width, pad = max(map(len, rows)), model.config.pad_token_id
    return torch.tensor([[*row, *[pad] * (width - len(row))] for row in rows], device=model.device)
