"""How often the check is wrong, by seeded simulation. Run with -s to see the rates.

For the overlap metrics, a simulated model answers each dialogue with one of two real systems'
replies, chosen at random. Two models with the same odds are equal, and moving the odds lowers F1 by
a known amount. A whole dialogue moves at once, so turns are as correlated as they can be.

For the judge, ratings are drawn turn by turn, and faults are put into them.
"""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.comparison.baseline import Baseline
from harness.comparison.series import Quantity, Series
from harness.comparison.verdict import Gate, decide, default_tolerance, worst_of
from harness.metric.tally import ClusterStatistics, Tally
from harness.options import DataOptions
from harness.plugins import registry
from harness.stats.layout import Layout
from harness.stats.paired import difference
from tests.comparison.runs import noisy, score

TRIALS = 2000
JUDGED_TRIALS = 500
ROUNDS = 40
ROOT = Path(__file__).parents[2]


def statistics(runs, names):
    """For each quantity, an array by system, dialogue and statistic."""
    quantities = map(Quantity.named, names)
    return [(q, np.stack([q.by_cluster(r).parts for r in runs])) for q in quantities]


def jackknife(quantity, parts):
    return quantity.jackknife(ClusterStatistics(parts.sum(axis=0), parts))


def simulate(systems, dialogues, drop):
    """The share of each verdict, for a model that is `drop` under its baseline in F1."""
    random, verdicts = np.random.default_rng(0), Counter()
    f1, parts = systems[0]
    strong, weak = (jackknife(f1, system).value for system in parts)
    odds = (0.5, 0.5 + drop / (strong - weak))
    for _ in range(TRIALS):
        chosen = random.choice(parts.shape[1], dialogues, replace=False)
        models = [(random.random(dialogues) < chance).astype(int) for chance in odds]
        gates, values = [], {}
        for quantity, table in systems:
            found = difference(*(jackknife(quantity, table[model, chosen]) for model in models))
            value = values.setdefault(quantity.base, found.first)
            gates.append(Gate(found, default_tolerance(quantity, value)))
        verdicts[worst_of(decision.verdict for decision in decide(gates))] += 1
    return rates(f"{dialogues} dialogues, a drop of {drop}", verdicts)


def rates(case, verdicts):
    found = {name: verdicts[name] / verdicts.total() for name in ("pass", "inconclusive", "fail")}
    print(f"{case}:", found)
    return found


@pytest.mark.parametrize("dialogues", [5, 30])
def test_equal_models_seldom_fail(dialogues):
    runs = score("strong", noisy(0, 200, mean=6)), score("weak", noisy(1, 200, mean=3))
    assert simulate(statistics(runs, ["f1", "f1_drift"]), dialogues, 0)["fail"] <= 0.05


def test_on_personachat(real_data):
    """The systems are LMEDR's published replies, and a parrot of the user's last turn."""
    rounds = registry.TASKS.get("personachat").load(DataOptions()).rounds
    lines = (json.dumps({"response": round_.history[-1].text}) + "\n" for round_ in rounds)
    Path("parrot.jsonl").write_text("".join(lines))
    files = real_data / "outputs/lmedr_persona_original.tsv", "parrot.jsonl"
    names = ["f1", "word_f1", "bleu2"]
    systems = statistics([harness.score("personachat", f, metrics=names) for f in files], names)
    for dialogues in (12, 100, 1000):
        equal, worse = (simulate(systems, dialogues, drop) for drop in (0, 0.02))
        assert equal["fail"] <= 0.05
        assert worse["pass"] <= 0.05
    assert worse["fail"] >= 0.95


def good_ratings(random, level):
    """From 8 to 10, around each dialogue's own level."""
    return 8.0 + random.binomial(2, level[:, None], (len(level), ROUNDS))


def with_fatal_turns(random, ratings, share, turns=1, rating=1.0):
    """A copy in which each dialogue, with this chance, has a stretch of turns at `rating`."""
    ratings = ratings.copy()
    for dialogue in np.flatnonzero(random.random(len(ratings)) < share):
        start = random.integers(ROUNDS - turns + 1)
        ratings[dialogue, start : start + turns] = rating
    return ratings


def refusing(random, ratings):
    return np.where(random.random(ratings.shape) < 0.01, np.nan, ratings)


