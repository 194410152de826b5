"""Fitted bins, and the one rule that puts a value in a bin."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import level_key, twins
from risk_pipeline.errors import UserError
from risk_pipeline.names import suggestion
from risk_pipeline.scorecard.card_file import MISSING, OTHER

SMALL_SHARE = 0.05  # of the rows; a bin with less must show that it is safer than average


def written(number: float) -> str:
    """The shortest text that reads back as exactly this number."""
    number = float(number) + 0.0
    return np.format_float_positional(number, trim="-") if 1e-9 < abs(number) < 1 else repr(number).removesuffix(".0")


def limit(edge: float) -> tuple[str, bool]:
    """An edge in writing, and whether that number lies under it, as 20 does in an imported bin `(10, 20]`."""
    before = written(math.nextafter(edge, -math.inf))
    return (before, True) if len(before) < len(written(edge)) - 4 else (written(edge), False)


def written_interval(low: float, high: float) -> str:
    (first, is_out), (last, is_in) = limit(low), limit(high)
    return f"{'(' if is_out or low == -math.inf else '['}{first}, {last}{']' if is_in else ')'}"


def _quoted(level: str) -> str:
    return json.dumps(level, ensure_ascii=False) if set(level) & set(',{}"') else level


@dataclass(frozen=True)
class Cuts(Stored, tag="cuts"):
    """A column's bins, in order: intervals, special values, missing; or groups, other, missing."""

    edges: list[float] = field(default_factory=list)  # a value on an edge is in the upper bin
    specials: list[float] = field(default_factory=list)
    groups: list[list[str]] | None = None  # None for a column of numbers

    @property
    def regular(self) -> int:
        """The number of intervals or groups."""
        return len(self.edges) + 1 if self.groups is None else len(self.groups)

    @property
    def missing(self) -> int:
        """The position of the last bin."""
        return self.regular + (len(self.specials) if self.groups is None else 1)

    def labels(self) -> list[str]:
        if self.groups is not None:
            return [*(f"{{{', '.join(map(_quoted, group))}}}" for group in self.groups), OTHER, MISSING]
        intervals = [written_interval(*ends) for ends in pairwise([-math.inf, *self.edges, math.inf])]
        return [*intervals, *(f"Special {written(value)}" for value in self.specials), MISSING]

    def find(self, name: str, key: str, rare: Iterable[str] = ()) -> int:
        """The bin that a user names by its label, by a value in it, or as `missing` or `other`. `key` is for errors.

        `rare` may hold further categories that exist, and so lie in the bin for others.
        """
        named = {level_key(label): at for at, label in enumerate(self.labels())}
        named |= {} if self.groups is None else dict.fromkeys(["other", *map(level_key, rare)], self.regular)
        named |= self._group_of
        if level_key(name) in named:
            return named[level_key(name)]
        if self.groups is not None:
            choices = [*(level for group in self.groups for level in group), "missing", "other"]
            raise UserError(f"{key}: no bin holds '{name}'. {suggestion(name, choices)}")
        try:
            return int(self.index(pd.Series([float(name)]))[0])
        except ValueError:
            raise UserError(f"{key}: '{name}' names no bin. Write `missing`, or a number that is in the bin.") from None

    def index(self, column: pd.Series) -> np.ndarray:
        """Each value's bin."""
        if self.groups is not None:
            found = [self._group_of.get(level_key(level), self.regular) for level in column.array.categories]
            return np.array([*found, self.missing], dtype=self._index_type)[column.array.codes]
        values = column.to_numpy(np.float64)
        index = np.zeros(len(values), dtype=self._index_type)
        for edge, twin in zip(self.edges, self.edge_twins, strict=True):
            index += (values >= edge).view(np.uint8)
            if twin < edge:
                index += (values == twin).view(np.uint8)
        for position, special in enumerate(self.special_forms, self.regular):
            for form in special:
                index[values == form] = position
        index[~np.isfinite(values)] = self.missing
        return index

    @cached_property
    def edge_twins(self) -> list[float]:
        return twins(self.edges).tolist()

    @cached_property
    def special_forms(self) -> list[list[float]]:
        """Each special value, with its twin where that differs."""
        return [sorted({value, *twins([value]).tolist()}) for value in self.specials]

    @cached_property
    def _group_of(self) -> dict[str, int]:
        return {level_key(level): at for at, group in enumerate(self.groups or []) for level in group}

    @property
    def _index_type(self) -> np.dtype:
        return np.min_scalar_type(self.missing)


