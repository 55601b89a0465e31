"""AUC, precision, recall, F1, kappa and the false-alarm rate, with intervals over clusters."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from harness.metric.tally import ClusterStatistics, Floats, Ints, sum_by
from harness.stats.estimate import Estimate
from harness.stats.interval import rate

Bools = NDArray[np.bool_]


class Confusions:
    """Confusion matrices by cluster, one for each pair of voters. Figures are means over pairs.

    A pair is the marks and the truth, each with 1, 0, or NaN for no vote, for every reply.
    """

    def __init__(self, pairs: Iterable[tuple[Floats, Floats]], clusters: Ints) -> None:
        cells = [
            np.column_stack([(marks == a) & (truth == b) for a in (1, 0) for b in (1, 0)])
            for marks, truth in pairs
        ]
        counts = sum_by(clusters, np.hstack(cells).astype(np.float64), int(clusters.max()) + 1)
        self.parts = counts.reshape(len(counts), len(cells), 4)
        """By cluster and pair: true positives, false positives, false negatives, true negatives."""

    @classmethod
    def between_people(cls, votes: Floats, clusters: Ints) -> Confusions:
        return cls(combinations(votes.T, 2), clusters)

    def precision(self) -> Estimate:
        return self._share((1, 0, 0, 0), of=(1, 1, 0, 0))

    def recall(self) -> Estimate:
        return self._share((1, 0, 0, 0), of=(1, 0, 1, 0))

    def f1(self) -> Estimate:
        return self._share((2, 0, 0, 0), of=(2, 1, 1, 0))

    def false_alarms(self) -> Estimate:
        return self._share((0, 1, 0, 0), of=(0, 1, 0, 1))

    def kappa(self) -> Estimate:
        """Cohen's kappa. Its interval is that of a share, stretched to reach from -1 to 1."""
        tp, fp, fn, tn = np.moveaxis(_with_each_left_out(self.parts, (1, 1, 1, 1)), -1, 0)
        kappas = _mean_ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))
        ends = _jackknife((kappas + 1) / 2).model_dump()
        return Estimate(**{k: None if v is None else 2 * v - 1 for k, v in ends.items()})

    def _share(self, cells: tuple[int, ...], of: tuple[int, ...]) -> Estimate:
        sums = _with_each_left_out(self.parts, of)
        return _jackknife(_mean_ratio(sums @ np.array(cells), sums @ np.array(of)))


def auc(suspicion: Floats, faults: Bools, clusters: Ints) -> Estimate:
    """The chance that a faulty reply is more suspect than a fine one. A tie counts half."""
    if faults.all() or not faults.any():
        return Estimate(value=None)
    everywhere = _pairs_won(suspicion, faults)
    order = np.argsort(clusters, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1)
    if everywhere[faults].sum() in (0, faults.sum() * (~faults).sum()):
        # With no spread to go by, each cluster counts as one trial. The rarer class sets how many.
        rarer = faults if faults.mean() < 0.5 else ~faults
        members = [own for own in members if rarer[own].any()]
    # Leaving a cluster out loses its replies' pairs, and those within it are counted twice.
    lost = [everywhere[m].sum() - _pairs_won(suspicion[m], faults[m]).sum() / 2 for m in members]
    sizes = np.array([(0, 0), *((faults[m].sum(), (~faults[m]).sum()) for m in members)])
    pairs = (faults.sum() - sizes[:, :1]) * ((~faults).sum() - sizes[:, 1:])
    return _jackknife(_mean_ratio(everywhere.sum() / 2 - np.array([0, *lost])[:, None], pairs))


def _pairs_won(suspicion: Floats, faults: Bools) -> Floats:
    """For each reply, how many of its pairs with the other class are in the right order."""

    def below(among: Bools) -> Floats:
        ranked = np.sort(suspicion[among])
        return (ranked.searchsorted(suspicion) + ranked.searchsorted(suspicion, "right")) / 2

    return np.where(faults, below(~faults), faults.sum() - below(faults))


def _with_each_left_out(parts: Floats, cells: tuple[int, ...]) -> Floats:
    """The counts' total, and then the total without each cluster that has any of these cells."""
    total, counted = parts.sum(axis=0), (parts @ np.array(cells)).any(axis=1)
    return np.concatenate([total[None], total - parts[counted]])


def _mean_ratio(top: Floats, bottom: Floats) -> Floats:
    """Each row's mean of the ratios that are defined, or NaN where none is."""
    return np.asarray(np.ma.divide(top, bottom).mean(axis=1).filled(np.nan))


def _jackknife(values: Floats) -> Estimate:
    """A share with its interval, from its value followed by its leave-one-out values."""
    value, others = float(values[0]), values[1:]
    if np.isnan(value):
        return Estimate(value=None)
    if np.isnan(others).any():  # one cluster holds all that the figure rests on
        return Estimate(value=value)
    taken = np.column_stack([value - others, np.zeros_like(others)])
    return rate(ClusterStatistics(np.array([value, 1.0]), taken))
