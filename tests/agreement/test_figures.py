import numpy as np
import pytest
from sklearn import metrics

from harness.agreement.figures import Confusions, auc
from harness.stats.interval import critical_value, standard_error, wilson

RANDOM = np.random.default_rng(0)
CLUSTERS = RANDOM.permutation(np.arange(400) % 20)
FAULTS = RANDOM.random(400) < 0.4
SCORES = (RANDOM.normal(size=400) + FAULTS).round(1)  # with ties
MARKS = SCORES > 0.5


def by_brute_force(figure, scores, stretch=lambda x: x, shrink=lambda x: x):
    """The value and the interval, from the figure without each cluster in turn."""
    value = shrink(figure(FAULTS, scores))
    others = [shrink(figure(FAULTS[c != CLUSTERS], scores[c != CLUSTERS])) for c in range(20)]
    ends = wilson(value, standard_error(np.array(others)), critical_value(20), 20)
    return pytest.approx([stretch(x) for x in (value, *ends)])


def ends(estimate):
    return [estimate.value, estimate.low, estimate.high]


def confusions(marks, truth, clusters=CLUSTERS):
    return Confusions([(np.array(marks, float), np.array(truth, float))], np.array(clusters))


def test_auc_is_scikit_learns_with_each_cluster_left_out():
    assert ends(auc(SCORES, FAULTS, CLUSTERS)) == by_brute_force(metrics.roc_auc_score, SCORES)


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        ("precision", metrics.precision_score),
        ("recall", metrics.recall_score),
        ("f1", metrics.f1_score),
        ("false_alarms", lambda truth, marks: marks[~truth].mean()),
    ],
)
def test_shares_are_scikit_learns_with_each_cluster_left_out(name, figure):
    assert ends(getattr(confusions(MARKS, FAULTS), name)()) == by_brute_force(figure, MARKS)


def test_kappa_is_cohens():
    kappa = metrics.cohen_kappa_score
    expected = by_brute_force(kappa, MARKS, lambda x: 2 * x - 1, lambda x: (x + 1) / 2)
    assert ends(confusions(MARKS, FAULTS).kappa()) == expected


def test_copies_within_a_cluster_do_not_narrow_an_interval():
    copied = auc(*(np.tile(values, 5) for values in (SCORES, FAULTS, CLUSTERS)))
    assert ends(copied) == pytest.approx(ends(auc(SCORES, FAULTS, CLUSTERS)))


def test_a_figure_without_a_denominator_has_no_value():
    assert confusions([0, 0, 0], [1, 0, 0], [0, 1, 2]).precision().value is None
    assert auc(np.zeros(2), np.ones(2, bool), np.arange(2)).value is None


def test_faults_in_one_cluster_give_no_interval():
    faults = np.array([True, False, False, False])
    assert ends(auc(np.array([2.0, 1, 3, 0]), faults, np.arange(4))) == [2 / 3, None, None]


def test_a_perfect_score_on_three_faults_is_not_certain():
    faults, clusters = np.arange(200) < 3, np.arange(200)
    assert auc(faults.astype(float), faults, clusters).low < 0.5
    assert confusions(faults, faults, clusters).recall().low < 0.5


def test_people_are_compared_where_both_gave_a_label():
    votes = np.array([[1, 1], [1, 0], [0, 0], [1, np.nan], [np.nan, 1]])
    assert Confusions.between_people(votes, np.arange(5)).f1().value == pytest.approx(2 / 3)
