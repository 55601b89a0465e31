"""Finds the checkpoint behind a model's name, and says what to do when there is none yet."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from harness.errors import InputError
from harness.options import DataOptions, LoadOptions, shell_command
from harness.plugins.options import with_plugins
from harness.provider import Job, ModelSpec

from . import api
from .checkpoint import Checkpoint
from .trainable import TrainOptions


def places(family: str, name: str, options: DataOptions) -> list[Checkpoint]:
    """Where to look, best first. What was trained on the bundled sample never serves real data."""
    families = [f"{family}-sample", family] if options.sample else [family]
    return [Checkpoint.named(each, name, getattr(options, "name", None)) for each in families]


def find(places: Sequence[Checkpoint]) -> Checkpoint | None:
    return next((place for place in places if place.finished), None)


def find_or_train(
    model: str,
    places: Sequence[Checkpoint],
    spec: ModelSpec,
    job: Job,
    cost: Callable[[TrainOptions], Iterable[str]],
) -> Checkpoint:
    """Trains only on `--train`, or on a yes at a terminal.

    `cost` gives lines on what training would take, for as long as the data and base are in reach.
    """
    if found := find(places):
        return found
    # A run's --limit and --seed are about the evaluation.
    given = with_plugins(DataOptions).given_in(job.options) | LoadOptions.given_in(spec)
    options = with_plugins(TrainOptions)(
        **given | {"limit": None, "name": getattr(job.options, "name", None)}
    )
    if job.dry_run:
        missing = _describe_missing(model, places[0], job)[0]
        raise InputError(
            f"{missing} --dry-run does no work. First: {_command(model, job, options)}"
        )
    if not spec.train:
        lines = _describe_missing(model, places[0], job)
        with suppress(InputError):
            lines.extend(cost(options))
        _ask(model, [*lines, f"To train it: {_command(model, job, options)}"])
    return api.train(job.name, model, options, job.progress)


def _describe_missing(model: str, place: Checkpoint, job: Job) -> list[str]:
    state = "is unfinished" if place.started else "does not exist"
    lines = [f"{model} has not been trained on {job.task.family}: {place.path} {state}."]
    stem = place.path.name.partition("@")[0]
    siblings = sorted(place.path.parent.glob(f"{stem}*"))
    if others := [p.name for p in siblings if p.name.partition("@")[0] == stem and p != place.path]:
        lines.append(f"Other variants, chosen by the --name after the @: {', '.join(others)}.")
    return lines


def _ask(model: str, lines: list[str]) -> None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("\n".join([*lines, "Or add --train to this command."]))
    print(*lines, "Train it now? [y/N] ", sep="\n", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError(f"{model} was not trained, so it was not evaluated.")


def _command(model: str, job: Job, options: TrainOptions) -> str:
    given = dict(sorted(options.given().items()))
    return shell_command("train", {"task": job.name, "model": model} | given)
