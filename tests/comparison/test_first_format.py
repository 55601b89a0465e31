"""Baseline files of format 1, which have sums for each dialogue and nothing on its turns."""

import json
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.comparison.scope import Scope
from harness.comparison.series import Quantity, Series
from harness.comparison.sums import Sums
from harness.comparison.verdict import Gate, decide
from harness.metric.tally import Tally
from harness.stats.layout import Layout
from tests.comparison.runs import rated
from tests.comparison.test_ratings import changed, good

pytestmark = pytest.mark.usefixtures("rating")


def write_first_format(ratings):
    """Writes the run `base`, and its file `old.json`, whose figures are worked out here."""
    run, sums, moments = rated("base", ratings), [], []
    for talk in map(np.array, ratings):
        rounds = np.flatnonzero(~np.isnan(talk))
        x, y = rounds - rounds.mean(), talk[rounds]
        sums.append([float(y.sum()), len(y)])
        moments.append([round(float(x @ y), 6), round(float(x @ x), 6)])
    series = {
        name: {"signature": "rating|v:1", "value": 0, "dialogues": rows}
        for name, rows in {"rating": sums, "rating_drift": moments}.items()
    }
    head = {"kind": "dialogue-harness baseline", "format": 1, "model": "old", "metrics": ["rating"]}
    scope = Scope.of(run.manifest).model_dump()
    Path("old.json").write_text(json.dumps(head | {"scope": scope, "series": series}))


def findings(run, baseline="old.json", **keywords):
    return {f.name: f for f in harness.check(run, baseline, **keywords).findings}


def test_it_gives_the_value_and_the_drift_that_its_run_gives():
    random = np.random.default_rng(0)
    first, second = ([random.uniform(4, 10, n) for n in [1, 2, 7, 30] * 5] for _ in range(2))
    write_first_format(first), rated("run", second)
    for name in ("rating", "rating_drift"):
        old, new = (findings("run", b, metrics=name)[name].difference for b in ("old.json", "base"))
        assert (old.value, old.low, old.high) == pytest.approx((new.value, new.low, new.high), 1e-4)


def test_an_unchanged_run_passes_with_its_unscored_and_fatal_turns():
    write_first_format(changed(changed(good(30, 7), np.s_[:5, 3], np.nan), np.s_[3:9, 0], 1))
    assert harness.check("base", "old.json", tolerance="rating_drift=0").verdict == "pass"


def test_broken_dialogues_are_inconclusive_only_where_the_sums_cannot_tell():
    write_first_format(good())
    rated("sound", good(seed=1)), rated("leaky", changed(good(), np.s_[:14, 30], 1))
    assert findings("sound")["rating.broken"].verdict == "pass"
    unknown = findings("leaky")["rating.broken"]
    assert (unknown.verdict, unknown.difference) == ("inconclusive", None)
    assert "--update" in unknown.reason


@pytest.mark.parametrize("round_", [0, 2])
def test_the_runs_unscored_turns_count_at_their_worst(round_):
    write_first_format(good(100, 5))
    rated("run", changed(good(100, 5), np.s_[:24, round_], np.nan))
    finding = findings("run")["rating"]
    assert (finding.verdict, finding.difference.value) == ("inconclusive", 0)
    assert "24 more turns unscored" in finding.reason
    assert findings("run", tolerance=0.7)["rating"].verdict == "pass"


@pytest.mark.parametrize(("gaps", "verdict"), [(2, "pass"), (20, "inconclusive")])
def test_dialogues_with_gaps_that_it_cannot_place_are_left_out(gaps, verdict):
    write_first_format(changed(good(100, 5), np.s_[:gaps, 1], np.nan))
    rated("run", good(100, 5))
    assert findings("run")["rating"].verdict == verdict


@pytest.mark.parametrize("refused", [np.s_[:4, 1], np.s_[:4, 3]])
def test_a_rate_over_few_turns_counts_the_runs_unanswered_ones_at_their_worst(refused):
    """As for Succ., only some rounds count, and the run does not record which of its gaps did."""
    layout, succ = Layout.of(np.ndindex(100, 4)), Quantity.named("succ")
    due = np.tile([False, True, False, True], (100, 1))
    scored = changed(due, refused, False).ravel()
    hits = Tally(np.flatnonzero(scored), np.ones((scored.sum(), 2)))
    run = Series(hits, layout, scored, ~scored)
    baseline = Sums.aligned(np.full((100, 2), 2.0), np.tile([0, 2.0], (100, 1)), run, succ.metric)
    gate = Gate.of(succ, baseline, run, {})
    assert (gate.hidden, decide([gate])[0].verdict) == (4, "inconclusive")
    assert decide([Gate.of(succ, baseline, run, {"succ": 0.05})])[0].verdict == "pass"
