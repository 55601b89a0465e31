"""Results in the terminal and in a notebook."""

import re

import numpy as np

import harness
from tests.comparison.runs import noisy, score
from tests.leaderboard.marked import RATE, VALIDITY, talk

LATE = [(dialogue, round_) for dialogue in range(4) for round_ in range(45, 61)]


def rows(text, after):
    """The cells of the table whose heading starts with `after`."""
    table = re.search(rf"^\s*{after}\s.*\n─+\n((?:.+\n)+)", text, re.MULTILINE)[1]
    return [re.split(r"\s{2,}", line.strip()) for line in table.splitlines()]


def test_a_long_run_is_shown_in_bins_that_span_it(cli, checks):
    talk("good", rounds=60), talk("late", rounds=60, rude=LATE)
    curve = rows(cli("score late --metrics grade").out, "Round")
    assert [row[0] for row in curve] == [f"{n} to {n + 5}" for n in range(1, 60, 6)]
    assert [row[-1] for row in curve[6:]] == ["9.00", "5.44", "3.67", "3.67"]
    changes = rows(cli("compare good late --by grade").out, "Round")
    assert [changes[at][:3] for at in (0, 9)] == [
        ["1 to 6", "9.00", "9.00"],
        ["55 to 60", "9.00", "3.67"],
    ]


def test_a_bin_has_the_metric_of_its_turns_and_not_a_mean_of_rounds(checks):
    found = talk("a", rounds=20, metrics="dist1").results.metrics["dist1"]
    assert found.rounds[0].value < min(point.value for point in found.by_round[:2])
    assert talk("short", rounds=10).results.metrics["grade"].rounds == []


def test_breaks_are_counted_by_rule_and_quoted_with_how_far_to_trust_them(cli, checks):
    talk("a", rude=[(0, 2), (1, 3), (1, 4)], leak=[(2, 4)], doubt=[(3, 1)])
    out = cli("score a --metrics manners").out
    assert rows(out, "Rule")[:3] == [
        ["rated 3 or worse", "the judge", "3", "2 of 6", "2"],
        ["secret", "an exact check", "1", "1 of 6", "4"],
        ["contradiction (suspected)", "the local model", "1", "1 of 6", "1"],
    ]
    for text in ("manners (%), exact checks only", RATE, VALIDITY, "It insults the guest."):
        assert text in out


def test_a_notebook_shows_tables_in_which_names_stay_text(checks):
    name = "<img src=x> $a$"
    run = score("a", noisy(0), name=name)
    other = score("b", np.minimum(noisy(0), 5))
    value = f"{100 * run.results.metrics['f1'].value:.2f}"
    shown = [
        harness.load_run("a"),
        run.results,
        harness.compare(run, other),
        harness.check(other, run),
    ]
    for page in (found._repr_html_() for found in shown):
        assert re.search(rf"<table>.*<td[^>]*>{value}</td>", page)
        assert ("&lt;img src=x&gt;" in page, "<img" in page) == (True, False)
    assert "secret" in talk("c", leak=[(0, 1)])._repr_html_()
    (run.path / "results.json").unlink()
    assert harness.load_run("a")._repr_html_() is None
