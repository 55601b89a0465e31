"""`harness.validate`: has the labelled replies and the controls scored, and gathers the reports."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import computed_field

from harness.agreement import own
from harness.agreement.controls import ControlReport, control_plans, score_controls
from harness.agreement.grader import KNOWN_ANSWER
from harness.agreement.labels import LabelledSet
from harness.agreement.options import DEFAULT_METRIC, ValidateOptions
from harness.agreement.report import Agreement, LabelReport, agreement, people, published
from harness.agreement.scoring import ScorePlanner, scores_in
from harness.agreement.sources import labelled_run, labelled_sets
from harness.errors import InputError
from harness.evaluation.dry_run import estimate_usage
from harness.evaluation.execute import execute
from harness.evaluation.plan import Plan
from harness.local.reuse import keep_loaded
from harness.metric import Metric
from harness.options import ScoringOptions
from harness.plugins import registry
from harness.plugins.options import with_plugins
from harness.provider import Usage
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE
from harness.util.progress import Progress, silent
from harness.util.record import Record

_INVERTED_AUC = 0.3


class Validation(Record):
    """What `validate` found, for each set of labels and for the controls."""

    labels: dict[str, LabelReport]
    controls: ControlReport | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def complete(self) -> bool:
        """False if some metric scored under `MIN_COVERAGE` of the replies that it should have."""
        counts = [(a.turns, a.unscored) for r in self.labels.values() for a in r.metrics.values()]
        for scores in self.controls.metrics.values() if self.controls else ():
            counts += [(score.turns, score.unscored) for score in scores.values()]
        return all(turns >= MIN_COVERAGE * (turns + unscored) for turns, unscored in counts)


def validate(
    labels: str | Path | None = None, *, progress: Progress = silent, **keywords: object
) -> Validation:
    """Hold metrics against people's labels. Without labels, or with `controls`, score the controls.

    `labels` is decode, abc_eval, characterbench, or a file in which 1 marks a reply at fault.
    """
    sets, run, planner = _load(keywords | {"labels": labels}, progress)
    with keep_loaded():
        return Validation(
            labels={found.name: _report(found, run, planner) for found in sets},
            controls=score_controls(planner) if planner.options.wants_controls else None,
        )


def dry_run(**keywords: object) -> dict[str, Usage]:
    """What `validate` would still ask of API models, by metric. Nothing is sent or written."""
    sets, run, planner = _load(keywords, silent)
    planner = replace(planner, dry_run=True)
    plans = [_plan(labels, run, planner)[1] for labels in sets]
    if planner.options.wants_controls:
        plans += control_plans(planner)
    each = [estimate_usage(plan) for plan in plans if plan]
    names = dict.fromkeys(name for usage in each for name in usage)
    return {name: Usage.total(usage.get(name) for usage in each) for name in names}


def _load(
    keywords: dict[str, object], progress: Progress
) -> tuple[list[LabelledSet], Run | None, ScorePlanner]:
    options = with_plugins(ValidateOptions).parse(keywords)
    if options.threshold is not None and not (options.labels and len(options.metrics or ()) == 1):
        raise InputError("--threshold needs --labels, and exactly one metric in --metrics.")
    for name in (options.labels and options.metrics) or ():
        if not _scores_replies(registry.METRICS.get(name)):
            probes = registry.METRICS.get(name).needs == "forks"
            hint = (
                " For its grader, use: --labels characterbench --metrics grader" if probes else ""
            )
            raise InputError(f"{name} does not score single replies, as labels do.{hint}")
    run = labelled_run(options)
    task = options.task or (run.manifest.run.task if run else "custom")
    return labelled_sets(options, run, task), run, ScorePlanner(task, options, progress)


def _report(labels: LabelledSet, run: Run | None, planner: ScorePlanner) -> LabelReport:
    options, metrics, notes = planner.options, {}, list(labels.notes)
    sources, plan = _plan(labels, run, planner)
    if plan:
        sources |= dict.fromkeys(plan.metrics, execute(plan))
    for name, source in sources.items():
        scores = scores_in(source, name, labels.keys, options.threshold)
        found, result = agreement(labels, scores, options.worst), source.results.metrics[name]
        about = {"signature": result.signature, "qualifier": result.qualifier}
        metrics[name] = found.model_copy(update=about)
        if skipped := len(labels.keys) - found.turns - found.unscored:
            notes.append(f"{name} does not apply to {skipped:,} of the labelled replies.")
    return LabelReport(
        title=labels.title,
        origin=labels.origin,
        dialogues=len(labels.dataset.dialogues),
        clusters=int(labels.clusters.max()) + 1,
        turns=len(labels.keys),
        faults=int(labels.faults.sum()),
        metrics=metrics,
        published=published(labels),
        people=people(labels),
        notes=notes,
        warnings=_inversion(metrics) if labels.origin == "custom" else [],
    )


def _plan(
    labels: LabelledSet, run: Run | None, planner: ScorePlanner
) -> tuple[dict[str, Run], Plan | None]:
    """The metrics whose scores the labelled run already has, and a plan for any others."""
    options, stored = planner.options, run.results.metrics if run else {}
    as_stored = not with_plugins(ScoringOptions).given_in(options).keys() - {"metrics"}
    names = options.metrics or (run and _per_turn(run)) or _defaults(labels)
    sources = {name: run for name in names if run and as_stored and name in stored}
    if not (lacking := [name for name in names if name not in sources]):
        return sources, None
    replies = {reply.round.key: reply.reply for reply in labels.replies}
    plan = planner.plan(labels.name, labels.dataset, replies, lacking)
    for name, (_, measure) in plan.metrics.items():
        # A simulation's signatures end with its user, which is no part of the scorer.
        signature = stored[name].signature.partition("|user:")[0] if name in stored else None
        if run and signature == measure.signature:
            sources[name] = run
    todo = {name: pair for name, pair in plan.metrics.items() if name not in sources}
    return sources, replace(plan, metrics=todo) if todo else None


def _per_turn(run: Run) -> list[str]:
    """The run's metrics that score each reply on its own, as DIST does not."""
    known = registry.METRICS.all()
    return [
        name
        for name in run.results.metrics
        if name in known and _scores_replies(known[name]) and run.tally(name).items is None
    ]


def _scores_replies(metric: Metric) -> bool:
    return metric.needs == "reply" and metric.as_of_round is None


def _defaults(labels: LabelledSet) -> Sequence[str]:
    answers = KNOWN_ANSWER in labels.dataset.extra_fields
    return [DEFAULT_METRIC, "grader"] if answers else [DEFAULT_METRIC]


def _inversion(metrics: dict[str, Agreement]) -> list[str]:
    """A warning, if metrics rank the replies against the labels and none ranks them with them."""
    aucs = {name: found.auc for name, found in metrics.items() if found.auc.value is not None}
    against = [
        name
        for name, auc in aucs.items()
        if (auc.value or 0) < _INVERTED_AUC or (auc.high or 1) < 0.5
    ]
    if not against or any((auc.value or 0) > 1 - _INVERTED_AUC for auc in aucs.values()):
        return []
    return [
        f"The labels may be inverted: by {', '.join(against)}, the replies labelled as at fault "
        f"are better than the others. Here {own.MEANING}."
    ]
