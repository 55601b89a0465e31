"""Trains a model by name."""

from harness.data import config
from harness.errors import InputError
from harness.models.names import open_model, resolve
from harness.plugins.job import load_job
from harness.util.progress import Progress, silent

from .checkpoint import Checkpoint
from .schedule import with_file_defaults
from .trainable import Trainable, TrainOptions


def train(task: str, model: str, options: TrainOptions, progress: Progress = silent) -> Checkpoint:
    """Options that are not given come from `harness.toml`'s `[train]`, and then from the paper."""
    options = with_file_defaults(options, config.section("train"), f"{config.CONFIG_FILE}, [train]")
    job = load_job(task, options, progress, "train")
    provider = open_model(resolve(model, options), job)
    if not isinstance(provider, Trainable):
        raise InputError(f"{model} is not a model to train. Try ft-BASE, midi-BASE or lmedr.")
    return provider.train(job.dataset, job.task.load(options, "valid"), options)
