"""Trains LMEDR on dialogues and on Dialogue NLI's entailed pairs."""

import logging
from functools import partial
from math import ceil
from pathlib import Path
from random import Random

import torch

from harness.data.pairs import ENTAILMENT, TRAIN, read_pairs
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.local.device import choose_dtype, dtype_name
from harness.plugins import registry
from harness.provider import ModelSpec
from harness.task import Dataset
from harness.training import processes
from harness.training.api import TrainOptions
from harness.training.checkpoint import Base, Checkpoint, Recipe
from harness.training.loop import fit
from harness.training.named import NamedCheckpoint
from harness.training.objective import Objective
from harness.training.writer import open_checkpoint

from .inputs import EXCHANGES, Inputs
from .loading import LmedrFiles
from .losses import summed_loss
from .stages import (
    DISTRACTORS,
    SCHEDULE,
    Entailment,
    TrainingTurn,
    turns_of,
    with_few_distractors,
)

log = logging.getLogger(__name__)

_DROPOUTS = ("dropout", "attention_dropout", "activation_dropout")


def train(
    base: ModelSpec, named: NamedCheckpoint, splits: tuple[Dataset, Dataset], options: TrainOptions
) -> Checkpoint:
    folder, progress = named.folder(options), named.job.progress
    turns = [turn for dialogue in splits[0].dialogues for turn in turns_of(dialogue)]
    if not turns:
        raise InputError("LMEDR learns to rank candidate replies, and this data has none.")
    random, held_out = Random(0), splits[1].dialogues[: options.validation_size]
    valid = [with_few_distractors(turn, random) for d in held_out for turn in turns_of(d)]
    device, source = processes.join(base.device), LmedrFiles(base)
    pairs = _entailments(splits[0], options)
    schedule = SCHEDULE.updated(options).model_copy(update={"pairs": len(pairs)})
    dtype, inputs = choose_dtype(base.dtype, device, source.config), source.inputs
    files = source.files
    recipe = Recipe(
        method=named.method,
        base=Base(model=files.name, revision=files.revision, weights=files.fingerprint),
        family=named.family,
        data=fingerprint([pairs, list(splits[0].dialogue_hashes.values()), _digest(valid)]),
        settings=schedule.model_dump()
        | {"exchanges": EXCHANGES, "distractors": DISTRACTORS, "dropout": options.dropout}
        | {"dtype": dtype_name(dtype), "context_window": inputs.window},
    )
    with open_checkpoint(folder, recipe, options.overwrite) as writer:
        if not writer:
            return Checkpoint(folder)
        _require_fit(inputs, pairs, [*turns, *valid])
        examples = [*pairs, *turns]
        steps = schedule.steps(len(examples))
        log.info("Training on %d pairs and %d turns: %d steps.", len(pairs), len(turns), steps)
        torch.manual_seed(schedule.seed)
        changes = {} if options.dropout is None else dict.fromkeys(_DROPOUTS, options.dropout)
        model = source.load_to_train(device, **changes)
        objective = Objective(partial(summed_loss, model, inputs), skips_parameters=True)
        fitted = fit(
            model, objective, examples, valid, schedule, writer, options, device, dtype, progress
        )

        def save(staged: Path) -> None:
            weights = fitted.weights | {"final_logits_bias": model.final_logits_bias}
            model.save_pretrained(staged, state_dict=weights)
            source.tokenizer.save_pretrained(staged)

        sizes = {"dialogues": len(splits[0].dialogues), "turns": len(turns), "pairs": len(pairs)}
        writer.publish(save, {**sizes, "origin": splits[0].origin, **fitted.report})
    return Checkpoint(folder)


def _entailments(dataset: Dataset, options: TrainOptions) -> list[Entailment]:
    """Read the entailed pairs. `--limit` keeps the same share of them as of the dialogues."""
    if options.sample:
        log.info("No NLI pairs are bundled, so each persona sentence stands as its own premise.")
        return [Entailment(s, s) for d in dataset.dialogues for s in d.brief.persona]
    root = None if options.data and options.data.expanduser().is_file() else options.data
    [path] = registry.CORPORA.get("dnli").locate([TRAIN], root)
    pairs = [
        Entailment(pair.sentence1.lower(), pair.sentence2.lower())
        for pair in read_pairs(path)
        if pair.label == ENTAILMENT
    ]
    if not pairs:
        raise InputError(f"{path} holds no entailed pairs.")
    return pairs[: ceil(len(pairs) * len(dataset.dialogues) / len(dataset.everything))]


def _require_fit(inputs: Inputs, pairs: list[Entailment], turns: list[TrainingTurn]) -> None:
    """Refuse any text that is too long now, and not hours into the training."""
    inputs.replies([text for pair in pairs for text in pair])
    inputs.replies([reply for turn in turns for reply in turn.replies])
    for pair in pairs:
        inputs.require_fit(inputs.persona([pair.premise]), f"The premise {pair.premise[:40]!r}...")
    if truncated := sum(inputs.context(turn.request).truncated for turn in turns):
        log.warning("%d turns lose their oldest history to fit the window.", truncated)


def _digest(turns: list[TrainingTurn]) -> str:
    return fingerprint([(t.request.brief.persona, t.request.history, t.replies) for t in turns])
