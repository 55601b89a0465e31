import numpy as np
import pytest
from scipy import stats

from harness.metric.tally import ClusterStatistics, ratio
from harness.stats.paired import Jackknife, difference, holm


def means(values, weights=1.0, bounds=(0, 1)):
    values = np.asarray(values, float)
    parts = np.column_stack([values * weights, np.ones_like(values) * weights])
    return Jackknife.of(ClusterStatistics(parts.sum(axis=0), parts), ratio, bounds=bounds)


def test_dialogues_of_equal_length_give_the_paired_t_test():
    first, second = np.random.default_rng(0).random((2, 15))
    found, expected = difference(means(first), means(second)), stats.ttest_rel(second, first)
    assert found.p == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_pairing_sees_a_small_change_among_very_different_dialogues():
    random = np.random.default_rng(1)
    first = random.random(20)
    second = first + 0.01 + random.normal(0, 0.005, 20)
    assert (
        difference(means(first), means(second)).p < 1e-6 < 0.5 < stats.ttest_ind(first, second)[1]
    )


def test_repeating_each_turn_does_not_narrow_the_interval():
    first, second = np.random.default_rng(2).random((2, 15))
    once = difference(means(first), means(second))
    tenfold = difference(means(first, 10), means(second, 10))
    assert (tenfold.low, tenfold.high) == pytest.approx((once.low, once.high))


def test_the_interval_covers_the_true_difference_95_times_in_100():
    random, covered = np.random.default_rng(3), 0
    for _ in range(2000):
        lengths, difficulty = random.integers(2, 12, 20), random.beta(2, 5, 20)
        first = difficulty + random.normal(0, 0.2, 20) / np.sqrt(lengths)
        second = first + 0.03 + random.normal(0, 0.05, 20)
        found = difference(means(first, lengths), means(second, lengths))
        covered += found.low <= 0.03 <= found.high
    assert 0.935 < covered / 2000 < 0.965


def test_equal_runs_differ_by_nothing_but_the_interval_allows_for_unseen_dialogues():
    few, many = (difference(*[means([0.25, 0.75] * n)] * 2) for n in (6, 500))
    assert (few.value, few.p, few.higher, few.lower) == (0, 1, 0, 0)
    assert (few.low, few.high) == pytest.approx((-0.2209, 0.2209), abs=1e-4)
    assert (many.low, many.high) == pytest.approx((-0.003, 0.003), abs=1e-4)
    unbounded = difference(*[means([0.25, 0.75], bounds=(0, np.inf))] * 2)
    assert (unbounded.p, unbounded.low, unbounded.high) == (1, None, None)


def test_a_change_without_spread_is_judged_by_the_sign_test():
    two, ten = (difference(means([1] * n), means([0] * n)) for n in (2, 10))
    assert (two.p, two.low) == (0.5, None)
    assert (ten.p, ten.low, ten.high) == (2**-9, -1, pytest.approx(-0.48, abs=0.01))


def test_one_dialogue_gives_no_interval():
    found = difference(means([0.5]), means([0.25]))
    assert (found.value, found.low, found.p) == (-0.25, None, None)


def test_dialogues_that_count_in_neither_run_add_no_certainty():
    first, second = np.random.default_rng(4).random((2, 40))
    weights = (np.arange(40) < 6).astype(float)
    sparse = difference(means(first, weights), means(second, weights))
    assert sparse.dialogues == 6
    assert sparse.p == pytest.approx(difference(means(first[:6]), means(second[:6])).p)


def test_holm():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])
