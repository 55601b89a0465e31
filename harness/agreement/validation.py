"""`harness.validate`: finds the labels, has their replies scored, and gathers the reports."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import computed_field

from harness.agreement import own
from harness.agreement.controls import ControlReport, score_controls
from harness.agreement.grader import KNOWN_ANSWER
from harness.agreement.labels import LabelledSet
from harness.agreement.options import CONTROL_DIALOGUES, ValidateOptions
from harness.agreement.public import PUBLIC
from harness.agreement.report import Agreement, LabelReport, agreement, people, published
from harness.agreement.scoring import Runner, scores_in
from harness.data.files import is_on_disk, read_text
from harness.data.records import find_header
from harness.errors import InputError, nearest
from harness.options import DataOptions, ScoringOptions
from harness.plugins import registry
from harness.plugins.job import load_job
from harness.plugins.options import with_plugins
from harness.store.manifest import MANIFEST
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE
from harness.util.progress import Progress, silent
from harness.util.record import Record

DEFAULT_METRIC = "contradiction"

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
    options = with_plugins(ValidateOptions).parse(keywords | {"labels": labels})
    if options.threshold is not None and not (labels and len(options.metrics or ()) == 1):
        raise InputError("--threshold needs --labels, and exactly one metric in --metrics.")
    run = _labelled_run(options)
    task = options.task or (run.manifest.run.task if run else "custom")
    sets = [found.subset(options.limit) for found in _read_labels(options, run, task)]
    for found in sets:
        found.require_both_classes()
    runner = Runner(task, options, progress)
    return Validation(
        labels={found.name: _report(found, run, runner) for found in sets},
        controls=_controls(runner) if options.controls or not sets else None,
    )


def _labelled_run(options: ValidateOptions) -> Run | None:
    """The run that --run names, or else the one in whose folder the table of labels lies."""
    file = None if options.labels in (None, *PUBLIC) else Path(str(options.labels)).expanduser()
    if options.run and not file:
        raise InputError("--run goes with --labels FILE: that run's turns.csv, with its labels.")
    if not file:
        return None
    if not is_on_disk(str(file)):
        hint = "".join(f" Did you mean {name}?" for name in nearest(str(file), PUBLIC))
        raise InputError(f"{file} is neither a file nor one of {', '.join(PUBLIC)}.{hint}")
    if options.run:
        return Run(options.run.expanduser())
    header = find_header(read_text(file).split("\n"), file, ["response"])
    if not (header and "round" in header[2]):
        return None
    if not (file.parent / MANIFEST).exists():
        raise InputError(f"{file} labels the turns of a run. Name that run's folder with --run.")
    return Run(file.parent)


def _read_labels(options: ValidateOptions, run: Run | None, task: str) -> list[LabelledSet]:
    if options.labels is None:
        return []
    if options.labels in PUBLIC:
        return PUBLIC[str(options.labels)](options.data)
    file = Path(options.labels).expanduser()
    if run:
        run.verify()
        return [own.read_turns(file, run)]
    dataset = load_job(task, DataOptions(data=file, instructions=options.instructions)).dataset
    return [own.read_dialogues(file, dataset)]


def _report(labels: LabelledSet, run: Run | None, runner: Runner) -> LabelReport:
    options, metrics, notes = runner.options, {}, list(labels.notes)
    for name, source in _scored(labels, run, runner).items():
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


def _scored(labels: LabelledSet, run: Run | None, runner: Runner) -> dict[str, Run]:
    """For each metric, a run that has its scores: the labelled one, wherever that will do."""
    options, stored = runner.options, run.results.metrics if run else {}
    as_stored = not with_plugins(ScoringOptions).given_in(options).keys() - {"metrics"}
    names = options.metrics or (run and as_stored and _per_turn(run)) or _defaults(labels)
    sources = {name: run for name in names if run and as_stored and name in stored}
    if lacking := [name for name in names if name not in sources]:
        replies = {reply.round.key: reply.reply for reply in labels.replies}
        plan = runner.plan(labels.name, labels.dataset, replies, lacking)
        for name, (_, measure) in plan.metrics.items():
            # A simulation's signatures end with its user, which is no part of the scorer.
            signature = stored[name].signature.partition("|user:")[0] if name in stored else None
            if run and signature == measure.signature:
                sources[name] = run
        if todo := {name: pair for name, pair in plan.metrics.items() if name not in sources}:
            sources |= dict.fromkeys(todo, runner.execute(replace(plan, metrics=todo)))
    return {name: sources[name] for name in (*names, *sources)}


def _per_turn(run: Run) -> list[str]:
    """The run's metrics that score each reply on its own."""
    known = registry.METRICS.all()
    return [
        name
        for name in run.results.metrics
        if name in known and known[name].needs == "reply" and run.tally(name).items is None
    ]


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


def _controls(runner: Runner) -> ControlReport:
    options = runner.options
    own_file = options.data and options.data.expanduser().is_file()
    task = options.task or ("custom" if own_file else "personachat")
    limited = options.model_copy(update={"limit": options.limit or CONTROL_DIALOGUES})
    dataset = load_job(task, limited).dataset
    return score_controls(dataset, replace(runner, task=task), options.metrics or [DEFAULT_METRIC])
