"""Typed columns as a standardised matrix without gaps, for models that need plain numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import is_category

RARE = 0.002  # a level, gap or special value with less of the weight gets no flag
KNOTS = 65  # quantiles that describe a column for `normal`


@dataclass(frozen=True)
class Block(Stored, tag="block"):
    """One column's outputs: its number, unless it is a category or constant, and then its flags."""

    column: str
    knots: np.ndarray  # the number is the broken line through (knots, heights), flat beyond its ends
    heights: np.ndarray
    fill: float  # the number of a gap or a special value
    special: np.ndarray
    flags: np.ndarray  # category codes, special values, and NaN for the gap
    names: list[str]

    @property
    def has_number(self) -> bool:
        return len(self.knots) > 0

    def write(self, column: pd.Series, out: np.ndarray) -> None:
        values = _values(column)
        if self.has_number:
            if len(self.knots) == 2:  # a straight line needs no search, and is five times as fast
                (low, high), (bottom, top) = self.knots, self.heights
                out[:, 0] = (values.clip(low, high) - low) * ((top - bottom) / (high - low)) + bottom
            else:
                out[:, 0] = np.interp(values, self.knots, self.heights)
            for absent in (np.nan, *self.special):
                out[_equal(values, absent), 0] = self.fill
        for position, flag in enumerate(self.flags, self.has_number):
            out[:, position] = _equal(values, flag)


@dataclass(frozen=True)
class Design(Stored, tag="design"):
    blocks: list[Block]
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, sample: Sample, levels: int = 20, normal: bool = False, tail: float = 0.005) -> "Design":
        """Every output gets a weighted mean of 0 and deviation of 1 on these rows.

        A number is clipped at `tail` of either end, and with `normal` replaced by the normal score of its
        rank. Gaps and special values take the median and a flag. A category's commonest `levels` get flags.
        """
        blocks, centres, scales = [], [np.empty(0)], [np.empty(0)]
        weight = sample.weight / sample.weight.sum()
        for name, column in sample.X.items():
            block = _block(column, weight, sample.special_values.get(name, []), levels, normal, tail)
            raw = np.empty((len(column), len(block.names)), order="F")
            block.write(column, raw)
            blocks.append(block)
            centres.append(weight @ raw)
            scales.append(np.sqrt(weight @ (raw - centres[-1]) ** 2))
        return cls(blocks, np.concatenate(centres), np.concatenate(scales))

    @property
    def columns(self) -> list[str]:
        return [block.column for block in self.blocks]

    @property
    def names(self) -> list[str]:
        """Each output's name, such as `income`, `income is missing` or `purpose = car`."""
        return [name for block in self.blocks for name in block.names]

    @property
    def source(self) -> np.ndarray:
        """For each output, the position in `columns` of the column that it comes from."""
        return np.repeat(np.arange(len(self.blocks)), [len(block.names) for block in self.blocks])

    @property
    def is_flag(self) -> np.ndarray:
        return np.array([at >= b.has_number for b in self.blocks for at in range(len(b.names))], dtype=bool)

    def apply(self, X: pd.DataFrame, dtype: type = np.float64) -> np.ndarray:
        """Rows × outputs, column-major."""
        out: np.ndarray = np.empty((len(X), len(self.centre)), dtype, order="F")
        start = 0
        for block in self.blocks:
            own = slice(start, start := start + len(block.names))
            block.write(X[block.column], out[:, own])
        out -= self.centre
        out /= self.scale
        return out

    def by_column(self, values: np.ndarray) -> np.ndarray:
        """Add up figures of the outputs (the last axis), such as contributions, for each of `columns`."""
        sums = np.zeros((*values.shape[:-1], len(self.blocks)), order="F")
        for output, column in enumerate(self.source):
            sums[..., column] += values[..., output]
        return sums


def _values(column: pd.Series) -> np.ndarray:
    if is_category(column):
        return np.where(column.array.codes < 0, np.nan, column.array.codes)
    return column.to_numpy(np.float64)


def _equal(values: np.ndarray, flag: float) -> np.ndarray:
    return np.isnan(values) if np.isnan(flag) else values == flag


def _block(
    column: pd.Series, weight: np.ndarray, special: Sequence[float], levels: int, normal: bool, tail: float
) -> Block:
    values, name = _values(column), str(column.name)
    codes = np.unique(np.array(special, dtype=np.float64 if is_category(column) else column.dtype))
    ordinary = ~np.isnan(values) & (weight > 0)
    if is_category(column):
        shares = np.bincount(values[ordinary].astype(int), weight[ordinary])
        commonest = np.sort(np.argsort(-shares, kind="stable")[:levels])
        labels = {float(code): f"{name} = {column.cat.categories[code]}" for code in commonest}
        ordinary[:] = False
    else:
        labels = {float(code): f"{name} = {code:g}" for code in codes}
        ordinary &= ~np.isin(values, codes)
    labels[np.nan] = f"{name} is missing"
    flags = [flag for flag in labels if RARE <= weight @ _equal(values, flag) <= 1 - RARE]
    knots, heights, fill = _line(values[ordinary], weight[ordinary], normal, tail)
    if len(flags) == 2 and not len(knots) and np.isclose(sum(weight @ _equal(values, f) for f in flags), 1):
        flags = flags[:1]  # the second would mirror the first
    names = [name] * bool(len(knots)) + [labels[flag] for flag in flags]
    return Block(name, knots, heights, fill, codes.astype(np.float64), np.array(flags, dtype=np.float64), names)


def _line(values: np.ndarray, weight: np.ndarray, normal: bool, tail: float) -> tuple[np.ndarray, np.ndarray, float]:
    distinct, position = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return np.empty(0), np.empty(0), 0.0
    share = np.bincount(position, weight) / weight.sum()
    upto = share.cumsum()
    at = np.unique(np.searchsorted(upto, np.linspace(tail, 1 - tail, KNOTS if normal else 2) - 1e-12))
    if len(at) < 2:  # nearly constant: the rare values are all that it has to say
        at = np.array([0, len(distinct) - 1])
    ranks = np.clip(upto - share / 2, 1e-9, 1 - 1e-9)[at]
    heights = np.array([NormalDist().inv_cdf(rank) for rank in ranks] if normal else [0.0, 1.0])
    median = distinct[np.searchsorted(upto, 0.5 - 1e-12)]
    return distinct[at], heights, float(np.interp(median, distinct[at], heights))
