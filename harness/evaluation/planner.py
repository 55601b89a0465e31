"""Makes the plan of a `run`, a `simulate` or a `score` from what its caller gave."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from harness.data.alignment import align
from harness.errors import InputError
from harness.evaluation.plan import Plan, make_plan
from harness.models.names import model_name, open_model, resolve
from harness.models.replay import Replay, read_replies
from harness.options import RunOptions, ScoreOptions, SimulateOptions
from harness.plugins.job import load_job
from harness.plugins.options import with_plugins
from harness.provider import Job
from harness.scale.replicas import Replicas
from harness.simulation.user import open_simulator, require_speaker
from harness.task import Dataset
from harness.util.progress import Progress, silent

StrPath = str | PathLike[str]


@dataclass(frozen=True)
class Planner:
    """Makes the plan of one call, for its task and keywords."""

    task: str
    keywords: Mapping[str, object]
    progress: Progress = silent
    dataset: Dataset | None = None
    """Stands in for the task's own dialogues. For `simulate`, they must already be live."""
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
        if not self.dataset:
            job = replace(job, dataset=job.dataset.simulated(options.rounds))
        return make_plan(model, job, provider, options, simulator)

    def score(self, predictions: StrPath) -> Plan:
        path = as_path(predictions, "predictions")
        options, job = self._load(ScoreOptions)
        provider = Replay(align(read_replies(path, job.dataset.everything), job.dataset, path))
        plan = make_plan(path.stem, job, provider, options)
        return replace(plan, source={"predictions": str(path)})

    def score_logs(self) -> Plan:
        """Score the replies that the data itself records, with no references."""
        options, job = self._load(ScoreOptions)
        logs = job.dataset.logged()
        if not logs.everything:
            raise InputError("The agent never replies in this data, so there is nothing to score.")
        said = {round_.key: round_.dialogue.turns[round_.position].text for round_ in logs.rounds}
        name = Path(logs.files[0]).stem if logs.files else "logs"
        return replace(
            make_plan(name, replace(job, dataset=logs), Replay(said), options), source={}
        )

    def _load[S: ScoreOptions](self, kind: type[S]) -> tuple[S, Job]:
        options = with_plugins(kind).parse(with_named_functions(self.keywords))
        job = load_job(self.task, options, self.progress, dataset=self.dataset)
        return options, replace(job, dry_run=self.dry_run)


def with_named_functions(keywords: Mapping[str, object]) -> dict[str, object]:
    """The keywords, with a name in place of a judge or a user that is a function."""
    given = {name: keywords.get(name) for name in ("judge", "user")}
    return {**keywords, **{name: model_name(f) for name, f in given.items() if callable(f)}}


def as_path(value: object, argument: str) -> Path:
    if not isinstance(value, str | PathLike):
        raise InputError(
            f"`{argument}` must be a path, not a {type(value).__name__}. "
            "Write the content to a file, such as JSON Lines, and pass that file's path."
        )
    return Path(value).expanduser()
