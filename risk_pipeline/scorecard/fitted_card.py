"""The fitted card. Its whole points are the one route to its score and probability."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.outcomes import Model
from risk_pipeline.core.scale import Scale
from risk_pipeline.models.shared.newton import Logistic
from risk_pipeline.scorecard.bins import Bins, Cuts
from risk_pipeline.scorecard.card_file import BASE
from risk_pipeline.scorecard.reason_codes import Ranked, ReasonCodes
from risk_pipeline.scorecard.two_way import TwoWay
from risk_pipeline.workflow.sections.scores import Reasons

TABLE_COLUMNS = ["column", "bin", "rows", "share", "good", "bad", "bad_rate", "woe", "iv", "points"]
BLOCK_ROWS = 1 << 17  # a column's block stays in the processor's cache while it meets every edge


class PointsModel(Model):
    """A model whose score is a sum of whole points: one card, or a card for each segment."""

    scale: Scale
    unit = "points lost against the best bin"

    @property
    def cards(self) -> dict[str, "Card"]:
        """By the segment's name, which is empty where there is one card."""
        raise NotImplementedError

    def by_card(self, table_of: Callable[["Card"], pd.DataFrame]) -> pd.DataFrame:
        """The cards' tables as one, which begins with the column `segment` if there are segments."""
        if "" in self.cards:
            return table_of(self.cards[""])
        tables = {name: table_of(card) for name, card in self.cards.items()}
        return pd.concat(tables, names=["segment"]).reset_index("segment").reset_index(drop=True)

    def cuts_by_column(self) -> dict[str, Cuts]:
        """Some bins for each of `columns`. They tell whether it holds categories, and which."""
        return {name: bins.cuts for card in self.cards.values() for name, bins in card.bins.by_column.items()}

    def points(self, X: pd.DataFrame) -> np.ndarray:
        raise NotImplementedError

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return self.scale.probability(self.points(X))

    def table(self, fills: dict[str, float] | None = None) -> pd.DataFrame:
        """The printed card: the base points, then a line for each bin.

        Where an earlier step `fills` a column's missing values, its missing bin shows what such a row really gets.
        """
        raise NotImplementedError

    @cached_property
    def lines(self) -> pd.DataFrame:
        """What names each line of `table`, and its points. Monitoring asks for them for every month."""
        return self.table().filter(["segment", "column", "bin", "points"])

    def tally(self, X: pd.DataFrame, weight: np.ndarray) -> np.ndarray:
        """The weight of these rows on each line of `table`."""
        raise NotImplementedError

    def shifted(self, points: int) -> Self:
        """The same model with this many points added to every score."""
        raise NotImplementedError