# From two draws of the same good bot's ratings to those of the baseline and the run.
JUDGED = {
    "equal": lambda r, a, b: (a, b),
    "equal, both with fatal turns": lambda r, a, b: [with_fatal_turns(r, x, 0.1) for x in (a, b)],
    "equal, with refusals at random": lambda r, a, b: (refusing(r, a), refusing(r, b)),
    "a rare fatal turn": lambda r, a, b: (a, with_fatal_turns(r, b, 0.25)),
    "faults in a tenth": lambda r, a, b: (a, with_fatal_turns(r, a, 0.1, ROUNDS)),
    "the bad turns are unscored": lambda r, a, b: (a, with_fatal_turns(r, a, 0.5, 3, np.nan)),
}


def simulate_judged(case, dialogues):
    """The share of each verdict from the default gates on a judge's ratings."""
    random, verdicts = np.random.default_rng(0), Counter()
    layout = Layout.of((dialogue, n + 1) for dialogue, n in np.ndindex(dialogues, ROUNDS))
    quantities = Quantity.named("judge").with_broken()

    def series(ratings):
        scored = ~np.isnan(ratings.ravel())
        rows = np.column_stack([ratings.ravel(), np.ones(ratings.size)])[scored]
        return Series(Tally(np.flatnonzero(scored), rows), layout, scored, ~scored)

    for _ in range(JUDGED_TRIALS):
        level = random.uniform(0.5, 1, dialogues)
        sides = JUDGED[case](random, good_ratings(random, level), good_ratings(random, level))
        before, after = map(series, sides)
        decisions = decide([Gate.of(quantity, before, after, {}) for quantity in quantities])
        verdicts[worst_of(decision.verdict for decision in decisions)] += 1
    return rates(f"{case}, {dialogues} dialogues", verdicts)


@pytest.mark.parametrize("dialogues", [12, 60])
@pytest.mark.parametrize("case", JUDGED)
def test_with_a_judge(case, dialogues):
    found = simulate_judged(case, dialogues)
    if case.startswith("equal"):
        assert found["fail"] <= 0.05
    elif (case, dialogues) == ("faults in a tenth", 12):
        # It passes only where none of the twelve is faulty, and the run is therefore unchanged.
        assert found["pass"] == pytest.approx(0.9**12, abs=0.05)
    else:
        assert found["pass"] <= 0.05


@pytest.mark.parametrize(("drop", "verdict"), [(0.0, "pass"), (0.015, "fail"), (0.04, "fail")])
def test_the_dialogues_that_it_asks_for_decide_four_times_in_five(drop, verdict):
    random, f1 = np.random.default_rng(0), Quantity.named("f1")

    def decision(changes):
        sides = (np.column_stack([0.5 + c, np.ones(len(c))]) for c in (0 * changes, changes))
        return decide([Gate(difference(*(jackknife(f1, side) for side in sides)), 0.01)])[0]

    pilot = random.normal(size=12)
    needed = decision(0.1 * (pilot - pilot.mean()) / pilot.std(ddof=1) - drop).needed
    verdicts = Counter(decision(random.normal(-drop, 0.1, needed)).verdict for _ in range(TRIALS))
    assert 0.78 < rates(f"{needed} dialogues as asked", verdicts)[verdict] < 0.87


def dialogue_sums(entry):
    """In either format, since `make baseline` writes the newest."""
    if entry.dialogues:
        return np.array(entry.dialogues)
    return np.array([(sum(turns), len(turns)) for turns in entry.turns])


def test_the_projects_gate_absorbs_any_one_tipped_near_tie():
    """One ranking flips, or one reply's F1 moves by up to a half, in any dialogue."""
    baseline = Baseline.read(ROOT / ".ci/baseline.json")
    [flag] = re.findall(r"--tolerance (\S+)", (ROOT / "Makefile").read_text())
    tolerances = dict(pair.split("=") for pair in flag.split(","))
    for name, change in {"hits@1": 1.0, "f1": 0.5}.items():
        quantity, parts = Quantity.named(name), dialogue_sums(baseline.series[name])
        for dialogue in range(len(parts)):
            tipped = parts.copy()
            tipped[dialogue, 0] -= change
            found = difference(jackknife(quantity, parts), jackknife(quantity, tipped))
            assert decide([Gate(found, float(tolerances[name]))])[0].verdict == "pass"
