"""The Python interface. Keywords are the command line's options, with underscores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TypeVar

from harness.data.alignment import align
from harness.dialogue import RoundKey
from harness.errors import InputError
from harness.evaluation.dry_run import estimate_usage
from harness.evaluation.execute import execute
from harness.evaluation.plan import Plan, make_plan
from harness.metric import Metric
from harness.models.names import open_model, resolve
from harness.models.replay import Replay, read_replies
from harness.options import PromptOptions, RunOptions, ScoreOptions, SimulateOptions
from harness.plugins import registry
from harness.plugins.job import decoding_for, load_job
from harness.plugins.options import with_plugins
from harness.provider import Backend, Job, LikelihoodRequest, Prompt, Prompter, Provider, Usage
from harness.scale.replicas import Replicas
from harness.simulation.user import open_simulator, require_speaker
from harness.store.reader import Run
from harness.task import Dataset, Task
from harness.util.progress import Progress, silent

__all__ = ["Run", "dry_run", "load_run", "prompts", "register", "run", "score", "simulate"]

StrPath = str | PathLike[str]
S = TypeVar("S", bound=ScoreOptions)


def run(
    task: str,
    model: StrPath,
    *,
    progress: Progress = silent,
    dataset: Dataset | None = None,
    **keywords: object,
) -> Run:
    """Evaluate a model, or resume the same run where it stopped.

    `dataset` stands in for the task's own dialogues.
    """
    return execute(_Planner(task, keywords, progress, dataset).run(str(model)))


def score(
    task: str,
    predictions: StrPath,
    *,
    progress: Progress = silent,
    dataset: Dataset | None = None,
    **keywords: object,
) -> Run:
    """Evaluate replies that were made elsewhere and saved in a file."""
    return execute(_Planner(task, keywords, progress, dataset).score(predictions))


def simulate(task: str, model: StrPath, *, progress: Progress = silent, **keywords: object) -> Run:
    """Evaluate a model in conversations with a simulated `user`, or resume the same run."""
    return execute(_Planner(task, keywords, progress).simulate(str(model)))


def dry_run(
    task: str,
    model: StrPath | None = None,
    *,
    predictions: StrPath | None = None,
    **keywords: object,
) -> dict[str, Usage]:
    """What `run`, `score` with predictions, or `simulate` with a user would ask of API models.

    Nothing is sent or written. Prompt tokens are estimates, and completion tokens are limits.
    """
    if keywords.get("train"):
        raise InputError("--dry-run does no work, so it cannot --train.")
    planner = _Planner(task, keywords, dry_run=True)
    if model is not None and predictions is None:
        return estimate_usage((planner.simulate if "user" in keywords else planner.run)(str(model)))
    if predictions is not None and model is None:
        return estimate_usage(planner.score(predictions))
    raise InputError("Pass either a model or predictions.")


def prompts(task: str, model: str, options: PromptOptions) -> Iterator[tuple[RoundKey, Prompt]]:
    """What the model is given in each round, with the candidates or else the reference."""
    job = load_job(task, options)
    decoding, provider = decoding_for(job.task, options), open_model(resolve(model, options), job)
    if not isinstance(provider, Prompter):
        raise InputError(f"{model} is not given prompts as text, so there are none to show.")
    for round_ in job.dataset.rounds:
        reference = () if round_.reference is None else (round_.reference,)
        request = LikelihoodRequest(round_.request(), round_.candidates or reference)
        yield round_.key, provider.prompt(request, decoding)


def load_run(folder: StrPath) -> Run:
    """Open a run folder."""
    stored = Run(_path(folder, "folder"))
    _ = stored.manifest  # anything but a run folder fails here, not at first use
    return stored


def register(name: str, plugin: Metric | Task | Backend | Provider) -> None:
    """Make a metric, a task or a provider known by a name, in this process and with no package."""
    if isinstance(plugin, Metric):
        registry.METRICS.register(name, plugin)
    elif isinstance(plugin, Backend):
        registry.BACKENDS.register(name, plugin)
    elif isinstance(plugin, Provider):
        summary = f"{type(plugin).__name__}, registered by this program"
        register(name, Backend({name: summary}, name.__eq__, lambda spec, job: plugin))
    elif hasattr(plugin, "load"):
        registry.TASKS.register(name, plugin)
    else:
        kind = type(plugin).__name__
        raise InputError(f"Cannot register a {kind}: it is not a metric, a task or a provider.")


@dataclass(frozen=True)
class _Planner:
    """Makes the plan of one call, for its task and keywords."""

    task: str
    keywords: Mapping[str, object]
    progress: Progress = silent
    dataset: Dataset | None = None
    dry_run: bool = False

    def run(self, model: str) -> Plan:
        options, job = self._load(RunOptions)
        spec = resolve(model, options)
        provider = open_model(spec, job)
        replicas = Replicas(provider, spec, job, options) if options.scales_out else None
        return replace(make_plan(model, job, provider, options), replicas=replicas)

    def simulate(self, model: str) -> Plan:
        options, job = self._load(SimulateOptions)
        provider = open_model(resolve(model, options), job)
        require_speaker(model, provider)
        simulator = open_simulator(job, options, model, provider)
        live = replace(job, dataset=job.dataset.simulated(options.rounds))
        return make_plan(model, live, provider, options, simulator)

    def score(self, predictions: StrPath) -> Plan:
        path = _path(predictions, "predictions")
        options, job = self._load(ScoreOptions)
        provider = Replay(align(read_replies(path, job.dataset.everything), job.dataset, path))
        plan = make_plan(path.stem, job, provider, options)
        return replace(plan, source={"predictions": str(path)})

    def _load(self, kind: type[S]) -> tuple[S, Job]:
        options = with_plugins(kind).parse(self.keywords)
        job = load_job(self.task, options, self.progress, dataset=self.dataset)
        return options, replace(job, dry_run=self.dry_run)


def _path(value: object, argument: str) -> Path:
    if not isinstance(value, str | PathLike):
        raise InputError(
            f"`{argument}` must be a path, not a {type(value).__name__}. "
            "Write the content to a file, such as JSON Lines, and pass that file's path."
        )
    return Path(value).expanduser()
