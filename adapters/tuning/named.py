"""`ft-BASE` and `midi-BASE`: names for a checkpoint that may not have been trained yet."""

import logging
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pydantic import JsonValue

from harness import models
from harness.data.files import read_text
from harness.dialogue import Request
from harness.errors import InputError, nearest, unknown
from harness.options import DataOptions, ModelOptions
from harness.provider import (
    Decoding,
    Identity,
    Job,
    Likelihoods,
    ModelSpec,
    Prompt,
    Provider,
    Question,
    Reply,
)
from harness.task import Dataset
from harness.training import api
from harness.training.checkpoint import Checkpoint
from harness.training.trainable import TrainOptions

from .settings import SCHEDULE, Method
from .trainer import SEEN, Trainee, train
from .tuned import PeftFolder, Trained, Untrained

log = logging.getLogger(__name__)


def open_tuned(spec: ModelSpec, job: Job) -> Provider:
    folder = Path(spec.model).expanduser()
    if not folder.exists():
        return Named(spec, job)
    checkpoint = Checkpoint(folder)
    if not (checkpoint.finished or checkpoint.started or (folder / SEEN).exists()):
        return PeftFolder(spec)
    return _open_checkpoint(checkpoint, spec, job)


class Named:
    """Finds its checkpoint when work first needs it, and never stands in for one."""

    def __init__(self, spec: ModelSpec, job: Job) -> None:
        prefix, _, base = spec.model.partition("-")
        self.method: Method = "ft" if prefix == "ft" else "midi"
        self.spec, self.job, self.base = spec, job, _locate(base)
        self.variant: str | None = getattr(job.options, "name", None)

    def train(self, train_set: Dataset, valid_set: Dataset, options: TrainOptions) -> Checkpoint:
        base = Trainee(self._base_spec(_locate(options.base or self.base)), self.method)
        folder = options.out.expanduser() if options.out else self._places()[0].path
        family, splits = self.job.task.family, (train_set, valid_set)
        return train(base, family, splits, folder, options, self.job.progress)

    @cached_property
    def trained(self) -> Trained:
        checkpoint = self._find() or self._train_now()
        recipe = checkpoint.manifest.recipe
        if (recipe.method, recipe.family) != (self.method, self.job.task.family):
            raise InputError(
                f"{checkpoint.path} holds {recipe.method} for {recipe.family}, "
                f"not {self.method} for {self.job.task.family}."
            )
        if not recipe.settings["own_base"]:
            return _open_checkpoint(checkpoint, self.spec, self.job, self._base_spec(self.base))
        log.info("%s was trained with --base %s.", self.spec.model, recipe.base.model)
        return _open_checkpoint(checkpoint, self.spec, self.job)

    def identity(self) -> Identity:
        return self.trained.identity()

    def describe(self) -> dict[str, JsonValue]:
        return self.trained.describe()

    def check(self, questions: Sequence[Question], decoding: Decoding) -> None:
        self.trained.check(questions, decoding)

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return self.trained.reply(requests, decoding)

    def likelihoods(
        self, questions: Sequence[Question], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        return self.trained.likelihoods(questions, decoding)

    def prompt(self, question: Question, decoding: Decoding) -> Prompt:
        return self._prompter.prompt(question, decoding)

    @cached_property
    def _prompter(self) -> Untrained:
        """Prompts do not depend on the weights, so they can be seen before training."""
        return self.trained if self._find() else Untrained(self._base_spec(self.base), self.method)

    def _base_spec(self, name: str) -> ModelSpec:
        spec = models.resolve(name, self.spec)
        local = [alias for alias, known in models.aliases().items() if ":" not in known.model]
        if "/" not in spec.model and not Path(spec.model).exists() and nearest(name, local):
            raise unknown("base model", name, local)
        return spec.model_copy(update={"model": _locate(spec.model)})

    def _places(self) -> list[Checkpoint]:
        """What was trained on the bundled sample never serves a run on real data."""
        family = self.job.task.family
        families = [f"{family}-sample", family] if self.job.options.sample else [family]
        return [Checkpoint.named(f, f"{self.method}-{self.base}", self.variant) for f in families]

    def _find(self) -> Checkpoint | None:
        return next((place for place in self._places() if place.finished), None)

    def _train_now(self) -> Checkpoint:
        # A run's --limit and --seed are about the evaluation.
        given = DataOptions.given_in(self.job.options) | ModelOptions.given_in(self.spec)
        given |= {"name": self.variant}
        passed = given.keys() & TrainOptions.model_fields.keys() - {"limit", "train"}
        options = TrainOptions(**{name: given[name] for name in passed})
        if not self.spec.train:
            problem = self._describe_missing(options)
            if not (sys.stdin.isatty() and sys.stderr.isatty()):
                raise InputError(f"{problem}\nOr add --train to this command.")
            print(f"{problem}\nTrain it now? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise InputError(f"{self.spec.model} was not trained, so it was not evaluated.")
        return api.train(self.job.name, self.spec.model, options, self.job.progress)

    def _describe_missing(self, options: TrainOptions) -> str:
        place, base = self._places()[0], self._base_spec(self.base)
        state = "is not finished" if place.started else "does not exist"
        lines = [f"{self.spec.model} has not been trained on {self.job.task.family}: "]
        lines[0] += f"{place.path} {state}."
        stem = place.path.name.partition("@")[0]
        others = [p.name for p in sorted(place.path.parent.glob(f"{stem}*")) if p != place.path]
        if others := [name for name in others if name.partition("@")[0] == stem]:
            lines.append(f"Other variants, chosen by the --name after the @: {', '.join(others)}.")
        with suppress(InputError):
            count = len(self.job.task.load(options, "train").dialogues)
            lines.append(
                f"The paper's training is {SCHEDULE.steps(count):,} steps: "
                f"{SCHEDULE.epochs} epochs over {count:,} dialogues."
            )
        with suppress(InputError):
            trainee = Trainee(base, self.method)
            size = trainee.footprint.gigabytes(trainee.dtype, trainee.nf4)
            lines.append(
                f"{base.model} has {trainee.footprint.parameters / 1e9:.2g} billion parameters, "
                f"and its weights would take {size:.1f} GB on {trainee.device}."
            )
        words = ["harness", "train", "--task", self.job.name, "--model", self.spec.model]
        for name, value in sorted(TrainOptions.given_in(options).items()):
            if value is not False:
                words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        return "\n".join([*lines, f"To train it: {shlex.join(words)}"])


def _locate(model: str) -> str:
    """A folder's absolute path, which stays right in another working directory."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.exists() and model not in models.aliases() else model


def _open_checkpoint(
    checkpoint: Checkpoint, spec: ModelSpec, job: Job, base: ModelSpec | None = None
) -> Trained:
    recipe = checkpoint.manifest.recipe
    if recipe.method not in ("ft", "midi"):
        raise InputError(f"{checkpoint.path} holds a {recipe.method} checkpoint, not FT or MIDI.")
    model = Trained(base or spec.model_copy(update={"model": recipe.base.model}), checkpoint)
    seen = set(read_text(checkpoint.path / SEEN).split())
    if known := sum(digest in seen for digest in job.dataset.dialogue_hashes.values()):
        log.warning(
            "%d of these %d dialogues were in the training data, which flatters the scores.",
            known,
            len(job.dataset.dialogues),
        )
    return model
