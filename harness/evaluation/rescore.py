"""Adds metrics to a stored run, from what its folder holds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.dialogue import Request
from harness.errors import InputError
from harness.evaluation.plan import Plan, implied_metrics, make_plan
from harness.evaluation.planner import Planner, with_named_functions
from harness.models.replay import Replay
from harness.options import ApiOptions, DataOptions, ScoreOptions, ScoringOptions
from harness.plugins import registry
from harness.plugins.job import load_job
from harness.plugins.options import with_plugins
from harness.provider import Reply
from harness.simulation.user import Simulator
from harness.store.reader import Run
from harness.task import Dataset
from harness.util.progress import Progress


@dataclass(frozen=True)
class _SilentUser:
    """The user of a conversation that is over."""

    def user_turns(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        return iter(())


def plan_rescoring(
    run: Run, keywords: Mapping[str, object], progress: Progress, dry_run: bool
) -> Plan:
    """The plan that measures more metrics in a finished run's folder.

    Stored replies need neither the model nor the data. For anything else, the run's own command is
    put together again from its manifest.
    """
    run.verify()
    keywords = with_named_functions(keywords)
    manifest, kind = run.manifest, with_plugins(ScoreOptions)
    allowed = with_plugins(ScoringOptions).model_fields | ApiOptions.model_fields
    if stray := kind.parse(keywords).given().keys() - allowed.keys():
        flag = min(stray).replace("_", "-")
        raise InputError(
            f"--{flag} would make another run. A stored one takes only scoring options."
        )
    kept = (*with_plugins(DataOptions).model_fields, "protocol")
    given = {name: manifest.options[name] for name in kept if name in manifest.options}
    options = kind.parse({**given, **keywords, "out": run.path})
    task = registry.TASKS.get(manifest.run.task)
    judged = getattr(task, "judged", ()) if options.judge else ()
    if not (names := options.metrics or judged or implied_metrics(task, options)):
        raise InputError(f"Name what to add to {run.path} with --metrics, or a judge with --judge.")
    options = options.model_copy(update={"metrics": tuple(names)})
    stored = all(not case.sample.awaits_reply for case in run.cases)
    if not stored or any(registry.METRICS.get(name).needs != "reply" for name in names):
        return _with_model(run, {**keywords, "metrics": names}, progress, dry_run)
    job = load_job(manifest.run.task, options, progress, dataset=_dataset(run))
    simulator = manifest.run.simulator and Simulator(_SilentUser(), manifest.run.simulator)
    plan = make_plan(
        manifest.run.model, replace(job, dry_run=dry_run), Replay({}), options, simulator or None
    )
    return replace(plan, source={}, stored=manifest)


def _dataset(run: Run) -> Dataset:
    """The run's dialogues, under the hashes that they had with their candidates."""
    data, dialogues = run.manifest.data, {r.dialogue.id: r.dialogue for r, _ in run.cases}
    fresh = (replace(d, turns=()) if d.live else d for d in dialogues.values())
    dataset = Dataset(tuple(fresh), data.origin, tuple(data.files), skipped=run.results.skipped)
    if len(dataset.rounds) != run.results.turns:
        raise InputError(
            f"{run.path} holds only some rounds of its dialogues, as a hidden test does."
        )
    vars(dataset).update(dialogue_hashes=data.dialogues, instruction_hashes=data.instructions)
    return dataset


def _with_model(
    run: Run, keywords: Mapping[str, object], progress: Progress, dry_run: bool
) -> Plan:
    options, scoring = dict(run.manifest.options), with_plugins(ScoringOptions).model_fields
    if not isinstance(model := options.pop("model", None), str):
        raise InputError(f"That needs the model itself, and {run.path} holds only saved replies.")
    scorers = {metric.option for metric in registry.METRICS.all().values()} | {"rubric"}
    own = {name: value for name, value in options.items() if name not in scorers & scoring.keys()}
    task, simulated, dataset = run.manifest.run.task, run.manifest.run.simulator, None
    if getattr(registry.TASKS.get(task), "audits", False):
        dataset = _dataset(run)  # its own options chose the conversations, which the task cannot
        if not simulated:
            own.pop("rounds", None)
    planner = Planner(task, {**own, **keywords, "out": run.path}, progress, dataset, dry_run)
    return planner.simulate(model) if simulated else planner.run(model)
