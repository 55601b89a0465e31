"""What a run says when its model has not been trained yet."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress

from harness.errors import InputError
from harness.provider import Job
from harness.training.checkpoint import Checkpoint
from harness.training.trainable import TrainOptions

from .settings import SCHEDULE
from .trainer import Trainee


def ask_to_train(
    model: str, base: Trainee, place: Checkpoint, job: Job, options: TrainOptions
) -> None:
    """Return only if the user, at a terminal, wants the model trained now."""
    state = "is unfinished" if place.started else "does not exist"
    lines = [f"{model} has not been trained on {job.task.family}: {place.path} {state}."]
    stem = place.path.name.partition("@")[0]
    siblings = sorted(place.path.parent.glob(f"{stem}*"))
    if others := [p.name for p in siblings if p.name.partition("@")[0] == stem and p != place.path]:
        lines.append(f"Other variants, chosen by the --name after the @: {', '.join(others)}.")
    lines += [*_cost(base, job, options), f"To train it: {_command(model, job, options)}"]
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("\n".join([*lines, "Or add --train to this command."]))
    print(*lines, "Train it now? [y/N] ", sep="\n", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError(f"{model} was not trained, so it was not evaluated.")


def _cost(base: Trainee, job: Job, options: TrainOptions) -> Iterator[str]:
    """As much as can be found out: the training data or the base may be out of reach."""
    with suppress(InputError):
        count = len(job.task.load(options, "train").dialogues)
        yield (
            f"The paper's training is {SCHEDULE.steps(count):,} steps: "
            f"{SCHEDULE.epochs} epochs over {count:,} dialogues."
        )
    with suppress(InputError):
        size = base.footprint.gigabytes(base.dtype, base.nf4)
        yield (
            f"{base.spec.model} has {base.footprint.parameters / 1e6:,.0f} million parameters, "
            f"and its weights would take {size:.1f} GB on {base.device}."
        )


def _command(model: str, job: Job, options: TrainOptions) -> str:
    words = ["harness", "train", "--task", job.name, "--model", model]
    for name, value in sorted(TrainOptions.given_in(options).items()):
        if value is not False:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)