@dataclass(frozen=True)
class ColumnBins(Stored, tag="column_bins"):
    cuts: Cuts
    good: np.ndarray  # the weight of training rows, by bin
    bad: np.ndarray
    woe: np.ndarray  # ln(share of good / share of bad)
    trend: str
    held_out_iv: float | None = None  # for a column of many categories, whose own IV flatters it
    thin: np.ndarray | None = None  # the bins with too few rows to be trusted; format 1 did not record them

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What several stages need to know of the training rows. It is never stored."""
        return {}

    @property
    def can_be_best(self) -> np.ndarray:
        """The bins that reasons may be measured from. A few missing or special values are no example to follow."""
        rows = self.good + self.bad
        if self.thin is None:
            return np.ones(len(rows), bool)
        usual = (np.arange(len(rows)) < self.cuts.regular) | (rows >= SMALL_SHARE * rows.sum())
        return found if (found := usual & ~self.thin).any() else rows == rows.max()

    @property
    def iv_by_bin(self) -> np.ndarray:
        return (self.good / self.good.sum() - self.bad / self.bad.sum()) * self.woe + 0.0

    @property
    def iv(self) -> float:
        """The information value by which the column is judged."""
        return float(self.iv_by_bin.sum()) if self.held_out_iv is None else self.held_out_iv

    @property
    def degrees(self) -> int:
        """How many rates the WOE took from its rows. Levels were grouped by theirs, so each level counts."""
        if self.held_out_iv is not None:  # its WOE comes from other folds
            return 1
        joined = sum(len(group) - 1 for group in self.cuts.groups or []) * (self.trend != "fixed")
        return int(np.count_nonzero(self.good + self.bad)) + joined - 1

    def table(self) -> pd.DataFrame:
        rows = self.good + self.bad
        counts = {"rows": rows, "share": rows / rows.sum(), "good": self.good, "bad": self.bad}
        bad_rate = self.bad / np.where(rows > 0, rows, np.nan)
        figures = {"bad_rate": bad_rate, "woe": self.woe, "iv": self.iv_by_bin}
        return pd.DataFrame({"bin": self.cuts.labels(), **counts, **figures})


@dataclass(frozen=True)
class Bins(Stored, tag="bins"):
    """The bins of several columns. Methods take typed columns, by name."""

    by_column: dict[str, ColumnBins]

    @property
    def columns(self) -> list[str]:
        return list(self.by_column)

    @property
    def iv(self) -> dict[str, float]:
        return {name: bins.iv for name, bins in self.by_column.items()}

    def keep(self, columns: list[str]) -> "Bins":
        return Bins({name: self.by_column[name] for name in columns})

    def indices(self, X: pd.DataFrame) -> np.ndarray:
        """Rows by `columns`: each value's bin."""
        indices = np.empty((len(X), len(self.by_column)), dtype=np.int16, order="F")
        for position, (name, bins) in enumerate(self.by_column.items()):
            indices[:, position] = bins.cuts.index(X[name])
        return indices

    def woe(self, X: pd.DataFrame) -> np.ndarray:
        """Rows by `columns`: each value's weight of evidence."""
        woe = np.empty((len(X), len(self.by_column)), order="F")
        for position, (name, bins) in enumerate(self.by_column.items()):
            bins.woe.take(bins.cuts.index(X[name]), out=woe[:, position], mode="clip")
        return woe

    def table(self) -> pd.DataFrame:
        tables = {name: bins.table() for name, bins in self.by_column.items()}
        return pd.concat(tables, names=["column"]).reset_index("column").reset_index(drop=True)
