"""Pairwise preferences as a table, for the terminal and the leaderboard."""

from harness.comparison.pairwise.pair import CRITERIA
from harness.comparison.pairwise.preferences import Outcome, Preferences
from harness.report.table import Table
from harness.stats.estimate import Estimate
from harness.stats.formatting import MISSING, format_p, with_interval


def preference_table(found: Preferences) -> Table:
    """Tabulate each question's wins, ties and losses, with the runs called A and B."""

    def cells(name: str, outcome: Outcome) -> dict[str, str]:
        row = {"Question": CRITERIA[name].title, "A wins": _percent(outcome.win)}
        row |= {"Tie": _percent(outcome.tie), "B wins": _percent(outcome.loss)}
        row["p"] = format_p(outcome.p)
        if outcome.flip_rate:
            row["Order flips"] = _percent(outcome.flip_rate)
        else:
            row["Kappa"] = MISSING if outcome.kappa is None else f"{outcome.kappa:.3f}"
            if outcome.kappa is not None and outcome.kappa_dialogues < outcome.dialogues:
                row["Kappa"] += f" (from {outcome.kappa_dialogues:,} dialogues)"
        row |= {f"Agree with {judge}": _percent(e) for judge, e in outcome.agreement.items()}
        total = f" of {outcome.dialogues + outcome.unscored:,}" if outcome.unscored else ""
        return row | {"Dialogues": f"{outcome.dialogues:,}{total}"}

    rows = [cells(name, outcome) for name, outcome in found.questions.items()]
    raters = f"{len(found.raters)} {'people' if len(found.raters) > 1 else 'person'}"
    return Table(
        title=f"Judged by {found.judge}" if found.judge else f"Rated blind by {raters}",
        note=_note(found),
        columns=list(rows[0]),
        rows=[list(row.values()) for row in rows],
    )


def _note(found: Preferences) -> str:
    lead = "In percent, with 95% intervals over dialogues."
    if found.flip_rate and found.flip_rate.value is not None:
        return (
            f"{lead} A win has to hold in both orders. The order flips "
            f"{_percent(found.flip_rate)} percent of all verdicts."
        )
    return lead if found.kappa is None else f"{lead} The mean Fleiss's kappa is {found.kappa:.3f}."


def _percent(rate: Estimate) -> str:
    if rate.value is None:
        return MISSING
    ends = [f"{100 * end:.0f}" for end in (rate.low, rate.high) if end is not None]
    return with_interval(f"{100 * rate.value:.1f}", " to ".join(ends) or MISSING)
