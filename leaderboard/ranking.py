"""Ranks that follow the order of the values, and claim no more than the data shows."""

import math
from collections.abc import Sequence
from itertools import combinations, groupby, islice
from typing import NamedTuple

from harness.stats.paired import ALPHA, holm

from .duels import Duels

MAX_EXHAUSTIVE = 30
"""Up to so many runs, every pair is tested."""
_RIVALS = 5
"""Among more, the search for runs that beat a run ends when so many have failed to."""


class Ranking(NamedTuple):
    ranks: dict[str, int]
    flattered: list[str]
    """The runs that have no rank, because they owe their place to turns without a score."""


def rank(duels: Duels) -> Ranking:
    """Each run's rank is one more than the number of runs that beat it or a better run."""
    order = sorted(duels.merits, key=lambda name: -duels.merits[name])
    level = _level(order, duels)
    rivals = len(order) if len(order) <= MAX_EXHAUSTIVE else _RIVALS
    ranks = _places(order, duels, level, rivals)

    def is_flattered(name: str, below: Sequence[str]) -> bool:
        fuller = (other for other in below if duels.excess(name, other))
        return any(
            duels.beats(other, name, level)
            or (ranks[name] < ranks[other] and duels.flatters(name, other))
            for other in islice(fuller, rivals)
        )

    flattered = [name for at, name in enumerate(order) if is_flattered(name, order[at + 1 :])]
    if flattered:
        ranks = _places([name for name in order if name not in flattered], duels, level, rivals)
    return Ranking(ranks, flattered)


def _places(order: Sequence[str], duels: Duels, level: float, rivals: int) -> dict[str, int]:
    """Going down from the best value, a run that has once won is ahead of all that follow."""
    ranks: dict[str, int] = {}
    winless: list[str] = []
    for _, group in groupby(order, key=duels.merits.__getitem__):
        equals = list(group)
        for name in equals:
            misses = 0
            for other in list(winless):
                if duels.beats(other, name, level):
                    winless.remove(other)
                elif (misses := misses + 1) == rivals:
                    break
        ranks |= dict.fromkeys(equals, 1 + len(ranks) - len(winless))
        winless += equals
    return ranks


def _level(order: Sequence[str], duels: Duels) -> float:
    """The p under which a pair is significant, after correction for the number of pairs.

    Without one, chance alone would put some of many equal models below others. Holm's correction
    needs the p of every pair, and Bonferroni's only their number.
    """
    if len(order) > MAX_EXHAUSTIVE:
        return ALPHA / math.comb(len(order), 2)
    raw = [duels.p(first, second) for first, second in combinations(order, 2)]
    passed = sum(p is not None and p < ALPHA for p in holm(raw))
    return ALPHA / max(len(raw) - passed, 1)
