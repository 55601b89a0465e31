"""`ft-BASE` and `midi-BASE`: names for a checkpoint that may not have been trained yet."""

import gc
import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import torch
from pydantic import JsonValue

from harness.dialogue import Request
from harness.errors import InputError, nearest, unknown
from harness.models.names import aliases, resolve
from harness.provider import (
    Decoding,
    Identity,
    Job,
    LikelihoodRequest,
    Likelihoods,
    ModelSpec,
    Prompt,
    Provider,
    Replier,
    Reply,
)
from harness.task import Dataset
from harness.training.api import TrainOptions
from harness.training.checkpoint import Checkpoint
from harness.training.named import NamedCheckpoint

from . import SEEN
from .settings import SCHEDULE, Method
from .trainer import TrainableBase, train
from .tuned import PeftFolder, TunedModel, UntunedModel

log = logging.getLogger(__name__)


def open_tuned(spec: ModelSpec, job: Job) -> Provider:
    folder = Path(spec.model).expanduser()
    if not folder.exists():
        return NamedAdapter(spec, job)
    checkpoint = Checkpoint(folder)
    if not (checkpoint.finished or checkpoint.started or (folder / SEEN).exists()):
        return PeftFolder(spec)
    return TunedModel(checkpoint, spec, None).warn_of_leaks(job.dataset)


class NamedAdapter:
    """Passes work on to the tuned model, which is found or trained when first needed."""

    def __init__(self, spec: ModelSpec, job: Job) -> None:
        prefix, _, base = spec.model.partition("-")
        if not base:
            raise InputError(f"Name the base too: {prefix}-BASE, as in {prefix}-vicuna.")
        self.method: Method = "ft" if prefix == "ft" else "midi"
        self.spec, self.job, self.base = spec, job, _locate(base)
        name = f"{prefix}-{self.base}"
        self.named = NamedCheckpoint(spec, job, self.method, job.task.family, name)

    def train(self, train_set: Dataset, valid_set: Dataset, options: TrainOptions) -> Checkpoint:
        base = TrainableBase(self._base_spec(_locate(options.base or self.base)), self.method)
        if options.base and not (base.spec.template or base.load_tokenizer().chat_template):
            # A copy of Vicuna, say, which has no template in its files.
            template = resolve(self.base).template
            base.spec = base.spec.model_copy(update={"template": template})
        checkpoint = train(base, self.named, (train_set, valid_set), options)
        gc.collect()  # an evaluation may follow, and needs the memory
        torch.cuda.empty_cache()
        return checkpoint

    @cached_property
    def trained(self) -> TunedModel:
        checkpoint = self.named.find_or_train(self._cost)
        recipe = checkpoint.manifest.recipe
        base = None if recipe.settings["own_base"] else self._base_spec(self.base)
        if not base:
            log.info("%s was trained with --base %s.", self.spec.model, recipe.base.model)
        return TunedModel(checkpoint, self.spec, base).warn_of_leaks(self.job.dataset)

    def identity(self) -> Identity:
        return self.trained.identity()

    def describe(self) -> dict[str, JsonValue]:
        return self.trained.describe()

    def check(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        self.trained.check(requests, decoding)

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return self.trained.reply(requests, decoding)

    def live(self) -> Replier:
        return self.trained.live()

    def memory_share(self, request: Request, growth: int) -> float:
        return self.trained.memory_share(request, growth)

    def plays_user(self) -> bool:
        return self.trained.plays_user()

    def likelihoods(
        self, requests: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        return self.trained.likelihoods(requests, decoding)

    def prompt(self, request: LikelihoodRequest, decoding: Decoding) -> Prompt:
        return self._prompter.prompt(request, decoding)

    @cached_property
    def _prompter(self) -> UntunedModel:
        """A model to show prompts with. They need no weights, so it may be untrained."""
        if self.named.find():
            return self.trained
        return UntunedModel(self._base_spec(self.base), self.method)

    def _base_spec(self, name: str) -> ModelSpec:
        spec = resolve(name, self.spec)
        local = [alias for alias, known in aliases().items() if ":" not in known.model]
        if "/" not in spec.model and not Path(spec.model).exists() and nearest(name, local):
            raise unknown("base model", name, local)
        return spec.model_copy(update={"model": _locate(spec.model)})

    def _cost(self, options: TrainOptions) -> Iterator[str]:
        count = len(self.job.task.load(options, "train").dialogues)
        yield (
            f"The paper's training is {SCHEDULE.steps(count):,} steps: "
            f"{SCHEDULE.epochs} epochs over {count:,} dialogues."
        )
        base = TrainableBase(self._base_spec(self.base), self.method)
        size = base.footprint.gigabytes(base.dtype, base.nf4)
        yield (
            f"{base.spec.model} has {base.footprint.parameters / 1e6:,.0f} million parameters, "
            f"and its weights would take {size:.1f} GB on {base.device}."
        )


def _locate(model: str) -> str:
    """Make a folder's path absolute, so that it holds in another working directory."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.exists() and model not in aliases() else model
