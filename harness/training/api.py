"""Trains a model by name."""

from harness import config, registry
from harness.errors import InputError
from harness.models import open_model, resolve
from harness.progress import Progress, silent
from harness.provider import Job

from .checkpoint import Checkpoint
from .schedule import with_file_defaults
from .trainable import Trainable, TrainOptions


def train(task: str, model: str, options: TrainOptions, progress: Progress = silent) -> Checkpoint:
    """Options that are not given come from `harness.toml`'s `[train]`, and then from the paper."""
    options = with_file_defaults(options, config.section("train"), f"{config.CONFIG_FILE}, [train]")
    chosen = registry.TASKS.get(task)
    job = Job(task, chosen, chosen.load(options, "train"), options, progress)
    provider = open_model(resolve(model, options), job)
    if not isinstance(provider, Trainable):
        raise InputError(f"{model} is not a model to train. Try ft-BASE, midi-BASE or lmedr.")
    return provider.train(job.dataset, chosen.load(options, "valid"), options)
