"""What the joint fit may do with one column's points, and what it expects of them before it sees the rows."""

from dataclasses import dataclass

import numpy as np

from risk_pipeline.scorecard.bins import ColumnBins

# Prior variances, in log-odds.
LEVEL = 100.0  # of a shift of all bins, which the intercept undoes
WOE_SLOPE = 0.1  # of the multiple of WOE
STRAIGHT = 0.3  # of an even rise over all the rows
BEND = 0.03  # of a random walk from the first bin to the last
CATEGORY = 0.045  # of a group of categories, by itself
ASIDE, ASIDE_SLOPE = 0.3, 0.3  # of a missing, special or other bin by itself, and of the multiple of their WOE


@dataclass(frozen=True)
class Term:
    """A column's log-odds of bad, by bin, are `basis` times its parameters.

    A parameter is the step from one bin to the next, in the direction that the bad rate takes, or the level of a
    missing, special or other bin. Steps cannot be negative, so the column keeps its trend.
    """

    bins: ColumnBins
    is_rigid: bool  # the modeller merged or neutralised bins, so the points stay a multiple of WOE
    basis: np.ndarray
    is_step: np.ndarray
    smooth: np.ndarray  # the part of the prior covariance that does not depend on the WOE

    @classmethod
    def of(cls, bins: ColumnBins, is_rigid: bool) -> "Term":
        size, regular = len(bins.woe), bins.cuts.regular
        if is_rigid or not regular:
            return cls(bins, True, -bins.woe[:, None], np.ones(1, bool), 1e-3 * np.eye(size))
        share, direction = _shares(bins), np.where(np.diff(bins.woe[:regular]) > 0, -1, 1)
        steps, aside = np.zeros((size, regular - 1)), np.eye(size)[:, regular:]
        steps[:regular] = np.tri(regular, regular - 1, -1)
        steps[:regular] -= share @ steps[:regular]
        smooth = ASIDE * aside @ aside.T
        if bins.cuts.groups is None or bins.held_out_iv is not None:
            distance = ((share[1:] + share[:-1]) / 2 + 1 / max(regular - 1, 1)) / 2
            straight = steps @ (distance * direction)
            smooth += BEND * (steps * distance) @ steps.T + STRAIGHT * np.outer(straight, straight)
        else:
            smooth += CATEGORY * np.eye(size)
        return cls(bins, False, np.hstack([steps * direction, aside]), np.arange(size - 1) < regular - 1, smooth)

    @property
    def thin(self) -> np.ndarray:
        return np.asarray(self.bins.thin, bool)

    def covariance(self, woe: np.ndarray, freedom: float | np.ndarray) -> np.ndarray:
        """The prior: log-odds are near a multiple of WOE, and neighbours are near each other.

        `freedom` scales how far they may stray.
        """
        if self.is_rigid:
            return LEVEL + self.smooth + np.outer(woe, woe)
        regular = self.bins.cuts.regular
        aside = (woe - _shares(self.bins) @ woe[:regular]) * (np.arange(len(woe)) >= regular)
        return LEVEL + freedom * self.smooth + WOE_SLOPE * np.outer(woe, woe) + ASIDE_SLOPE * np.outer(aside, aside)

    def settled(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """Log-odds under the rules for thin and empty bins, with 0 for the average row; and what was taken off all."""
        woe, rows = self.bins.woe, self.bins.good + self.bins.bad
        if self.is_rigid:
            return values, 0.0
        share, centred = rows / rows.sum(), woe - np.average(woe, weights=rows)
        slope = share @ (centred * values) / max(share @ centred**2, 1e-12)
        level = float(share @ (values - slope * woe))
        values = values - level
        values = np.where(self.thin, values.clip(0), values)
        return np.where(rows > 0, values, (woe < 0) * max(values[rows > 0].max(), 0)), level


def _shares(bins: ColumnBins) -> np.ndarray:
    rows = (bins.good + bins.bad)[: bins.cuts.regular]
    rows = rows + 1e-4 * rows.sum() + 1e-12  # a modeller's bin may be empty
    return rows / rows.sum()
