"""What each of the two stages minimises."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .inputs import Inputs
from .model import Lmedr
from .passes import decode, encode
from .stages import Entailment, TrainingTurn


class DialogueLosses(NamedTuple):
    """The four losses of each turn. The first two are means over the reference's tokens."""

    reply: Tensor
    bag_of_words: Tensor
    ranking: Tensor
    overlap: Tensor


def summed_loss(model: Lmedr, inputs: Inputs, examples: Sequence[Any]) -> Tensor:
    """Return the summed loss of some examples, which are all of one stage."""
    if isinstance(examples[0], Entailment):
        return entailment_losses(model, inputs, examples).sum()
    return torch.stack(dialogue_losses(model, inputs, examples)).sum()


def entailment_losses(model: Lmedr, inputs: Inputs, pairs: Sequence[Entailment]) -> Tensor:
    hypotheses = inputs.replies([pair.hypothesis for pair in pairs])
    decoded = decode(
        model,
        [inputs.persona([pair.premise]) for pair in pairs],
        [[hypothesis] for hypothesis in hypotheses],
        lambda first_states, _: model.read_entailment(first_states, frozen=False),
    )
    paths = [path for (path,) in decoded.paths]
    logprobs = decoded.logprobs(paths, hypotheses)
    return -logprobs / logprobs.new_tensor([len(path) for path in paths])


def dialogue_losses(model: Lmedr, inputs: Inputs, turns: Sequence[TrainingTurn]) -> DialogueLosses:
    """Return stage two's losses. The entailment memory gets no gradient, so momentum spares it."""
    contexts = [inputs.context(turn.request) for turn in turns]
    replies = [inputs.replies(turn.replies) for turn in turns]
    personas = list(dict.fromkeys(context.persona for context in contexts))
    entailed = model.read_entailment(encode(model, personas).states[:, 0])
    entailed = entailed[[personas.index(context.persona) for context in contexts]]
    decoded = decode(
        model,
        [context.dialogue for context in contexts],
        replies,
        lambda first_states, which: entailed[which] + model.read_discourse(first_states),
    )
    references = [options[-1] for options in replies]
    logprobs = decoded.logprobs([paths[-1] for paths in decoded.paths], references)
    bags = model.bow_head(decoded.reads).float().log_softmax(-1)
    words = (bag[list(ids[1:])] for bag, ids in zip(bags, references, strict=True))
    return DialogueLosses(
        reply=-logprobs / logprobs.new_tensor([len(ids) - 1 for ids in references]),
        bag_of_words=-torch.stack([found.mean() for found in words]),
        ranking=-torch.stack([scores.log_softmax(0)[-1] for scores in decoded.scores()]),
        overlap=model.overlap().float().expand(len(turns)),
    )