@dataclass(frozen=True)
class Card(PointsModel, tag="card"):
    columns: list[str]
    bins: Bins
    bin_points: dict[str, np.ndarray]
    base_points: int
    scale: Scale
    regression: Logistic  # on WOE: the points were rounded from it, or a joint fit began at it; it never scores
    tables: list[TwoWay] = field(default_factory=list, kw_only=True)
    words: dict[str, str] = field(default_factory=dict, kw_only=True)  # what automatic features mean, for reasons
    method: str = field(default="woe", kw_only=True)  # or joint, or imported

    @property
    def cards(self) -> dict[str, "Card"]:
        return {"": self}

    @property
    def safer(self) -> int:
        """1 if more points are safer, and -1 if they are riskier."""
        return 1 if self.scale.higher_is == "safer" else -1

    def index(self, X: pd.DataFrame | Mapping[str, pd.Series]) -> dict[str, np.ndarray]:
        """Each value's bin, by column."""
        return {name: self.bins.by_column[name].cuts.index(X[name]) for name in self.columns}

    def column_points(self, X: pd.DataFrame) -> np.ndarray:
        """Rows by `columns`: each value's points. With `base_points`, a row's sum is its score.

        A two-way table's points go to the first of its columns that is on the risky side.
        """
        points, index = np.empty((len(X), len(self.columns)), dtype=np.int64, order="F"), self.index(X)
        for position, name in enumerate(self.columns):
            points[:, position] = self.bin_points[name].take(index[name], mode="clip")
        for table in self.tables:
            (first, side), (second, _) = table.risky.items()
            positions = np.where(side[index[first]], self.columns.index(first), self.columns.index(second))
            points[np.arange(len(X)), positions] += table.points * table.holds(index)
        return points

    def points(self, X: pd.DataFrame) -> np.ndarray:
        total = np.full(len(X), self.base_points, dtype=np.int64)
        columns = {name: X[name] for name in self.columns}

        def add(first: int) -> None:
            rows = slice(first, first + BLOCK_ROWS)
            index = self.index(columns if len(X) <= BLOCK_ROWS else {n: c.iloc[rows] for n, c in columns.items()})
            for name, bins in index.items():
                total[rows] += self.bin_points[name].take(bins, mode="clip")
            for table in self.tables:
                total[rows] += table.holds(index) * np.int32(table.points)

        in_threads(add, range(0, len(X), BLOCK_ROWS))
        return total

    def references(self, against: str) -> dict[str, int]:
        """The points that each column's reasons are measured from: its `best` bin's, or its `average`."""
        found = {}
        for name, bins in self.bins.by_column.items():
            points = self.bin_points[name]
            best = self.safer * (self.safer * points[bins.can_be_best]).max()
            found[name] = round(best if against == "best" else np.average(points, weights=bins.good + bins.bad))
        return found

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        """Points lost against each column's best bin."""
        best = self.references("best")
        return ((np.array([best[name] for name in self.columns]) - self.column_points(X)) * self.safer).astype(float)

    def reason_codes(self, settings: Reasons) -> ReasonCodes:
        if (key := settings.model_dump_json()) not in self._reason_codes:
            self._reason_codes[key] = ReasonCodes(self, settings)
        return self._reason_codes[key]

    def own_reasons(self, X: pd.DataFrame, settings: Reasons) -> Ranked | None:
        """A card of format 1 leaves its reasons to the general route, as it always did."""
        is_old = any(bins.thin is None for bins in self.bins.by_column.values())
        return None if is_old else self.reason_codes(settings).of(self.index(X), len(X))

    def importances(self) -> dict[str, float]:
        """The mean distance of a training row's points from the column's mean."""
        spreads = {}
        for name, column in self.bins.by_column.items():
            points, rows = self.bin_points[name], column.good + column.bad
            spreads[name] = float(np.average(np.abs(points - np.average(points, weights=rows)), weights=rows))
        return spreads

    def table(self, fills: dict[str, float] | None = None) -> pd.DataFrame:
        tables = [pd.DataFrame({"column": [BASE], "bin": ["Every row"], "points": [self.base_points]})]
        for name, bins in self.bins.by_column.items():
            table = bins.table().assign(column=name, points=self.bin_points[name])
            if fills and name in fills:
                [home] = bins.cuts.index(pd.Series([fills[name]]))
                for figure in ("woe", "points"):
                    table.loc[bins.cuts.missing, figure] = table.at[home, figure]
            tables.append(table)
        tables += [table.table(self.bins) for table in self.tables]
        return pd.concat(tables, ignore_index=True).reindex(columns=TABLE_COLUMNS)

    def tally(self, X: pd.DataFrame, weight: np.ndarray) -> np.ndarray:
        index = self.index(X)
        ones = [np.bincount(index[name], weight, len(self.bin_points[name])) for name in self.bins.by_column]
        return np.concatenate([[weight.sum()], *ones, *(np.bincount(~t.holds(index), weight, 2) for t in self.tables)])

    def shifted(self, points: int) -> Self:
        return replace(self, base_points=self.base_points + points)

    def coefficients(self) -> pd.DataFrame:
        """The regression of the log-odds of bad on WOE, with Wald tests. An imported card has none."""
        values, errors = self.regression.parameters, self.regression.errors
        z = values / np.where(errors > 0, errors, np.nan)
        tests = {"standard_error": errors, "z": z, "p_value": [math.erfc(abs(each) / 2**0.5) for each in z]}
        iv = [np.nan, *self.bins.iv.values()]
        table = pd.DataFrame({"column": ["(intercept)", *self.columns], "coefficient": values, **tests, "iv": iv})
        return table.iloc[:0] if self.method == "imported" else table

    @cached_property
    def _reason_codes(self) -> dict[Any, ReasonCodes]:
        return {}
