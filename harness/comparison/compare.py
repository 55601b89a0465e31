"""What changed between two runs: by metric, by round and by turn."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
from pydantic import Field

from harness.comparison.options import CompareOptions, JudgeOptions
from harness.comparison.pairwise.judge import judge_pair
from harness.comparison.pairwise.pair import Pair
from harness.comparison.pairwise.preferences import Preferences, summarise
from harness.comparison.scope import Scope, Scoring, overlap, require_same_scoring
from harness.comparison.series import (
    Incomparable,
    Quantity,
    RunLike,
    Series,
    leading_first,
    open_verified,
    pair,
    shared_layout,
)
from harness.errors import InputError
from harness.options import ScoreOptions
from harness.plugins import registry
from harness.stats.estimate import InRounds
from harness.stats.layout import TABLE_ROUNDS, Layout
from harness.stats.paired import Difference
from harness.store.reader import Run
from harness.util.display import Displayed
from harness.util.progress import Progress, silent
from harness.util.record import Record


class RoundDifference(InRounds, Difference):
    """The difference in one round, or in a bin of them."""


class MetricDifference(Difference):
    signature: str
    drift: Difference | None
    by_round: list[RoundDifference]
    rounds: list[RoundDifference] = Field(default_factory=list, exclude_if=lambda bins: not bins)
    """For runs too long to tabulate round by round, the curve in bins that span them."""
    qualifier: str = ""


class ChangedTurn(Record):
    dialogue_id: str
    round: int
    user: str | None
    """What was said last before the reply. None in simulations, where each run has its own."""
    reference: str | None
    values: tuple[float, float]
    responses: tuple[str | None, str | None]


class Comparison(Record, Displayed):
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
    """Compare two runs, as `second` less `first`. Keywords are the command line's options."""
    options = CompareOptions.parse(keywords)
    if options.rubric and not options.judge:
        raise InputError("--rubric is for a judge: name one with --judge.")
    a, b = open_verified(first), open_verified(second)
    vary_instructions = "instructions" in options.varied
    count, notes = overlap(Scope.of(a.manifest), Scope.of(b.manifest), vary_instructions)
    layout = shared_layout([a, b], count)
    named = [Quantity.named(name).level for name in options.metrics or _common_metrics(a, b, notes)]
    bases = list(dict.fromkeys(quantity.base for quantity in named))
    for quantity in named:
        for run in (a, b):
            if why := quantity.missing_from(run):
                raise InputError(f"The run in {run.path} {why}.")
    for name in bases:
        ours, theirs = Scoring.of(a, name), Scoring.of(b, name)
        notes += require_same_scoring(name, ours, theirs, options.varied)
    metrics = {}
    for quantity in chain.from_iterable(map(Quantity.with_broken, named)):
        try:
            metrics[quantity.name] = _compare_metric(a, b, quantity, layout)
        except Incomparable as reason:
            if options.metrics:
                raise InputError(f"Cannot compare {quantity.name}: {reason}.") from None
            notes.append(f"{quantity.name} is left out: {reason}.")
    if not metrics:
        raise InputError(" ".join(["The runs have no metric that can be compared.", *notes]))
    notes += [
        f"{name} scored only {run.results.metrics[name].coverage:.1%} of the turns in {run.path}. "
        "The others are left out of both runs."
        for run in (a, b)
        for name in bases
        if run.results.metrics[name].unscored
    ]
    notes += min(a.results, b.results, key=lambda results: results.dialogues).interval_notes
    by = (
        options.by
        or leading_first({n: a.results.metrics[Quantity.named(n).base] for n in metrics})[0]
    )
    if by not in metrics:
        raise InputError(f"--by must be one of the compared metrics: {', '.join(metrics)}.")
    pairwise = None
    if options.judge:
        transcripts = Pair.of(a, b, vary_instructions)
        asked = ScoreOptions(**JudgeOptions.given_in(options), sample=a.results.origin == "sample")
        pairwise = summarise(judge_pair(transcripts, asked, progress))
        notes += [note for note in transcripts.notes if note not in notes]
    turns = len(layout.rounds)
    return Comparison(
        task=a.results.task,
        models=(a.results.model, b.results.model),
        dialogues=count,
        turns=turns,
        notes=notes,
        metrics=metrics,
        by=by,
        changed=_most_changed((a, b), Quantity.named(by).source, turns, options.turns),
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


def _compare_metric(a: Run, b: Run, quantity: Quantity, layout: Layout) -> MetricDifference:
    """The difference overall, in drift and by round. Raises `Incomparable` if there is none."""
    first, second = (Series.of(run, quantity, layout) for run in (a, b))
    found, drift = pair(quantity, first, second), None
    if not quantity.counts_broken:
        with suppress(Incomparable):
            drift = pair(quantity._replace(drift=True), first, second)

    def curve(points: int) -> Iterator[RoundDifference]:
        for span in layout.bins(points):
            before, after = (side.within(span, quantity.metric) for side in (first, second))
            with suppress(Incomparable):
                change = pair(quantity, before, after)
                yield RoundDifference(round=span.first, last=span.last, **vars(change))

    result, end = a.results.metrics[quantity.base], int(layout.rounds.max())
    return MetricDifference(
        **vars(found),
        signature=result.signature,
        qualifier=result.qualifier,
        drift=drift,
        by_round=list(curve(end)),
        rounds=list(curve(TABLE_ROUNDS)) if end > TABLE_ROUNDS else [],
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
