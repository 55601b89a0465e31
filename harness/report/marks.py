"""The replies that a report marks: a run's violations, and those that its judge rated low."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median_low

from harness.metric.violation import Violation
from harness.plugins import registry
from harness.report.table import Table
from harness.stats.summary import is_fatal
from harness.store.reader import Run

BREAKS = "Where the character breaks"
FOUND_BY = {"exact": "an exact check", "judge": "the judge", "nli": "the local model"}


def find_marks(run: Run) -> list[Violation]:
    """The run's violations, then one for each turn at a metric's `fatal` value or worse."""
    known, marks = registry.METRICS.all(), list(run.violations)
    for name, result in run.results.metrics.items():
        if name not in known or (metric := known[name]).fatal is None or not result.turns:
            continue
        tally = run.tally(name)
        low = set(tally.turns[is_fatal(tally, metric)].tolist())
        for sample in run.samples_at(low) if low else ():
            verdict = sample.verdict(str(result.details.get("scorer_key")))
            # A judge that was not asked for a reason may still have given one.
            reason = verdict.reason or verdict.evidence.get("text") or "No reason was given."
            mark = Violation(
                dialogue_id=sample.dialogue_id,
                round=sample.round,
                rule=f"rated {metric.fatal:g} or worse",
                found_by="judge",
                quote=verdict.quote or sample.response or "",
                reason=str(reason),
                metric=name,
            )
            marks.append(mark)
    return marks


def rule_name(mark: Violation) -> str:
    return f"{mark.rule} (suspected)" if mark.suspected else mark.rule


def first_breaks(marks: Iterable[Violation]) -> dict[str, list[int]]:
    """For each rule, the round of its first break in every dialogue that has one."""
    first: dict[str, dict[str, int]] = defaultdict(dict)
    for mark in sorted(marks, key=lambda mark: (mark.suspected, mark.round)):
        first[rule_name(mark)].setdefault(mark.dialogue_id, mark.round)
    return {rule: list(rounds.values()) for rule, rounds in first.items()}


def mark_table(marks: Sequence[Violation], dialogues: int) -> Table:
    """Tabulate how often and from which round each rule was broken."""
    rows = []
    for rule, rounds in first_breaks(marks).items():
        own = [mark for mark in marks if rule_name(mark) == rule]
        finders = " and ".join(dict.fromkeys(FOUND_BY[mark.found_by] for mark in own))
        replies, share = len({mark.key for mark in own}), f"{len(rounds):,} of {dialogues:,}"
        rows.append([rule, finders, f"{replies:,}", share, str(median_low(rounds))])
    columns = ["Rule", "Found by", "Replies", "Dialogues", "First in round (median)"]
    return Table(title=BREAKS, columns=columns, rows=rows)
