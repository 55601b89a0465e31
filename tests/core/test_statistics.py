import numpy as np
import pytest
from scipy import stats

from harness.metric.tally import ClusterStatistics, Tally, ratio
from harness.plugins import registry
from harness.stats.interval import estimate
from harness.stats.layout import Layout, find_clusters
from harness.stats.paired import Jackknife, difference
from harness.stats.seeds import interval, pool
from harness.stats.summary import summarise


def summary(dialogues, metric="f1"):
    """`dialogues` holds each dialogue's per-turn scores."""
    layout = Layout.of(
        (str(d), r + 1) for d, turns in enumerate(dialogues) for r in range(len(turns))
    )
    tally = Tally.of((score, 1) for turns in dialogues for score in turns)
    return summarise(tally, layout, registry.METRICS.get(metric))


def test_equal_dialogues_give_students_interval_on_their_means():
    scores = np.random.default_rng(0).uniform(0.3, 0.7, (9, 4))
    expected = stats.ttest_1samp(scores.mean(1), 0).confidence_interval()
    found = summary(scores)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))
    assert [point.value for point in found.by_round] == pytest.approx(scores.mean(0))


@pytest.mark.parametrize("count", [12, 100])
@pytest.mark.parametrize("name", ["f1", "hits@1", "ppl"])
def test_intervals_cover_the_truth_about_95_times_in_100(name, count):
    rng, metric, covered = np.random.default_rng(0), registry.METRICS.get(name), 0
    truth = np.exp(3) if name == "ppl" else 0.3
    for _ in range(1000):
        dialogues = np.repeat(np.arange(count), rng.integers(3, 11, count))
        level = rng.beta(3, 7, count)[dialogues]  # turns of a dialogue are alike
        scores = {
            "f1": rng.beta(4 * level, 4 * (1 - level)),
            "hits@1": rng.random(len(level)) < level,
            "ppl": rng.gamma(10, level),
        }[name]
        tally = Tally(np.arange(len(scores)), np.column_stack([scores, np.ones(len(scores))]))
        found = estimate(tally.shares(dialogues)[1], metric)
        covered += found.low <= truth <= found.high
    assert {12: 920, 100: 935}[count] <= covered <= 975


@pytest.mark.parametrize("metric", ["f1", "hits@1"])
def test_repeating_each_turn_does_not_narrow_an_interval(metric):
    scores = np.random.default_rng(0).integers(0, 2, (15, 5))
    once, repeated = summary(scores, metric), summary(np.repeat(scores, 10, axis=1), metric)
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


def test_a_rate_of_zero_is_not_certain():
    found = summary([[0, 0]] * 20, "succ")
    assert (found.value, found.low) == (0, 0)
    assert found.high == pytest.approx(0.18, abs=0.005)


def test_dialogues_that_all_agree_give_no_interval_of_zero_width():
    perfect = summary([[10, 10, 10]] * 12, "judge")
    assert (perfect.value, perfect.high) == (10, 10)
    assert perfect.low == pytest.approx(10 - 9 * summary([[0]] * 12, "succ").high)
    assert (perfect.drift.value, perfect.drift.low) == (0, None)
    assert summary([[0, 0]] * 12, "c_score").low is None  # it has no bounds to go by


def test_a_dialogues_slope_counts_in_proportion_to_its_turns():
    found = summary([[0.9, 0.7, 0.5]] * 100 + [[0.5] * 50] * 6)
    assert found.drift.value == pytest.approx(-0.2 * 300 / 600)


def test_clusters_join_dialogues_through_any_shared_label():
    contents, groups = ["a", "b", "c", "a", "d", "e"], [None, "x", None, "x", "y", "y"]
    assert find_clusters(contents, groups).tolist() == [0, 0, 1, 0, 2, 2]


def test_intervals_over_groups_cover_the_mean_over_characters():
    rng, metric, covered = np.random.default_rng(0), registry.METRICS.get("f1"), 0
    characters = np.repeat(np.arange(5), 40)
    layout = Layout.of(((str(d), 1) for d in range(200)), characters)
    for _ in range(400):
        scores = rng.normal(0.5, 0.05, 5)[characters] + rng.normal(0, 0.05, 200)
        found = summarise(Tally.of_scores(scores), layout, metric)
        covered += found.low <= 0.5 <= found.high
    assert 370 <= covered <= 392


def test_one_dialogue_gives_no_interval_and_one_round_no_drift():
    alone = summary([[0.1, 0.3]])
    assert (alone.low, alone.high, alone.drift.low) == (None, None, None)
    assert alone.drift.value == pytest.approx(0.2)
    assert summary([[0.1], [0.2]]).drift is None


def test_drift_is_within_dialogues_where_the_curve_misleads():
    short, long = [0.2, 0.19], [0.9, 0.89, 0.88, 0.87]
    found = summary([short] * 6 + [long] * 2)
    assert [point.turns for point in found.by_round] == [8, 8, 2, 2]
    assert found.by_round[-1].value > found.by_round[0].value
    assert found.drift.value == pytest.approx(-0.01)


def test_drift_of_perplexity_is_relative():
    assert summary([[2.0, 2.1, 2.2], [4.0, 4.1]], "ppl").drift.value == pytest.approx(0.1)


def test_distinct_counts_leave_out_exactly_what_one_dialogue_alone_brought():
    rng = np.random.default_rng(0)
    turns = [rng.integers(0, 40, rng.integers(0, 6)).tolist() for _ in range(30)]
    dialogues, keep = np.arange(30) // 3, rng.random(30) < 0.7
    present, shares = Tally.of_distinct(turns).select(keep).shares(dialogues)
    for dialogue, value in zip(present, ratio(shares.total - shares.parts), strict=True):
        rest = [item for i in np.flatnonzero(keep & (dialogues != dialogue)) for item in turns[i]]
        assert value == pytest.approx(len(set(rest)) / len(rest))


def over_seeds(scores):
    """`scores` holds each seed's score in each dialogue."""
    parts = [np.column_stack([run, np.ones(len(run))]) for run in scores]
    return pool([Jackknife.of(ClusterStatistics(p.sum(axis=0), p), ratio) for p in parts])


@pytest.mark.parametrize("luck", [0, 0.3, 1])
@pytest.mark.parametrize(("seeds", "count"), [(3, 12), (3, 100), (5, 100)])
def test_a_mean_over_seeds_covers_new_dialogues_and_new_seeds(seeds, count, luck):
    """Dialogues, turns and whole runs each vary. `luck` is the standard deviation of a run."""
    rng, covered, alarms = np.random.default_rng(0), 0, 0
    for _ in range(500):
        scores = rng.normal(size=count) + rng.normal(size=(2, seeds, count))
        first, second = map(over_seeds, scores + luck * rng.normal(size=(2, seeds, 1)))
        found, gap = interval(first, "linear"), difference(first, second)
        covered += found.low <= 0 <= found.high
        alarms += gap.p < 0.05
        assert (gap.p < 0.05) == (not gap.low <= 0 <= gap.high)
    assert 0.925 < covered / 500 < 0.99
    assert alarms / 500 < 0.07


def test_seeds_that_change_nothing_leave_the_interval_as_it_is():
    scores = np.random.default_rng(0).random(20)
    one, three = (interval(over_seeds([scores] * count), "linear") for count in (1, 3))
    assert (three.low, three.high) == pytest.approx((one.low, one.high))
