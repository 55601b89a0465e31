"""Runs that differ only in the seed."""

import shutil
from statistics import mean, stdev

import numpy as np
import pytest

import harness
from harness.comparison.seeds import group_by_seed, group_name, pooled
from tests.comparison.runs import Scripted, noisy, score

LOSS = np.linspace(2, 3, 30)


@pytest.fixture
def trained(register):
    def run(method, seed, level=5, name=None, settings=None, decoding=0):
        """As format 1 recorded a training: with the seed among its settings."""
        base = {"model": "org/tiny", "weights": "abc"}
        training = {"method": method, "base": base, "settings": {"seed": seed, **(settings or {})}}
        model = Scripted(
            noisy([seed, level], mean=level), LOSS + seed / 9, 12, {"training": training}
        )
        name = name or f"{method}-tiny@seed{seed}"
        return model.run(register, f"runs/{name}-{decoding}", name=name, seed=decoding)

    return run


def test_only_the_seed_may_differ(trained, register):
    same = Scripted(noisy(0), LOSS)
    runs = [
        *(trained("ft", seed) for seed in (1, 2)),
        trained("midi", 1),
        trained("ft", 3, name="fast", settings={"rate": 1}),
        *(same.run(register, f"runs/m{seed}", name="m", seed=seed) for seed in (1, 2)),
        same.run(register, "runs/hot", seed=3, temperature=1.5),
        harness.load_run(shutil.copytree("runs/m1", "runs/copy")),
        score("runs/a", noisy(0)),
        score("runs/b", noisy(1)),
    ]
    assert [(group_name(group), len(group)) for group in group_by_seed(runs)] == [
        ("ft-tiny", 2), ("midi-tiny@seed1", 1), ("fast (ft)", 1), ("m", 2),
        ("hot", 1), ("m", 1), ("a", 1), ("b", 1),
    ]  # fmt: skip


@pytest.mark.parametrize("metric", ["f1", "ppl"])
def test_the_mean_and_spread_are_those_of_the_values(trained, metric):
    runs = [trained("ft", seed, level=3 + seed) for seed in (1, 2, 3)]
    values, found = [run.results.metrics[metric].value for run in runs], pooled(runs, metric)
    assert (found.value, found.spread, found.seeds) == pytest.approx(
        (mean(values), stdev(values), 3)
    )
    assert found.low < min(values) < max(values) < found.high
    own, alone = runs[0].results.metrics[metric], pooled(runs[:1], metric)
    assert (alone.low, alone.high, alone.spread) == pytest.approx((own.low, own.high, None))


def test_decoding_one_training_twice_does_not_make_it_two(trained):
    once = [trained("ft", seed, level=3 + seed) for seed in (1, 2, 3)]
    again = [trained("ft", seed, level=3 + seed, decoding=1) for seed in (1, 2, 3)]
    assert pooled(once + again, "f1").low == pytest.approx(pooled(once, "f1").low)
