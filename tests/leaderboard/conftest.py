import shutil
from dataclasses import replace

import pytest

from benchmarks.leaderboard import chromium
from harness.metric import Measure, Measurement
from harness.metric.tally import Tally
from harness.plugins import registry
from tests.leaderboard.marked import CHECKS


class Rater:
    """Stands in for a second model. A reply's score is its share of right words."""

    def __init__(self, key):
        self.key = key

    def verdicts(self, cases):
        for index, (round_, sample) in enumerate(cases):
            share = sample.response.count("said") / 10
            contradicted = list(round_.dialogue.brief.persona) if not share else []
            score = None if "unreadable" in sample.response else share
            yield index, {"score": score, "contradicted": contradicted * (self.key == "c_score")}


@pytest.fixture
def tables(cli):
    return lambda *arguments: cli("leaderboard --json", *arguments).json["tables"]


@pytest.fixture
def scorers(register):
    """`consistency`, `c_score` and `judge`, with their real scales but no model behind them."""
    quality = {"base": "tiny-bert", "auc": 0.91, "brier": 0.08, "calibration_error": 0.03}
    details = {"consistency": {"estimator": quality}, "c_score": {}, "judge": {"judge": "rater"}}

    def measure(name):
        def compute(cases):
            scores = [sample.verdicts[name]["score"] for _, sample in cases]
            tally = Tally.of(None if s is None else (s + (name == "judge"), 1) for s in scores)
            ceiling = {} if name == "judge" else {"references": Tally.of((0.9, 1) for _ in cases)}
            about = {"scorer_key": name, **details[name]}
            return Measurement(tally, ceiling, scores.count(None), about)

        return lambda job, options: Measure(f"{name}|test", compute, Rater(name))

    for name in details:
        register(registry.METRICS, name, replace(registry.METRICS.get(name), prepare=measure(name)))
    return "f1,consistency,c_score,judge"


@pytest.fixture
def checks(register):
    for name, metric in CHECKS.items():
        register(registry.METRICS, name, metric)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with chromium() as started:
        yield started
