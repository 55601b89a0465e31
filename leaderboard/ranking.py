"""Ranks that claim no more than the data shows."""

from collections.abc import Mapping
from itertools import combinations

from harness.stats.paired import ALPHA, Jackknife, difference, holm


def rank(runs: Mapping[str, Jackknife], higher_is_better: bool) -> dict[str, int]:
    """One more than the number of runs that are significantly better.

    The tests are corrected for the number of pairs. Otherwise, among many equal models, chance
    alone would put some below others.
    """
    pairs = list(combinations(runs, 2))
    differences = [difference(runs[first], runs[second]) for first, second in pairs]
    corrected = holm([found.p for found in differences])
    ranks = dict.fromkeys(runs, 1)
    for (first, second), found, p in zip(pairs, differences, corrected, strict=True):
        if p is not None and p < ALPHA:
            ranks[first if (found.value > 0) == higher_is_better else second] += 1
    return ranks
