"""Prints how far metrics agree with people, and what they make of the controls."""

from harness.agreement.controls import ControlReport
from harness.agreement.report import Agreement, LabelReport
from harness.cli.console import show, show_table, stdout
from harness.plugins import registry
from harness.stats.estimate import Estimate
from harness.stats.formatting import (
    MISSING,
    format_interval,
    format_p,
    format_value,
    label,
    qualified,
    with_interval,
)
from harness.task import ORIGINS
from harness.util.text import clip, counted, one_line

_CHARACTERS_SHOWN = 300


def show_labels(report: LabelReport) -> None:
    show(report.title, "bold")
    size = f"{counted(report.turns, 'labelled turn')} in {counted(report.dialogues, 'dialogue')}"
    show(f"{size}, {report.faults:,} at fault: {ORIGINS[report.origin]}\n")
    columns = {qualified(n, found.qualifier): _cells(found) for n, found in report.metrics.items()}
    columns |= {f"published: {name}": _cells(found) for name, found in report.published.items()}
    if people := report.people:
        between = {"F1": _figure(people.f1), "Kappa": _figure(people.kappa)}
        columns[f"between {people.count} people"] = between
    figures = next(iter(columns.values()))
    rows = [[figure, *(cells.get(figure, "") for cells in columns.values())] for figure in figures]
    show_table(["", *columns], rows, numbers=len(columns))
    notes = [
        "An AUC of 0.5 is chance. False alarms are the share of fine replies that are marked. "
        f"The 95% intervals rest on {counted(report.clusters, 'independent dialogue')}.",
        *report.notes,
    ]
    if people:
        notes.append(
            "Precision, recall, F1 and kappa are means over the people. For the rest, a reply is "
            "at fault if at least half of them say so."
        )
    show("".join(f"\n{note}" for note in notes), "dim")
    for name, found in report.metrics.items():
        _show_disagreements(name, found)
    show("")


def _cells(found: Agreement) -> dict[str, str]:
    unscored = f" ({found.unscored:,} unscored)" if found.unscored else ""
    return {
        "AUC": _figure(found.auc),
        "Precision": _figure(found.precision),
        "Recall": _figure(found.recall),
        "F1": _figure(found.f1),
        "Kappa": _figure(found.kappa),
        "False alarms": _figure(found.false_alarm_rate, ".1%"),
        "Marks scores": found.marks or MISSING,
        "Turns": f"{found.turns:,}{unscored}",
    }


def _figure(estimate: Estimate, form: str = "z.3f") -> str:
    if estimate.value is None:
        return MISSING
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value:{form}}"
    interval = f"{estimate.low:{form}} to {estimate.high:{form}}"
    return with_interval(f"{estimate.value:{form}}", interval, _layout())


def _layout() -> str:
    """A terminal is narrow, so there an interval stands under its value."""
    return "{}\n{}" if stdout.is_terminal else "{} ({})"


def _show_disagreements(name: str, found: Agreement) -> None:
    for heading, turns in (
        (f"At fault, but not marked by {name}", found.worst_misses),
        (f"Fine, but marked by {name}", found.worst_false_alarms),
    ):
        if turns:
            show(f"\n{heading}", "bold")
        for turn in turns:
            show(f"Dialogue {one_line(turn.dialogue_id)}, round {turn.round}: {turn.score:.3g}")
            for who, text in (("User", turn.user), ("Reply", turn.response), ("Why", turn.reason)):
                if text:
                    line = f"  {who:<6} {clip(one_line(text), _CHARACTERS_SHOWN)}"
                    show(line, None if who == "Reply" else "dim")


def show_controls(report: ControlReport) -> None:
    from harness.agreement.controls import CONTROLS, REFERENCES

    show(f"The controls on {report.task}", "bold")
    size = f"{counted(report.dialogues, 'dialogue')}, {counted(report.turns, 'turn')}"
    show(f"{size}: {ORIGINS[report.origin]}\n")
    columns, rows, verdicts = [], dict[str, list[str]](), []
    for name, scores in report.metrics.items():
        metric = registry.METRICS.get(name)
        columns.append(label(name, metric, report.qualifiers[name]))
        for control, score in scores.items():
            value, interval = format_value(score.value, metric), format_interval(score, metric)
            cell = with_interval(value, interval, _layout())
            rows.setdefault(control, [control, CONTROLS[control]]).append(cell)
        above = [f"{c} (p: {format_p(s.p)})" for c, s in scores.items() if s.above_references]
        level = [
            control
            for control, score in scores.items()
            if control != REFERENCES and score.turns and score.value == scores[REFERENCES].value
        ]
        if above:
            verdicts.append(
                (f"{name} ranks these above the references: {', '.join(above)}.", "yellow")
            )
        if level:
            verdicts.append((f"{name} ties the references with: {', '.join(level)}.", "yellow"))
        if not (above or level) and all(score.turns for score in scores.values()):
            verdicts.append((f"{name} ranks the references above every control.", "green"))
    show_table(["Bot", "Says", *columns], rows.values(), numbers=len(columns))
    show("")
    for verdict, style in verdicts:
        show(verdict, style)
    for note in report.notes:
        show(note, "dim")
