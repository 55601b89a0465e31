"""The Python interface. Keywords are the command line's options, with underscores."""

from collections.abc import Iterator, Mapping

from harness.data.files import is_on_disk
from harness.dialogue import RoundKey
from harness.errors import InputError
from harness.evaluation.dry_run import estimate_usage
from harness.evaluation.execute import execute
from harness.evaluation.plan import Plan
from harness.evaluation.planner import Planner, StrPath, as_path
from harness.evaluation.rescore import plan_rescoring
from harness.evaluation.study import Study, run_study
from harness.metric import Metric
from harness.models.names import Model, model_name, open_model, resolve
from harness.options import PromptOptions
from harness.plugins import registry
from harness.plugins.job import decoding_for, load_job
from harness.provider import Backend, LikelihoodRequest, Prompt, Prompter, Provider, Usage
from harness.store.reader import Run
from harness.task import Dataset, Task
from harness.util.progress import Progress, silent

__all__ = ["Run", "dry_run", "load_run", "prompts", "register", "run", "score", "simulate", "study"]


def run(
    task: str,
    model: Model,
    *,
    progress: Progress = silent,
    dataset: Dataset | None = None,
    **keywords: object,
) -> Run:
    """Evaluate a model, or resume the same run where it stopped.

    `dataset` stands in for the task's own dialogues.
    """
    return execute(Planner(task, keywords, progress, dataset).run(model_name(model)))


def score(
    task: StrPath | Run,
    predictions: StrPath | None = None,
    *,
    progress: Progress = silent,
    dataset: Dataset | None = None,
    **keywords: object,
) -> Run:
    """Evaluate replies that were made elsewhere and saved in a file.

    Without `predictions`, the replies that the data itself records are scored, as logs. With a
    stored run or its folder in place of the task, metrics are added to that run.
    """
    return execute(_plan_scoring(task, predictions, keywords, progress, dataset))


def simulate(task: str, model: Model, *, progress: Progress = silent, **keywords: object) -> Run:
    """Evaluate a model in conversations with a simulated `user`, or resume the same run."""
    return execute(Planner(task, keywords, progress).simulate(model_name(model)))


def study(*, progress: Progress = silent, **keywords: object) -> Study:
    """Do a `run`, or with a `user` a `simulate`, for each combination of several values.

    `task`, `model`, `seed` and `instructions` may each be a list. `out` holds the runs' folders.
    """
    return run_study(simulate if "user" in keywords else run, keywords | {"progress": progress})


def dry_run(
    task: str,
    model: Model | None = None,
    *,
    predictions: StrPath | None = None,
    **keywords: object,
) -> dict[str, Usage]:
    """What `run`, `score` with predictions, or `simulate` with a user would ask of API models.

    Nothing is sent or written. Prompt tokens are estimates, and completion tokens are limits.
    """
    if keywords.get("train"):
        raise InputError("--dry-run does no work, so it cannot --train.")
    if model is None:
        return estimate_usage(_plan_scoring(task, predictions, keywords, dry_run=True))
    if predictions is not None:
        raise InputError("Pass either a model or predictions.")
    planner, name = Planner(task, keywords, dry_run=True), model_name(model)
    return estimate_usage(planner.simulate(name) if "user" in keywords else planner.run(name))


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
    stored = Run(as_path(folder, "folder"))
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


def _plan_scoring(
    task: StrPath | Run,
    predictions: StrPath | None,
    keywords: Mapping[str, object],
    progress: Progress = silent,
    dataset: Dataset | None = None,
    dry_run: bool = False,
) -> Plan:
    if isinstance(task, str) and (task in registry.TASKS.names() or not is_on_disk(task)):
        planner = Planner(task, keywords, progress, dataset, dry_run)
        return planner.score_logs() if predictions is None else planner.score(predictions)
    if predictions is not None:
        raise InputError("A stored run has its own replies, so it takes no predictions.")
    stored = Run(task.path if isinstance(task, Run) else as_path(task, "task"))
    return plan_rescoring(stored, keywords, progress, dry_run)
