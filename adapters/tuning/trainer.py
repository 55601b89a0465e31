"""Trains FT or MIDI adapters on a base model."""

import logging
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from pydantic import JsonValue

from harness.hashing import fingerprint
from harness.local.pipeline import split_alike
from harness.local.reuse import release
from harness.provider import ModelSpec
from harness.task import Dataset
from harness.training import processes
from harness.training.api import TrainOptions
from harness.training.checkpoint import Base, Checkpoint, Recipe
from harness.training.loop import fit
from harness.training.named import NamedCheckpoint
from harness.training.objective import Objective
from harness.training.schedule import LoopOptions
from harness.training.writer import open_checkpoint

from ..hf.chat import BUILT_IN, ChatFormat
from ..hf.encoding import PromptEncoder
from . import SEEN
from .examples import make_examples, require_both_speakers
from .lora import add_adapters, save_adapters
from .loss import make_runner, summed_loss
from .settings import MIDI_ONLY, SCHEDULE, WINDOW, Method, Tuning
from .spans import SpanEncoder
from .tuned import AMENDED, TEMPLATE, UntunedModel

log = logging.getLogger(__name__)


class TrainableBase(UntunedModel):
    """A base model with training's defaults."""

    def __init__(self, spec: ModelSpec, method: Method) -> None:
        super().__init__(spec, method)
        self.device = processes.join(spec.device)

    @cached_property
    def nf4(self) -> bool:
        return self.spec.quantize == "nf4" if self.spec.quantize else self.footprint.is_large

    def make_encoder(self, chat: ChatFormat, window: int) -> PromptEncoder:
        return super().make_encoder(chat, self.spec.context_window or min(window, WINDOW))

    def resources(self, options: LoopOptions) -> LoopOptions:
        defaults = {
            "micro_batch_size": 4 if self.device.type == "cpu" else 16,
            "gradient_checkpointing": self.footprint.parameters > 1e9,
        }
        return LoopOptions(**defaults | LoopOptions.given_in(options))


def train(
    base: TrainableBase,
    named: NamedCheckpoint,
    splits: tuple[Dataset, Dataset],
    options: TrainOptions,
) -> Checkpoint:
    folder, progress = named.folder(options), named.job.progress
    dialogues, held_out = splits[0].dialogues, splits[1].dialogues[: options.validation_size]
    require_both_speakers(dialogues)
    tuning, schedule = Tuning.chosen(base.method, options), SCHEDULE.updated(options)
    settings = _settings(base, tuning) | schedule.model_dump() | {"own_base": bool(options.base)}
    recipe = Recipe(
        method=base.method,
        base=Base(model=base.spec.model, revision=base.loader.files.revision, weights=base.weights),
        family=named.family,
        data=fingerprint([[(d.instruction, d.turns) for d in ds] for ds in (dialogues, held_out)]),
        settings=settings,
    )
    with open_checkpoint(folder, recipe, options.overwrite) as writer:
        if not writer:
            return Checkpoint(folder)
        examples, valid = (make_examples(ds, base, tuning) for ds in (dialogues, held_out))
        steps = schedule.steps(len(examples))
        log.info("Training on %d dialogues: %d steps.", len(examples), steps)
        release()
        model = base.load_model()
        torch.manual_seed(schedule.seed)
        wrapper = add_adapters(model, base.method, tuning)
        objective = Objective(partial(summed_loss, make_runner(model)), attrgetter("terms"))
        fitted = fit(
            model, objective, examples, valid, schedule, writer, base.resources(options),
            base.device, base.dtype, progress,
        )  # fmt: skip

        def save(staged: Path) -> None:
            save_adapters(wrapper, fitted.weights, staged, recipe.base.model, recipe.base.revision)
            (staged / SEEN).write_text("\n".join(splits[0].dialogue_hashes.values()) + "\n")
            if base.spec.template and base.spec.template not in BUILT_IN:
                (staged / TEMPLATE).write_text(base.encoder.chat.source, encoding="utf-8")

        writer.publish(
            save, {"dialogues": len(examples), "origin": splits[0].origin} | fitted.report
        )
    return Checkpoint(folder)


def _settings(base: TrainableBase, tuning: Tuning) -> dict[str, JsonValue]:
    encoder, template = base.encoder, base.spec.template
    own: dict[str, Any] = tuning.model_dump(exclude=set(MIDI_ONLY))
    if isinstance(encoder, SpanEncoder):
        own = tuning.model_dump() | {"layout": encoder.layout.model_dump()}
    settings = base.identity().settings
    tokenizers = encoder.vocabulary.tokenizer, base.loader.stock_tokenizer()
    if encoder.chat.is_amended or not split_alike(*tokenizers):
        own[AMENDED] = True
    named = template and (template if template in BUILT_IN else TEMPLATE)
    return own | settings | {"template": named, "template_hash": settings["template"]}
