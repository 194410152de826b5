"""Percentages, which one file writes as 14.47%, a data frame as 14.47 and a spreadsheet as 0.1447."""

import math

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import map_distinct
from risk_pipeline.inputs.kinds import Column, sample

SCALE = "scale of "  # begins the names of conventions that hold for one file only
ENOUGH = 20  # values, whose median then tells their scale
Sizes = tuple[float, float, float]


def magnitudes(column: Column) -> np.ndarray:
    """The sizes of up to about a thousand values, without zeros, which are the same in any unit."""
    sizes = np.abs(sample(column, 1000).to_numpy(zero_copy_only=False).astype(np.float64))
    return sizes[(sizes > 0) & np.isfinite(sizes)]


def sizes_of(values: np.ndarray) -> Sizes | None:
    """A small, a usual and a large value, rounded so that none is any row's own."""
    if not len(values):
        return None
    ordered = np.sort(values)
    low, usual, high = (float(f"{ordered[round(at * (len(values) - 1))]:.2g}") for at in (0.01, 0.5, 0.99))
    return low, usual, high


def is_within(size: float, sizes: Sizes) -> bool:
    return sizes[0] / 5 <= size <= sizes[2] * 2


def fitting_factors(values: np.ndarray, sizes: Sizes, other: float) -> list[float]:
    """Which of 1 and `other` bring these magnitudes within the sizes, the nearer first. If neither does, the nearer."""
    median, large = np.quantile(values, [0.5, 0.9])
    factors = sorted((1, other), key=lambda factor: abs(math.log(median * factor / sizes[1])))
    return [each for each in factors if is_within(median * each, sizes) and large * each <= sizes[2] * 2] or factors[:1]


def scaled(column: Column, factor: float) -> Column:
    """With the decimal point moved, so that 0.1447 becomes 14.47 and not 14.469999999999999."""
    if factor == 1:
        return column
    return map_distinct(column.cast(pa.string()).cast(pa.float64()), lambda value: float(f"{value * factor:.15g}"))
