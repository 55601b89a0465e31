"""Finds the checkpoint behind a model's name, and offers to train it when there is none yet."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from harness.errors import InputError
from harness.options import DataOptions, LoadOptions, shell_command
from harness.plugins.options import with_plugins
from harness.provider import Job, ModelSpec

from .api import TrainOptions, train
from .checkpoint import Checkpoint

Cost = Callable[[TrainOptions], Iterable[str]]
"""Yields lines on what training would take, for as long as the data and base are in reach."""


class NamedCheckpoint:
    """The checkpoint that a model's name stands for, which may not have been trained yet."""

    def __init__(self, spec: ModelSpec, job: Job, method: str, family: str, name: str) -> None:
        self.spec, self.job, self.method, self.family = spec, job, method, family
        self.variant = getattr(job.options, "name", None)
        # Best first. What was trained on the bundled sample never serves real data.
        families = [f"{family}-sample", family] if job.options.sample else [family]
        self.places = [Checkpoint.named(each, name, self.variant) for each in families]

    def folder(self, options: TrainOptions) -> Path:
        """Return the folder that a training writes to."""
        return options.out.expanduser() if options.out else self.places[0].path

    def find(self) -> Checkpoint | None:
        return next((place for place in self.places if place.finished), None)

    def find_or_train(self, cost: Cost) -> Checkpoint:
        """Return the checkpoint. A missing one is trained only on `--train`, or on a yes."""
        found = self.find() or self._offer_training(cost)
        recipe = found.manifest.recipe
        if (recipe.method, recipe.family) != (self.method, self.family):
            raise InputError(
                f"{found.path} holds {recipe.method} for {recipe.family}, "
                f"not {self.method} for {self.family}."
            )
        return found

    def _offer_training(self, cost: Cost) -> Checkpoint:
        job, model, place = self.job, self.spec.model, self.places[0]
        given = with_plugins(DataOptions).given_in(job.options) | LoadOptions.given_in(self.spec)
        # A run's --limit and --seed are about the evaluation.
        options = with_plugins(TrainOptions)(**given | {"limit": None, "name": self.variant})
        flags = {"task": job.name, "model": model} | dict(sorted(options.given().items()))
        command = shell_command("train", flags)
        state = "is unfinished" if place.started else "does not exist"
        missing = f"{model} has not been trained on {job.task.family}: {place.path} {state}."
        if job.dry_run:
            raise InputError(f"{missing} --dry-run does no work. First: {command}")
        if not self.spec.train:
            lines = [missing]
            if others := ", ".join(_other_variants(place.path)):
                lines.append(f"Other variants, chosen by the --name after the @: {others}.")
            with suppress(InputError):
                lines.extend(cost(options))
            _ask(model, [*lines, f"To train it: {command}"])
        return train(job.name, model, options, job.progress)


def _other_variants(folder: Path) -> list[str]:
    stem = folder.name.partition("@")[0]
    siblings = sorted(folder.parent.glob(f"{stem}*"))
    return [p.name for p in siblings if p.name.partition("@")[0] == stem and p != folder]


def _ask(model: str, lines: list[str]) -> None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("\n".join([*lines, "Or add --train to this command."]))
    print(*lines, "Train it now? [y/N] ", sep="\n", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError(f"{model} was not trained, so it was not evaluated.")
