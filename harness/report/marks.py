"""The replies that a report marks: a run's violations, and those that its judge rated low."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from statistics import median_low
from typing import NamedTuple

from harness.metric.violation import Violation
from harness.plugins import registry
from harness.report.table import Table
from harness.stats.summary import is_fatal
from harness.store.reader import Run

BREAKS = "Where the character breaks"
FOUND_BY = {"exact": "an exact check", "judge": "the judge", "nli": "the local model"}


class BrokenRule(NamedTuple):
    name: str
    first_rounds: list[int]
    """The round of the first break, in each dialogue that has one."""
    marks: list[Violation]
    """Each dialogue's first, then each one's second, and so on."""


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


def broken_rules(marks: Iterable[Violation]) -> list[BrokenRule]:
    """The marks by rule, with the earliest broken rule first and the suspected ones last."""
    found: dict[str, dict[str, list[Violation]]] = defaultdict(lambda: defaultdict(list))
    for mark in marks:
        found[rule_name(mark)][mark.dialogue_id].append(mark)
    rules = [
        BrokenRule(
            name, [min(m.round for m in own) for own in talks.values()], in_turn(talks.values())
        )
        for name, talks in found.items()
    ]
    return sorted(rules, key=lambda rule: (rule.marks[0].suspected, min(rule.first_rounds)))


def in_turn(lists: Iterable[Sequence[Violation]]) -> list[Violation]:
    """The first of each list, then the second of each, and so on."""
    return [mark for row in zip_longest(*lists) for mark in row if mark]


def mark_table(marks: Sequence[Violation], dialogues: int) -> Table:
    """Tabulate how often and from which round each rule was broken."""
    rows = []
    for rule, rounds, own in broken_rules(marks):
        finders = " and ".join(dict.fromkeys(FOUND_BY[mark.found_by] for mark in own))
        replies, share = len({mark.key for mark in own}), f"{len(rounds):,} of {dialogues:,}"
        rows.append([rule, finders, f"{replies:,}", share, str(median_low(rounds))])
    columns = ["Rule", "Found by", "Replies", "Dialogues", "First in round (median)"]
    return Table(title=BREAKS, columns=columns, rows=rows)
