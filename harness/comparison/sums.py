"""A baseline's side of a comparison, where its file has only a sum for each dialogue.

That is so for DIST, whose turn-level statistics would spell out the replies, and for every metric
in a file of format 1.
"""

from dataclasses import dataclass

import numpy as np

from harness.comparison.series import Incomparable, Mask, Quantity, Series, sum_groups
from harness.metric import Metric
from harness.metric.tally import ClusterStatistics, Floats, Tally, ratio, sum_by
from harness.stats.layout import Layout
from harness.stats.summary import dialogue_slopes
from harness.store.results import MIN_COVERAGE

REWRITE = "write the baseline again with --update, or name its run folder as the baseline"

# A file keeps six decimals. Figures that differ by less were equal before it was written.
DECIMALS = 6
_ROUNDING = 3e-6


@dataclass(frozen=True)
class Sums(Series):
    """The statistics of a metric or a part, dialogue by dialogue.

    Its `tally` only estimates each turn: as the run's if the sums agree, else as their mean.
    """

    rows: Floats
    slopes: Floats
    """Each dialogue's (slope * turns, turns)."""
    total: Floats | None = None
    """The sum over all turns, where it is not that of the rows, as for DIST."""

    @classmethod
    def aligned(cls, rows: Floats, moments: Floats, run: Series, metric: Metric) -> Sums:
        """What `sum_dialogues` gave for the baseline, placed on the turns of `run`.

        The sums do not name their turns. A dialogue's are taken to be the run's, with or without
        its unscored ones, if that fits their number and spread. Any other dialogue is left out.
        """
        layout, dialogues = run.layout, run.layout.dialogues
        run_rows, run_moments = sum_dialogues(run, metric)
        counts_turns = metric.reduce is ratio and bool(np.all(run.tally.rows[:, 1] == 1))

        def fits(turns: Mask) -> Mask:
            count, spread = _rounds(layout, turns)
            fit = count == rows[:, 1] if counts_turns else (count > 0) == rows.any(axis=1)
            return np.asarray(fit & _agree(spread, moments[:, 1]))

        due = run.scored | run.unscored
        same = _agree(np.hstack([rows, moments]), np.hstack([run_rows, run_moments]))
        unchanged: Mask = np.asarray(same.all(axis=1))
        whole = fits(due) & ~unchanged
        added = run.unscored
        if counts_turns:
            # Leaving out a dialogue in which the run lacks some of the baseline's turns would hide
            # them. Which they are is unknown, so as many of its unscored turns stand for them.
            lacking, gaps = rows[:, 1] - run_rows[:, 1], _rounds(layout, run.unscored)[0]
            place = run.unscored.cumsum() - (gaps.cumsum() - gaps)[dialogues]
            whole |= (lacking > 0) & (lacking <= gaps)
            added = run.unscored & (place <= lacking[dialogues])
        known = (whole | fits(run.scored))[dialogues]
        if (due & known).sum() < MIN_COVERAGE * due.sum():
            raise Incomparable(f"the baseline file does not say which turns it scored: {REWRITE}")
        scored = known & (run.scored | (added & whole[dialogues]))

        rows, moments = snap(rows, run_rows), snap(moments, run_moments)
        count, turns = _rounds(layout, scored)[0], np.flatnonzero(scored)
        weights = np.where(count > 1, count, 0)
        estimates = rows[dialogues[turns]] / count[dialogues[turns], None]
        exact = scored & unchanged[dialogues]
        estimates[exact[turns]] = run.tally.select(exact).rows
        slopes = np.column_stack([ratio(moments) * weights, weights])
        return cls(Tally(turns, estimates), layout, scored, known & due & ~scored, rows, slopes)

    def separable(self, keep: Mask) -> Mask:
        """The turns of `keep` in those dialogues of which it has every scored turn."""
        dialogues = self.layout.dialogues
        return keep & ~np.isin(dialogues, dialogues[self.scored & ~keep])

    def by_cluster(self, quantity: Quantity, keep: Mask | None = None) -> ClusterStatistics | None:
        if quantity.counts_broken:  # an even spread has the fewest fatal turns that the sums allow
            return super().by_cluster(quantity, keep)
        kept = np.unique(self.layout.dialogues[self.scored if keep is None else keep])
        clusters = self.layout.dialogue_clusters
        rows = (self.slopes if quantity.drift else self.rows)[kept]
        if not rows.any():
            return None
        parts = sum_by(clusters[kept], rows, int(clusters.max()) + 1)
        if self.total is None or quantity.drift:
            return ClusterStatistics(parts.sum(axis=0), parts)
        if len(kept) < np.count_nonzero(self.rows.any(axis=1)):
            raise Incomparable(
                "a baseline file has it only for all its turns, and the run left some unscored"
            )
        return ClusterStatistics(self.total, parts)


def sum_dialogues(series: Series, metric: Metric) -> tuple[Floats, Floats]:
    """Each dialogue's statistics, and the moments (Sxy, Sxx) of its turns' values on their rounds.

    Distinct items add up only by cluster, so a cluster's then stand at its first dialogue.
    """
    layout, tally = series.layout, series.tally
    count = int(layout.dialogues.max()) + 1
    rows = sum_by(layout.dialogues[tally.turns], tally.rows, count)
    if tally.items is not None:
        firsts = np.unique(layout.dialogue_clusters, return_index=True)[1]
        rows[:, 0] = 0
        rows[firsts, 0] = sum_groups(tally, layout.clusters).parts[:, 0]
    found = dialogue_slopes(tally, layout, metric)
    slopes = np.zeros(count)
    slopes[layout.dialogues[found.turns]] = ratio(found.rows)
    sxx = _rounds(layout, series.scored)[1]
    return rows, np.column_stack([slopes * sxx, sxx])


def snap(stored: Floats, exact: Floats) -> Floats:
    """A file's figures, with the run's in their place where they differ only by rounding."""
    return np.where(_agree(stored, exact), exact, stored)


def _agree(first: Floats, second: Floats) -> Mask:
    return np.isclose(first, second, rtol=1e-10, atol=_ROUNDING)


def _rounds(layout: Layout, turns: Mask) -> tuple[Floats, Floats]:
    """How many of these turns each dialogue has, and their rounds' sum of squared deviations."""
    rounds = layout.rounds[turns].astype(np.float64)
    powers = np.column_stack([np.ones_like(rounds), rounds, rounds**2])
    count, sums, squares = sum_by(
        layout.dialogues[turns], powers, int(layout.dialogues.max()) + 1
    ).T
    return count, squares - sums**2 / np.maximum(count, 1)
