"""How often the check is wrong, by seeded simulation. Run with -s to see the rates.

A simulated model answers each dialogue with one of two real systems' replies, chosen at random.
Two models with the same odds are equal, and moving the odds lowers F1 by a known amount. A whole
dialogue moves at once, so turns are as correlated as they can be.
"""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import harness
from harness import registry
from harness.comparison.baseline import Baseline
from harness.comparison.series import Quantity
from harness.comparison.verdict import Gate, decide, default_tolerance
from harness.options import DataOptions
from harness.stats.paired import difference
from harness.stats.tally import Shares
from tests.comparison.runs import noisy, score

TRIALS = 2000
ROOT = Path(__file__).parents[2]


def statistics(runs, names):
    """For each quantity, an array by system, dialogue and statistic."""
    quantities = map(Quantity.named, names)
    return [
        (q, np.stack([q.shares(r, r.results.dialogues).parts for r in runs])) for q in quantities
    ]


def jackknife(quantity, parts):
    return quantity.jackknife(Shares(parts.sum(axis=0), parts))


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
        each = {decision.verdict for decision in decide(gates)}
        verdicts[next(v for v in ("fail", "inconclusive", "pass") if v in each)] += 1
    rates = {verdict: verdicts[verdict] / TRIALS for verdict in ("pass", "inconclusive", "fail")}
    print(f"{dialogues} dialogues, a drop of {drop}:", rates)
    return rates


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


def test_the_projects_gate_absorbs_any_one_tipped_near_tie():
    """One ranking flips, or one reply's F1 moves by up to a half, in any dialogue."""
    baseline = Baseline.read(ROOT / ".ci/baseline.json")
    [flag] = re.findall(r"--tolerance (\S+)", (ROOT / "Makefile").read_text())
    tolerances = dict(pair.split("=") for pair in flag.split(","))
    for name, change in {"hits@1": 1.0, "f1": 0.5}.items():
        quantity, parts = Quantity.named(name), np.array(baseline.series[name].dialogues)
        for dialogue in range(len(parts)):
            tipped = parts.copy()
            tipped[dialogue, 0] -= change
            found = difference(jackknife(quantity, parts), jackknife(quantity, tipped))
            assert decide([Gate(found, float(tolerances[name]))])[0].verdict == "pass"
