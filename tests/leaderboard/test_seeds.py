"""Runs that differ only in the seed."""

import csv
import shutil
from pathlib import Path
from statistics import mean, stdev

import numpy as np
import pytest

import harness
from harness.comparison.seeds import group_by_seed, group_name, pooled
from harness.provider import Reply
from tests.comparison.runs import Scripted, noisy, replies, score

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


def test_seeds_are_one_row_in_every_export_and_midis_gain_is_one_figure(cli, trained):
    ft = [trained("ft", seed, level=3) for seed in (1, 2, 3)]
    midi = [trained("midi", seed, level=7) for seed in (1, 2, 3)]
    outcome = cli("leaderboard runs --json --out b.csv --out b.md --out b.tex")
    [table], found = outcome.json["tables"], pooled(midi, "f1")
    assert [(row["name"], row["seeds"]) for row in table["rows"]] == [
        ("midi-tiny", 3),
        ("ft-tiny", 3),
    ]
    cell = table["rows"][0]["cells"]["f1"]
    assert [cell[key] for key in dict(found)] == pytest.approx([*dict(found).values()])
    curves = [[point.value for point in run.results.metrics["f1"].by_round] for run in midi]
    assert [point["value"] for point in cell["by_round"]] == pytest.approx(np.mean(curves, axis=0))
    [gain] = table["gains"]
    assert gain["metrics"]["f1"]["value"] == pytest.approx(found.value - pooled(ft, "f1").value)
    assert len(table["rows"][0]["command"].splitlines()) == 3
    first, _ = csv.DictReader(Path("b.csv").read_text().splitlines())
    assert (first["seeds"], float(first["f1_spread"])) == ("3", pytest.approx(found.spread))
    text = f"{100 * found.value:.2f} ± {100 * found.spread:.2f}"
    assert text in Path("b.md").read_text()
    assert text.replace("±", r"$\pm$") in Path("b.tex").read_text()
    assert "Saved 6 runs" in outcome.err


def test_one_lucky_training_does_not_win_a_rank(trained, tables):
    for seed, level in enumerate((5, 5, 9)):
        trained("midi", seed, level), trained("ft", seed + 3, 5)
    assert [row["cells"]["f1"]["rank"] for row in tables("runs")[0]["rows"]] == [1, 1]


def test_seeds_that_left_other_turns_unscored_pair_on_those_that_all_scored(
    register, scorers, tables
):
    for seed, (name, level) in enumerate([("a", 8), ("a", 8), ("b", 3), ("b", 3)]):
        model = Scripted(noisy(level, mean=level), LOSS)
        texts = [*replies(model.kept)]
        texts[seed] = "unreadable"
        model.reply = lambda requests, decoding, texts=texts: enumerate(map(Reply, texts))
        model.run(register, f"runs/{seed}", "judge", name=name, seed=seed)
    second = tables("runs")[0]["rows"][1]["cells"]["judge"]
    shared = (noisy(3, mean=3) - noisy(8, mean=8))[1:].mean() / 10
    assert (second["rank"], second["gap"]["value"]) == (2, pytest.approx(shared))
