"""A rank follows the values, and rests on no turn that went unscored."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import harness
from harness.leaderboard.ranking import MAX_EXHAUSTIVE, PairedTests, rank
from harness.metric.tally import ClusterStatistics, ratio
from harness.stats.paired import Jackknife
from harness.store.reader import Run
from tests.comparison.runs import edit, noisy, replies, score, write_data
from tests.leaderboard.test_board import ranks, stories


def rank_of(boards):
    """From each run's score in each dialogue."""

    def entry(name, scores):
        parts = np.column_stack([scores, np.ones(len(scores))])
        shares = ClusterStatistics(parts.sum(axis=0), parts)
        return SimpleNamespace(
            name=str(name),
            unscored=lambda metric: 0,
            shares={"f1": shares},
            jackknives={"f1": Jackknife.of(shares, ratio)},
            scored_turns={"f1": {0}},
        )

    found, _ = rank(PairedTests("f1", [entry(*run) for run in enumerate(boards)]))
    return [found[str(number)] for number in range(len(boards))]


@pytest.mark.parametrize("runs", [8, MAX_EXHAUSTIVE + 1])
def test_equal_models_are_seldom_ranked_apart(runs):
    boards = np.random.default_rng(0).random((2400 // runs, runs, 50))
    rate = np.mean([max(rank_of(board)) > 1 for board in boards])
    assert rate < 0.05 + 2 * np.sqrt(0.05 * 0.95 / len(boards))


@pytest.mark.parametrize("runs", [12, 300])
def test_ranks_never_contradict_the_values(runs):
    random = np.random.default_rng(1)
    noise = random.choice([0.01, 0.5], (runs, 1)) * random.normal(size=(runs, 40))
    scores = random.uniform(0.1, 0.4, (runs, 1)) + noise
    places = np.array(rank_of(scores))[np.argsort(-scores.mean(axis=1))]
    assert places[0] == 1 < places[-1]
    assert (np.diff(places) >= 0).all()


@pytest.mark.parametrize("runs", [3, 100])
def test_runs_that_are_clearly_apart_get_a_rank_each(runs):
    scores = np.random.default_rng(2).normal(-np.arange(runs)[:, None], 0.1, (runs, 40))
    assert rank_of(scores) == list(range(1, runs + 1))


def test_no_value_means_no_rank(tables):
    score("runs/a", noisy(0), metrics="dist2")
    score("runs/ok", noisy(0), metrics="dist2", texts=dict.fromkeys(range(120), "ok"))
    [table] = tables()
    assert ranks(table, "dist2") == {"a": 1, "ok": None}


class TestUnscoredTurns:
    """The first turn of every sixth dialogue is bad, which is 4.2% of the turns."""

    BAD = range(0, 960, 24)

    @pytest.fixture
    def run(self, scorers):
        def make(name, kept, bad):
            texts = dict.fromkeys(self.BAD, bad) if bad else None
            score(f"runs/{name}", kept, metrics="judge", texts=texts)

        return make

    def test_a_bot_that_is_filtered_on_its_worst_turns_does_not_win(self, run, tables):
        kept = noisy(0, 240, mean=8)
        run("plain", kept, "rude"), run("filtered", kept, "unreadable")
        assert ranks(tables()[0], "judge") == {"filtered": 1, "plain": 1}

    def test_nor_does_it_stand_with_a_bot_that_mended_them(self, run, tables):
        kept = noisy(0, 240, mean=8)
        run("plain", kept, "rude"), run("filtered", kept, "unreadable"), run("mended", kept, None)
        [table] = tables()
        assert ranks(table, "judge") == {"mended": 1, "plain": 2, "filtered": None}
        assert "turns without a score" in table["notes"][0]

    def test_nor_above_a_bot_that_is_better_on_the_turns_they_share(self, run, tables):
        kept = noisy(0, 240, mean=8).clip(max=9)
        better = kept + (np.arange(960).reshape(240, 4) % 10 == 1)
        run("better", better, "rude"), run("filtered", kept, "unreadable")
        assert ranks(tables()[0], "judge") == {"better": 1, "filtered": None}

    @pytest.mark.parametrize(("every", "place"), [(20, 1), (3, 2)])
    def test_a_gain_counts_if_it_would_outlast_the_worst_scores(self, run, tables, every, place):
        kept = noisy(0, 240, mean=6).clip(max=9)
        better = kept + (np.arange(960).reshape(240, 4) % every == 1)
        run("plain", kept, None), run("filtered", better, "unreadable")
        assert ranks(tables()[0], "judge") == {"filtered": 1, "plain": place}


def test_copies_of_a_dialogue_are_no_further_evidence(cli, tables):
    three = Path(write_data(dialogues=3)).read_text().splitlines()
    copies = [json.loads(three[n % 3]) | {"id": f"c{n}"} for n in range(90)]
    Path("copies.jsonl").write_text("\n".join(map(json.dumps, copies)))
    for name, kept in {"a": [5, 9, 4], "b": [5, 2, 5]}.items():
        texts = dict(enumerate(replies(np.repeat(kept, 4).reshape(3, 4)) * 30))
        score(f"runs/{name}", noisy(0, 90), texts=texts, data="copies.jsonl")
    [table] = tables()
    assert ranks(table) == {"a": 1, "b": 1}
    assert table["notes"] == Run(Path("runs/a")).results.interval_notes != []
    cli("leaderboard --transcripts 90")
    assert len(stories()[0]["dialogues"]) == 90


def test_judges_that_were_served_under_other_names_are_kept_apart(tables, scorers):
    for name, served in {"a": "rater-may", "b": "rater-may", "c": "rater-june"}.items():
        score(f"runs/{name}", noisy(0), metrics="judge")
        usage = {"judge": {"served": [served]}}
        edit(f"runs/{name}/results.json", lambda found, usage=usage: found.update(usage=usage))
    found = tables()
    assert [sorted(ranks(table, "judge")) for table in found] == [["a", "b"], ["c"]]
    assert "served name" in found[0]["notes"][0]
    [table] = tables("--vary", "judge")
    assert table["notes"][0] == "The model behind Judge varies: rater-june, rater-may."


def test_another_judge_may_vary_but_not_another_rubric(tables, scorers):
    for name, scoring in {"a": "x|rubric:1", "b": "y|rubric:1", "c": "x|rubric:2"}.items():
        score(f"runs/{name}", noisy(0), metrics="judge")
        signed = {"signature": f"judge|model:{scoring}"}
        edit(f"runs/{name}/results.json", lambda r, new=signed: r["metrics"]["judge"].update(new))
    assert len(tables()) == 3
    assert [sorted(ranks(t, "judge")) for t in tables("--vary", "judge")] == [["a", "b"], ["c"]]


def test_each_row_has_its_difference_from_the_leader_with_both_p_values(cli, tables):
    """The top two differ at a raw p under 5%, and share a rank since five runs make ten pairs."""
    kept = noisy(0).clip(1, 9)
    for name in "bcde":
        score(f"runs/{name}", kept)
    score("runs/a", kept + (np.arange(120).reshape(30, 4) % 24 == 0))
    [table] = tables()
    gap, direct = table["rows"][1]["cells"]["f1"]["gap"], harness.compare("runs/a", "runs/b")
    expected = direct.metrics["f1"]
    assert [gap[k] for k in ("value", "low", "high", "p")] == pytest.approx(
        [expected.value, expected.low, expected.high, expected.p]
    )
    assert (gap["leader"], set(ranks(table).values())) == ("a", {1})
    assert gap["p"] < 0.05 < gap["p_corrected"] == pytest.approx(10 * gap["p"])
    cli("leaderboard --out b.md")
    assert f"| {gap['p']:.3f} | {gap['p_corrected']:.3f} |" in Path("b.md").read_text()
