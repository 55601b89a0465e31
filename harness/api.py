"""The Python interface. Keywords are the command line's options, with underscores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from harness import registry
from harness.data.alignment import align
from harness.data.predictions import read_predictions
from harness.dialogue import RoundKey
from harness.errors import InputError
from harness.forecast import forecast
from harness.interactive.stage import Stage
from harness.interactive.user import open_simulator, require_speaker
from harness.models import open_model, resolve
from harness.options import Dtype, PromptOptions, RunOptions, ScoreOptions, SimulateOptions
from harness.plan import Plan, decoding_for, make_plan
from harness.progress import Progress, silent
from harness.provider import Job, Prompt, Prompter, Question
from harness.replay import Replay
from harness.runner import execute
from harness.scale.replicas import Replicas
from harness.store.reader import Run
from harness.task import Dataset
from harness.usage import Usage

__all__ = ["Run", "dry_run", "load_run", "prompts", "run", "score", "simulate"]

StrPath = str | PathLike[str]


class ScoreKeywords(TypedDict, total=False):
    data: StrPath | None
    sample: bool
    limit: int | None
    instructions: StrPath | None
    knowledge: bool
    metrics: str | Sequence[str] | None
    protocol: Literal["default", "paper"]
    estimator: StrPath | None
    nli: str | None
    nli_labels: str | Sequence[str] | None
    force_nli: bool
    scorer_dtype: Dtype | None
    dtype: Dtype | None
    device: str | None
    judge: str | None
    rubric: StrPath | None
    concurrency: int | None
    out: StrPath | None
    name: str | None


class EvaluationKeywords(ScoreKeywords, total=False):
    revision: str | None
    template: str | None
    context_window: int | None
    batch_tokens: int | None
    quantize: Literal["nf4", "none"] | None
    train: bool
    trust_remote_code: bool
    temperature: float | None
    top_p: float | None
    top_k: int | None
    max_new_tokens: int | None
    seed: int | None


class RunKeywords(EvaluationKeywords, total=False):
    workers: int | None
    ray_address: str | None


class SimulateKeywords(EvaluationKeywords, total=False):
    user: str
    rounds: int
    user_instructions: StrPath | None
    user_temperature: float
    user_max_tokens: int


class DryRunKeywords(RunKeywords, SimulateKeywords):
    pass


def run(
    task: str,
    model: StrPath,
    *,
    progress: Progress = silent,
    dataset: Dataset | None = None,
    **keywords: Unpack[RunKeywords],
) -> Run:
    """Evaluate a model, or take up the same run where it stopped.

    `dataset` stands in for the task's own dialogues.
    """
    return execute(*_plan_run(task, model, keywords, progress, dataset), progress)


def score(
    task: str,
    predictions: StrPath,
    *,
    progress: Progress = silent,
    dataset: Dataset | None = None,
    **keywords: Unpack[ScoreKeywords],
) -> Run:
    """Evaluate replies that were made elsewhere and saved in a file."""
    return execute(*_plan_score(task, predictions, keywords, progress, dataset), progress)


def simulate(
    task: str, model: StrPath, *, progress: Progress = silent, **keywords: Unpack[SimulateKeywords]
) -> Run:
    """Evaluate a model in conversations with another, `user`, or take up the same run."""
    return execute(*_plan_simulation(task, model, keywords, progress), progress)


def dry_run(
    task: str,
    model: StrPath | None = None,
    *,
    predictions: StrPath | None = None,
    **keywords: Unpack[DryRunKeywords],
) -> dict[str, Usage]:
    """What `run`, `score` with predictions, or `simulate` with a user would ask of API models.

    Nothing is sent or written. Prompt tokens are estimates, and completion tokens are limits.
    """
    if keywords.get("train"):
        raise InputError("--dry-run does no work, so it cannot --train.")
    if model is not None and predictions is None:
        planner = _plan_simulation if "user" in keywords else _plan_run
        return forecast(*planner(task, model, keywords, silent, dry_run=True))
    if predictions is not None and model is None:
        return forecast(*_plan_score(task, predictions, keywords, silent, dry_run=True))
    raise InputError("Pass either a model or predictions.")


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
    stored = Run(_path(folder, "folder"))
    _ = stored.manifest  # anything but a run folder fails here, not at first use
    return stored


def _plan_run(
    task: str,
    model: StrPath,
    keywords: Mapping[str, object],
    progress: Progress,
    dataset: Dataset | None = None,
    dry_run: bool = False,
) -> tuple[Plan, ScoreOptions, dict[str, str]]:
    options = RunOptions.parse(keywords)
    job = _load(task, options, progress, dry_run, dataset)
    spec = resolve(str(model), options)
    provider = open_model(spec, job)
    replicas = Replicas(provider, spec, job, options) if options.scales_out else None
    plan = make_plan(options.name or str(model), job, provider, options)
    return replace(plan, replicas=replicas), options, {"model": str(model)}


def _plan_simulation(
    task: str,
    model: StrPath,
    keywords: Mapping[str, object],
    progress: Progress,
    dry_run: bool = False,
) -> tuple[Plan, ScoreOptions, dict[str, str]]:
    options, name = SimulateOptions.parse(keywords), str(model)
    job = _load(task, options, progress, dry_run)
    provider = open_model(resolve(name, options), job)
    require_speaker(name, provider)
    simulator = open_simulator(job, options, name, provider)
    staged = replace(job, dataset=Stage.of(job.dataset, options.rounds))
    plan = make_plan(options.name or name, staged, provider, options, simulator)
    return plan, options, {"model": name}


def _plan_score(
    task: str,
    predictions: StrPath,
    keywords: Mapping[str, object],
    progress: Progress,
    dataset: Dataset | None = None,
    dry_run: bool = False,
) -> tuple[Plan, ScoreOptions, dict[str, str]]:
    options, path = ScoreOptions.parse(keywords), _path(predictions, "predictions")
    job = _load(task, options, progress, dry_run, dataset)
    provider = Replay(align(read_predictions(path), job.dataset, path))
    plan = make_plan(options.name or path.stem, job, provider, options)
    return plan, options, {"predictions": str(path)}


def _load(
    name: str,
    options: ScoreOptions,
    progress: Progress,
    dry_run: bool,
    dataset: Dataset | None = None,
) -> Job:
    task = registry.TASKS.get(name)
    for metric in options.metrics or ():
        registry.METRICS.get(metric)  # a typo should not wait for a download
    return Job(name, task, dataset or task.load(options), options, progress, dry_run)


def _path(value: object, argument: str) -> Path:
    if not isinstance(value, str | PathLike):
        raise InputError(
            f"`{argument}` must be a path, not a {type(value).__name__}. "
            "Write the content to a file, such as JSON Lines, and pass that file's path."
        )
    return Path(value).expanduser()
