"""What changed between two runs: by metric, by round and by turn."""

from collections.abc import Sequence

import numpy as np

from harness import registry
from harness.comparison.options import CompareOptions, JudgeOptions
from harness.comparison.scope import Scope, overlap, require_same_signature
from harness.comparison.series import Quantity, RunLike, leading_first, open_verified
from harness.errors import InputError
from harness.interactive.pair import Pair
from harness.interactive.preferences import Preferences, summarise
from harness.interactive.votes import JUDGES
from harness.options import ScoreOptions
from harness.progress import Progress, silent
from harness.stats.paired import Difference, difference
from harness.store.reader import Run
from harness.store.results import Record


class RoundDifference(Difference):
    round: int


class MetricDifference(Difference):
    signature: str
    drift: Difference | None
    by_round: list[RoundDifference]


class ChangedTurn(Record):
    dialogue_id: str
    round: int
    user: str | None
    """What was said last before the reply. None in simulations, where each run has its own."""
    reference: str | None
    values: tuple[float, float]
    responses: tuple[str | None, str | None]


class Comparison(Record):
    task: str
    models: tuple[str, str]
    dialogues: int
    turns: int
    notes: list[str]
    metrics: dict[str, MetricDifference]
    by: str
    """The metric that picked the changed turns."""
    changed: list[ChangedTurn]
    pairwise: Preferences | None = None
    """A judge's choices between the transcripts. A win is the first run's."""


def compare(
    first: RunLike, second: RunLike, *, progress: Progress = silent, **keywords: object
) -> Comparison:
    """Differences are `second` less `first`. Keywords are the command line's options."""
    options = CompareOptions.parse(keywords)
    if options.rubric and not options.judge:
        raise InputError("--rubric is for a judge: name one with --judge.")
    a, b = open_verified(first), open_verified(second)
    count, notes = overlap(Scope.of(a.manifest), Scope.of(b.manifest), options.vary is not None)
    metrics = {}
    for name in options.metrics or _common_metrics(a, b, notes):
        found = _compare_metric(a, b, Quantity.named(name)._replace(drift=False), count)
        if isinstance(found, MetricDifference):
            metrics[Quantity.named(name).base] = found
        elif options.metrics:
            raise InputError(f"Cannot compare {name}: {found}.")
        else:
            notes.append(f"{name} is left out: {found}.")
    if not metrics:
        raise InputError(" ".join(["The runs have no metric that can be compared.", *notes]))
    notes += [
        f"{name} scored only {run.results.metrics[name].coverage:.1%} of the turns in {run.path}."
        for run in (a, b)
        for name in metrics
        if run.results.metrics[name].unscored
    ]
    by = options.by or leading_first(metrics)[0]
    if by not in metrics:
        raise InputError(f"--by must be one of the compared metrics: {', '.join(metrics)}.")
    pairwise = None
    if options.judge:
        pair = Pair.of(a, b, options.vary is not None)
        asked = ScoreOptions(**JudgeOptions.given_in(options), sample=a.results.origin == "sample")
        pairwise = summarise(JUDGES.get("pairwise")(pair, asked, progress))
        notes += [note for note in pair.notes if note not in notes]
    turns = int((a.layout.dialogues < count).sum())
    return Comparison(
        task=a.results.task,
        models=(a.results.model, b.results.model),
        dialogues=count,
        turns=turns,
        notes=notes,
        metrics=metrics,
        by=by,
        changed=_most_changed((a, b), Quantity.named(by), turns, options.turns),
        pairwise=pairwise,
    )


def _common_metrics(a: Run, b: Run, notes: list[str]) -> list[str]:
    ours, theirs = a.results.metrics, b.results.metrics
    if alone := sorted(ours.keys() ^ theirs.keys()):
        notes.append(f"Measured in only one of the runs, and left out: {', '.join(alone)}.")
    common, known = [name for name in ours if name in theirs], registry.METRICS.all()
    if missing := [name for name in common if name not in known]:
        notes.append(f"Not installed, and left out: {', '.join(missing)}.")
    return [name for name in common if name in known]


def _compare_metric(a: Run, b: Run, quantity: Quantity, count: int) -> MetricDifference | str:
    """Or the reason why there is no difference to give."""

    def paired(what: Quantity, round_: int | None = None) -> Difference | None:
        ours, theirs = (what.shares(run, count, round_) for run in (a, b))
        return ours and theirs and difference(what.jackknife(ours), what.jackknife(theirs))

    ours, theirs = (quantity.shares(run, count) for run in (a, b))
    signatures = [run.results.metrics[quantity.base].signature for run in (a, b)]
    require_same_signature(quantity.base, *signatures)
    if not (ours and theirs):
        return "one of the runs has no scored turn in the shared dialogues"
    if not quantity.same_units(ours, theirs):
        return "the models split the references into different tokens, so compare word_ppl"
    rounds = np.unique(a.layout.rounds).tolist()
    return MetricDifference(
        **vars(difference(quantity.jackknife(ours), quantity.jackknife(theirs))),
        signature=signatures[0],
        drift=paired(quantity._replace(drift=True)),
        by_round=[
            RoundDifference(round=n, **vars(d)) for n in rounds if (d := paired(quantity, n))
        ],
    )


def _most_changed(
    runs: Sequence[Run], quantity: Quantity, turns: int, most: int
) -> list[ChangedTurn]:
    values = np.stack([quantity.by_turn(run)[:turns] for run in runs])
    before, after = np.log(values) if quantity.metric.scale == "log" else values
    sizes = np.nan_to_num(np.abs(after - before))
    order = [i for i in np.argsort(-sizes, kind="stable")[:most].tolist() if sizes[i] > 0]
    rounds = [round_ for dialogue in runs[0].dialogues for round_ in dialogue.rounds()]
    first, second = ({s.key: s.response for s in run.samples_at(set(order))} for run in runs)
    return [
        ChangedTurn(
            dialogue_id=round_.dialogue.id,
            round=round_.number,
            user=(round_.history[-1].text or None) if round_.history else None,
            reference=round_.reference or None,
            values=tuple(values[:, index].tolist()),
            responses=(first.get(round_.key), second.get(round_.key)),
        )
        for index, round_ in ((index, rounds[index]) for index in order)
    ]
