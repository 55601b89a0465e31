"""Preferences as rows of text, for the terminal and the leaderboard."""

from harness.comparison.pairwise.pair import CRITERIA
from harness.comparison.pairwise.preferences import Outcome, Preferences
from harness.stats.estimate import Estimate
from harness.stats.formatting import MISSING, format_p


def heading(found: Preferences) -> str:
    if found.judge:
        return f"Judged by {found.judge}"
    return f"Rated blind by {len(found.raters)} {'people' if len(found.raters) > 1 else 'person'}"


def note(found: Preferences) -> str:
    lead = "In percent, with 95% intervals over dialogues."
    if found.flip_rate and found.flip_rate.value is not None:
        return (
            f"{lead} A win has to hold in both orders. The order flips "
            f"{_percent(found.flip_rate)} percent of all verdicts."
        )
    return lead if found.kappa is None else f"{lead} The mean Fleiss's kappa is {found.kappa:.3f}."


def table(found: Preferences, first: str, second: str) -> tuple[list[str], list[list[str]]]:
    """The column headings and the rows, given what to call the two runs."""

    def cells(name: str, outcome: Outcome) -> dict[str, str]:
        row = {"Question": CRITERIA[name].title}
        row |= {f"{first} wins": _percent(outcome.win), "Tie": _percent(outcome.tie)}
        row |= {f"{second} wins": _percent(outcome.loss), "p": format_p(outcome.p)}
        if outcome.flip_rate:
            row["Order flips"] = _percent(outcome.flip_rate)
        else:
            row["Kappa"] = MISSING if outcome.kappa is None else f"{outcome.kappa:.3f}"
        row |= {f"Agree with {judge}": _percent(e) for judge, e in outcome.agreement.items()}
        total = f" of {outcome.dialogues + outcome.unscored:,}" * bool(outcome.unscored)
        return row | {"Dialogues": f"{outcome.dialogues:,}{total}"}

    rows = [cells(name, outcome) for name, outcome in found.questions.items()]
    return list(rows[0]), [list(row.values()) for row in rows]


def _percent(rate: Estimate) -> str:
    if rate.value is None:
        return MISSING
    if rate.low is None or rate.high is None:
        return f"{100 * rate.value:.1f}"
    return f"{100 * rate.value:.1f} ({100 * rate.low:.0f} to {100 * rate.high:.0f})"
