"""Decides what a run will do, and refuses what it cannot, before any model loads."""

import logging
from dataclasses import dataclass, replace

from harness.dialogue import Round
from harness.errors import InputError, LoadError
from harness.metric import Case, Measure, Metric, Scorer, Work
from harness.options import ScoreOptions, ScoringOptions
from harness.plugins import registry
from harness.plugins.job import decoding_for
from harness.provider import (
    Decoding,
    Job,
    LikelihoodRequest,
    LikelihoodScorer,
    Provider,
    Ranker,
    Remote,
    Replier,
)
from harness.scale.replicas import Replicas
from harness.simulation.user import Simulator
from harness.store.manifest import Manifest
from harness.task import Task

log = logging.getLogger(__name__)

_PROVIDERS: dict[Work, tuple[tuple[type, ...], str]] = {
    "reply": ((Replier,), "replies"),
    "likelihood": ((LikelihoodScorer,), "log-probabilities"),
    "ranking": ((Ranker, LikelihoodScorer), "log-probabilities or a ranking of candidates"),
    "forks": ((Replier,), "new replies"),
}


@dataclass(frozen=True)
class Plan:
    """What one run will do."""

    model: str
    """The model's name in results."""
    source: dict[str, str]
    """The model or the file of predictions as the user gave it, for the manifest."""
    options: ScoreOptions
    job: Job
    provider: Provider
    decoding: Decoding
    metrics: dict[str, tuple[Metric, Measure]]
    simulator: Simulator | None = None
    replicas: Replicas | None = None
    """If there are any, they do the provider's work."""
    stored: Manifest | None = None
    """The manifest of a finished run that only gets more metrics. Its model is not asked again."""

    @property
    def scorers(self) -> dict[str, Scorer]:
        """Each scorer, under the name of the first metric that has it. Two may share one."""
        found: dict[str, Scorer] = {}
        for name, (_, measure) in self.metrics.items():
            if measure.scorer and all(measure.scorer is not other for other in found.values()):
                found[name] = measure.scorer
        return found

    @property
    def keeps_history(self) -> bool:
        """Whether the bot remembers what it is asked, so that it cannot be forked."""
        return getattr(self.provider, "keeps_history", False)

    def needs(self, work: Work) -> bool:
        return any(metric.needs == work for metric, _ in self.metrics.values())

    def awaits_reply(self, case: Case) -> bool:
        """Whether the model has yet to reply in this round. A live dialogue needs every reply."""
        return case.sample.awaits_reply and bool(case.round.dialogue.live or self.needs("reply"))

    def open_forks(self, case: Case) -> list[str]:
        """The lines that the metrics want tried in this round, and that have not been yet."""
        live = case.round.dialogue.live
        if live and case.sample.failure:
            return []
        if self.keeps_history and not (live and case.round.number == live.rounds):
            return []
        asking = (measure.forks for _, measure in self.metrics.values() if measure.forks)
        lines = dict.fromkeys(line for forks in asking for line in forks(case))
        return [line for line in lines if line not in (case.sample.forks or ())]

    def continuations(self, round_: Round) -> tuple[str, ...]:
        """The texts whose likelihood the metrics need in this round, with the reference last."""
        if self.needs("ranking") and round_.candidates and not isinstance(self.provider, Ranker):
            return round_.candidates
        if self.needs("likelihood") and round_.reference is not None:
            return (round_.reference,)
        return ()

    def likelihood_request(self, round_: Round) -> LikelihoodRequest:
        return LikelihoodRequest(round_.request(), self.continuations(round_))


def make_plan(
    model: str,
    job: Job,
    provider: Provider,
    options: ScoreOptions,
    simulator: Simulator | None = None,
) -> Plan:
    """Default metrics that do not apply are left out. Any other metric must work."""
    if options.rubric and not options.judge:
        raise InputError("--rubric is for a judge: name one with --judge.")
    audits = getattr(job.task, "audits", False)
    defaults = [*(_simulation_defaults() if simulator and not audits else ()), *job.task.metrics]
    implied = [] if audits else implied_metrics(job.task, options)
    metrics, skipped = {}, dict[str, str]()
    for name in dict.fromkeys([*(options.metrics or defaults), *implied]):
        metric = registry.METRICS.get(name)
        try:
            _require_work(model, provider, metric, bool(options.metrics or audits), bool(simulator))
            measure = metric.prepare(job, options)
        except InputError as error:
            if options.metrics or name in implied:
                raise InputError(f"Cannot measure {name}: {error}") from error
            if isinstance(error, LoadError):
                others = ",".join(n for n in dict.fromkeys(defaults) if n not in (name, *skipped))
                raise InputError(
                    f"Cannot measure {name}: {error} To do without it, choose others with "
                    f"--metrics. The other defaults are {others or 'none'}."
                ) from error
            skipped[name] = str(error) if name in job.task.metrics else ""
            continue
        if simulator:
            measure = replace(measure, signature=f"{measure.signature}|{simulator.key.signature}")
        metrics[name] = metric, measure
    for reason in filter(None, dict.fromkeys(skipped.values())):
        log.info(
            "Leaving out %s: %s", ", ".join(n for n in skipped if skipped[n] == reason), reason
        )
    if not metrics:
        raise InputError(
            f"None of {job.name}'s default metrics applies. Choose some with --metrics."
        )
    name, decoding = options.name or model, decoding_for(job.task, options)
    return Plan(name, {"model": model}, options, job, provider, decoding, metrics, simulator)


def implied_metrics(task: Task, options: ScoringOptions) -> list[str]:
    """The metrics that an option asks for, as --judge asks for `judge`.

    An option belongs to the first metric that declares it. Other metrics may read it too, but
    they are another task's business unless this task has them among its defaults.
    """
    owners: dict[str, str] = {}
    shared = []
    for name, metric in registry.METRICS.all().items():
        if metric.option and options.given().get(metric.option):
            owners.setdefault(metric.option, name)
            if name in task.metrics and not options.metrics:
                shared.append(name)
    return [*owners.values(), *shared]


def _require_work(
    model: str, provider: Provider, metric: Metric, asked_for: bool, simulated: bool
) -> None:
    kinds, what = _PROVIDERS[metric.needs]
    if simulated and metric.needs in ("likelihood", "ranking"):
        raise InputError("it needs reference replies, and a simulation has none.")
    forks = metric.needs == "forks"
    if forks and getattr(provider, "is_record", False):
        raise InputError("it has to ask the model new questions, and these replies are recorded.")
    if not isinstance(provider, kinds):
        raise InputError(f"it needs {what}, which {model} does not give.")
    if asked_for or metric.needs == "reply":
        return
    if forks and (isinstance(provider, Remote) or provider.identity().weights is None):
        raise InputError("it would send the API more requests. To ask for it, use --metrics.")
    if isinstance(provider, Remote):
        raise InputError("few servers can weigh a reply. If this one can, use --metrics.")


def _simulation_defaults() -> list[str]:
    """The metrics that a simulation reports beside the task's own, with descriptive ones last."""
    chosen = {name: m for name, m in registry.METRICS.all().items() if m.in_simulations}
    return sorted(
        chosen, key=lambda n: (not chosen[n].gated, chosen[n].about_character, -chosen[n].priority)
    )
