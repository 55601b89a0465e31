"""Prints what a judge or some raters made of two runs."""

from harness.cli.console import show, show_table
from harness.comparison.pairwise.preferences import Preferences
from harness.report.preferences import heading, note, table


def show_preferences(found: Preferences) -> None:
    columns, rows = table(found, "A", "B")
    show(f"\n{heading(found)}", "bold")
    show_table(columns, rows, numbers=len(columns) - 1)
    show(note(found), "dim")
