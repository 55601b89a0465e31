"""The Python interface. Keywords are the command line's options, with underscores."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TypedDict, Unpack

from harness import registry
from harness.data.alignment import align
from harness.data.predictions import read_predictions
from harness.dialogue import RoundKey
from harness.errors import InputError
from harness.models import open_model, resolve
from harness.options import Dtype, PromptOptions, RunOptions, ScoreOptions
from harness.plan import decoding_for, make_plan
from harness.progress import Progress, silent
from harness.provider import Job, Prompt, Prompter, Question
from harness.replay import Replay
from harness.runner import execute
from harness.store.reader import Run

__all__ = ["Run", "load_run", "prompts", "run", "score"]

StrPath = str | PathLike[str]


class ScoreKeywords(TypedDict, total=False):
    data: StrPath | None
    sample: bool
    limit: int | None
    instructions: StrPath | None
    knowledge: bool
    metrics: str | Sequence[str] | None
    out: StrPath | None
    name: str | None


class RunKeywords(ScoreKeywords, total=False):
    dtype: Dtype | None
    device: str | None
    revision: str | None
    template: str | None
    context_window: int | None
    batch_tokens: int | None
    trust_remote_code: bool
    temperature: float | None
    top_p: float | None
    top_k: int | None
    max_new_tokens: int | None
    seed: int | None


def run(
    task: str, model: StrPath, *, progress: Progress = silent, **keywords: Unpack[RunKeywords]
) -> Run:
    """Evaluate a model, or take up the same run where it stopped."""
    options = RunOptions.parse(keywords)
    job = _load(task, options, progress)
    provider = open_model(resolve(str(model), options), job)
    plan = make_plan(options.name or str(model), job, provider, options)
    return execute(plan, options, {"model": str(model)}, progress)


def score(
    task: str,
    predictions: StrPath,
    *,
    progress: Progress = silent,
    **keywords: Unpack[ScoreKeywords],
) -> Run:
    """Evaluate replies that were made elsewhere and saved in a file."""
    options, path = ScoreOptions.parse(keywords), Path(predictions).expanduser()
    job = _load(task, options, progress)
    provider = Replay(align(read_predictions(path), job.dataset, path))
    plan = make_plan(options.name or path.stem, job, provider, options)
    return execute(plan, options, {"predictions": str(path)}, progress)


def prompts(task: str, model: str, options: PromptOptions) -> Iterator[tuple[RoundKey, Prompt]]:
    """What the model is given in each round, with the candidates or else the reference."""
    chosen = registry.TASKS.get(task)
    job, decoding = Job(task, chosen, chosen.load(options), options), decoding_for(chosen, options)
    provider = open_model(resolve(model, options), job)
    if not isinstance(provider, Prompter):
        raise InputError(f"{model} is not given prompts as text, so there are none to show.")
    for round_ in job.dataset.rounds:
        reference = () if round_.reference is None else (round_.reference,)
        question = Question(round_.request(), round_.candidates or reference)
        yield round_.key, provider.prompt(question, decoding)


def load_run(folder: StrPath) -> Run:
    """Open a run folder."""
    stored = Run(Path(folder).expanduser())
    _ = stored.manifest  # anything but a run folder fails here, not at first use
    return stored


def _load(name: str, options: ScoreOptions, progress: Progress) -> Job:
    task = registry.TASKS.get(name)
    for metric in options.metrics or ():
        registry.METRICS.get(metric)  # a typo should not wait for a download
    return Job(name, task, task.load(options), options, progress)
