"""A two-way table: points that depend on the bins of two columns together."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from risk_pipeline.core.stored import Stored
from risk_pipeline.scorecard.bins import Bins, Cuts, written_interval
from risk_pipeline.scorecard.card_file import CROSS, OTHERWISE


@dataclass(frozen=True)
class TwoWay(Stored, tag="two_way"):
    """Each column's bins are split into a risky side and the rest. A row loses points when both of its values are on
    the risky side, or when either is. So a riskier value never earns points, whatever the other column holds."""

    risky: dict[str, np.ndarray]  # for each of the two columns, a mask of its bins
    both: bool
    points: int
    good: np.ndarray  # the weight of training rows that meet the condition, and of the rest
    bad: np.ndarray

    @property
    def name(self) -> str:
        return CROSS.join(self.risky)

    def holds(self, index: Mapping[str, np.ndarray]) -> np.ndarray:
        """A mask of the rows that meet the condition, from each column's bin numbers."""
        first, second = (side.take(index[name], mode="clip") for name, side in self.risky.items())
        return first & second if self.both else first | second

    def table(self, bins: Bins) -> pd.DataFrame:
        sides = ("; ".join(_labels(bins.by_column[name].cuts, side)) for name, side in self.risky.items())
        rows, condition = self.good + self.bad, (" AND " if self.both else " OR ").join(sides)
        counts = {"rows": rows, "share": rows / rows.sum(), "good": self.good, "bad": self.bad}
        figures = {"bad_rate": self.bad / np.where(rows > 0, rows, np.nan), "points": [self.points, 0]}
        return pd.DataFrame({"column": self.name, "bin": [condition, OTHERWISE], **counts, **figures})


def _labels(cuts: Cuts, side: np.ndarray) -> list[str]:
    """The labels of the marked bins, with neighbouring intervals as one."""
    intervals, ends, joined = cuts.regular * (cuts.groups is None), [-math.inf, *cuts.edges, math.inf], []
    for is_marked, run in groupby(range(intervals), side.__getitem__):
        if is_marked:
            places = list(run)
            joined.append(written_interval(ends[places[0]], ends[places[-1] + 1]))
    return joined + [label for at, label in enumerate(cuts.labels()) if side[at] and at >= intervals]
