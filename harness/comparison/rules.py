"""Holds a run to its character's rules, which takes no baseline."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from harness.comparison.limits import retry_advice
from harness.comparison.series import Quantity, Series
from harness.comparison.verdict import Finding
from harness.metric.violation import Violation
from harness.store.reader import Run

QUOTED = 5
"""The most violations that one finding quotes. The run's `violations.jsonl` has them all."""

_ROUNDING = 1e-9


def against_rules(run: Run, dialogues: Collection[str]) -> Iterator[Finding]:
    """A finding for each rule: whether more of these dialogues break it than it allows."""
    ids = list(run.manifest.data.dialogues)
    for metric, result in run.results.metrics.items():
        if not (result.rules and dialogues):
            continue
        unread = {ids[index] for index in run.layout.dialogues[run.unscored(metric)].tolist()}
        for rule, limit in result.rules.items():
            found = [
                violation
                for violation in run.violations
                if (violation.metric, violation.rule) == (metric, rule)
                and violation.dialogue_id in dialogues
            ]
            broken, allowed = (
                {v.dialogue_id for v in found},
                limit.allow * len(dialogues) + _ROUNDING,
            )
            reason = f"broken in {len(broken):,} of {len(dialogues):,} dialogues"
            if limit.allow:
                reason += f", and {limit.allow * 100:g}% may break it"
            finding = Finding(name=f"rule {rule}", verdict="pass", reason=reason)
            if len(broken) > allowed:
                finding = finding.model_copy(update={"verdict": "fail", "violations": _some(found)})
            elif not limit.checked:
                reason = "nothing checked it. Give it words to `forbid`, or name a --judge"
                finding = finding.model_copy(update={"verdict": "inconclusive", "reason": reason})
            elif len(broken | unread.intersection(dialogues)) > allowed:
                reason += f", but unscored turns may hide more. {retry_advice(run, metric)}"
                finding = finding.model_copy(update={"verdict": "inconclusive", "reason": reason})
            yield finding


def gained(run: Run, quantity: Quantity, before: Series, after: Series) -> list[Violation]:
    """Some of the run's violations, from turns that scored worse than the baseline's."""
    found = [v for v in run.violations if v.metric == quantity.base]
    if not found or quantity.drift:
        return []
    metric = quantity.source.metric
    turns, old, new = np.intersect1d(before.tally.turns, after.tally.turns, return_indices=True)
    change = metric.reduce(after.tally.rows[new]) - metric.reduce(before.tally.rows[old])
    worse = turns[change < 0 if metric.higher_is_better else change > 0]
    ids, layout = list(run.manifest.data.dialogues), after.layout
    keys = {(ids[layout.dialogues[turn]], int(layout.rounds[turn])) for turn in worse.tolist()}
    return _some([violation for violation in found if violation.key in keys])


def _some(violations: Sequence[Violation]) -> list[Violation]:
    """The first violation of each dialogue, up to the limit."""
    firsts: dict[str, Violation] = {}
    for violation in violations:
        firsts.setdefault(violation.dialogue_id, violation)
    return list(firsts.values())[:QUOTED]
