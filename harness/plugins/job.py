"""Loads a task by its name, for a command that is about to open a model."""

from harness.errors import InputError
from harness.options import DataOptions, DecodingOptions, ScoringOptions, Settings
from harness.plugins import registry
from harness.provider import (
    Decoding,
    Job,
)
from harness.task import Dataset, Split, Task
from harness.util.progress import Progress, silent


def load_job(
    name: str,
    options: DataOptions,
    progress: Progress = silent,
    split: Split = "test",
    dataset: Dataset | None = None,
) -> Job:
    """`dataset` stands in for the task's own dialogues."""
    task = registry.TASKS.get(name)
    for metric in ScoringOptions.of(options).metrics or ():
        registry.METRICS.get(metric)  # a typo should not wait for a download
    return Job(name, task, dataset or task.load(options, split), options, progress)


def decoding_for(task: Task, options: Settings) -> Decoding:
    """The task's decoding with the user's changes."""
    given = DecodingOptions.given_in(options)
    decoding = task.decoding.model_copy(update=given)
    if decoding.temperature > 0:
        return decoding
    if "temperature" not in given and given.keys() & {"top_p", "top_k"}:
        raise InputError("This task decodes greedily: --top-p and --top-k need a --temperature.")
    return decoding.model_copy(update={"top_p": 1.0, "top_k": 0})
