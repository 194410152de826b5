"""Inputs that trees would need many splits to follow: ratios, and summaries of like columns, such as monthly bills."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

RATIO_COLUMNS, RATIO_FAMILIES, MOST_FAMILIES = 10, 3, 10
SUMMARIES = 3  # of a family: its mean, its highest value and its range
KIN, LIKE_SIZE = 0.2, 2  # a family's columns have this rank correlation, and usual sizes within this factor
SAMPLE_ROWS, MOST_COLUMNS = 5000, 100


@dataclass(frozen=True)
class FurtherInputs:
    """They follow the columns: first the summaries of each family, and then the ratios, which may be of those too."""

    families: list[list[int]] = field(default_factory=list)  # of positions
    ratios: list[tuple[int, int]] = field(default_factory=list)

    @classmethod
    def of(cls, values: np.ndarray, numbers: list[int]) -> Self:
        """From the columns at the positions of `numbers`, which has the most useful first."""
        families = _families(values[:: 1 + len(values) // SAMPLE_ROWS], numbers[:MOST_COLUMNS])[:MOST_FAMILIES]
        means = [values.shape[1] + SUMMARIES * at for at in range(min(len(families), RATIO_FAMILIES))]
        return cls(families, list(combinations([*means, *numbers][:RATIO_COLUMNS], 2)))

    def __len__(self) -> int:
        return SUMMARIES * len(self.families) + len(self.ratios)

    def added_to(self, values: np.ndarray) -> np.ndarray:
        """What is not finite is missing."""
        if not self:
            return values
        inputs = [*values.T]
        with np.errstate(all="ignore"):
            for family in self.families:
                own = values.T[family]
                highest, present = np.fmax.reduce(own), ~np.isnan(own)
                total = sum(np.where(present, own, 0))  # in turn, so that one row adds up as it does among many
                inputs += [total / present.sum(axis=0, dtype=own.dtype), highest, highest - np.fmin.reduce(own)]
            found = np.array([*inputs, *(inputs[above] / inputs[below] for above, below in self.ratios)])
        found[np.isinf(found)] = np.nan
        return found.T

    def by_column(self, figures: np.ndarray) -> np.ndarray:
        """Rows × inputs become rows × columns. An input's figure is shared evenly by those that it is made from."""
        width = figures.shape[1] - len(self)
        sources = [*(family for family in self.families for _ in range(SUMMARIES)), *map(list, self.ratios)]
        for at in reversed(range(len(self))):
            figures[:, sources[at]] += figures[:, [width + at]] / len(sources[at])
        return figures[:, :width]


def _families(values: np.ndarray, numbers: list[int]) -> list[list[int]]:
    """Each column joins the family to whose least related member it is closest."""
    frame = pd.DataFrame(values[:, numbers])
    size = np.log(frame.abs().where(frame != 0).median().to_numpy())
    kinship = frame.rank().corr().fillna(0).to_numpy() * (np.abs(size[:, None] - size) <= np.log(LIKE_SIZE))
    families: list[list[int]] = []
    for at, own in enumerate(kinship):
        closest = max(families, key=lambda family: own[family].min(), default=None)
        if closest and own[closest].min() > KIN:
            closest.append(at)
        else:
            families.append([at])
    return [[numbers[at] for at in family] for family in families if len(family) > 1]
