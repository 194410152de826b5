"""Labelled rows, as every fit step takes them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import pandas as pd

from risk_pipeline.core.folds import stratified_folds
from risk_pipeline.core.scale import Scale
from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import Types


@dataclass(frozen=True)
class Origin(Stored, tag="origin"):
    """Where a column comes from."""

    kind: Literal["own", "derived", "calendar", "encoding", "history", "label_history"] = "own"
    inputs: tuple[str, ...] = ()  # the columns that it is made from
    entity: str | None = None
    words: str = ""  # its meaning for a reader, such as "payments of the card in 7 days"
    raises_risk: bool = False  # more of it can never mean less risk
    statistic: str = ""  # a history feature's statistic, such as "count", by which its reason is worded
    of: str = ""  # the column or entity that the statistic is of
    window: str = ""  # as "7d"; empty for all the past

    @property
    def is_history(self) -> bool:
        return self.kind in ("history", "label_history")


@dataclass(frozen=True)
class Sample:
    X: pd.DataFrame  # as `Types.impose` gives it
    y: np.ndarray  # int8: 1 bad, 0 good
    weight: np.ndarray
    origins: dict[str, Origin]  # has every column of X
    time: np.ndarray | None = None  # datetime64[us] on the workflow's clock; rows are in time order
    client: np.ndarray | None = None  # codes of the first entity, -1 for nobody
    group: np.ndarray | None = None  # without time: rows of one code stay on one side of any split
    grade: np.ndarray | None = None  # positions in `grades`
    context: pd.DataFrame | None = None  # never inputs: id, amount, entity keys, protected columns
    gap: timedelta = timedelta(0)  # the least time from a training row to a row that the model scores
    amount: str | None = None  # the name of the workflow's money column
    grades: list[str] = field(default_factory=list)
    special_values: dict[str, list[float]] = field(default_factory=dict)  # by column
    fills: dict[str, float] = field(default_factory=dict)  # the number that an earlier step puts in a column's gaps
    stages: list[list[str]] = field(default_factory=list)
    scale: Scale = field(default_factory=Scale)
    seed: int = 0
    counts_rows: bool = False  # a weight counts identical rows; otherwise it is a sampling weight, and no evidence
    scoring_X: pd.DataFrame | None = None  # later rows without labels, only for a step that asks for them

    @classmethod
    def of(cls, frame: pd.DataFrame, y: Any, weight: Any = None, **fields: Any) -> "Sample":
        """A sample from any data frame, for notebooks and tests."""
        weights = np.ones(len(frame)) if weight is None else np.asarray(weight, dtype=np.float64)
        origins = dict.fromkeys(frame.columns, Origin()) | fields.pop("origins", {})
        return cls(Types.fit(frame).impose(frame), np.asarray(y, dtype=np.int8), weights, origins, **fields)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def columns(self) -> list[str]:
        return list(self.X.columns)

    def keep(self, columns: Iterable[str]) -> "Sample":
        return replace(self, X=self.X[list(columns)])

    def take(self, rows: np.ndarray) -> "Sample":
        """The rows at these positions, or under this mask."""
        taken: dict[str, Any] = {}
        for name in ("X", "y", "weight", "time", "client", "group", "grade", "context"):
            value = getattr(self, name)
            if isinstance(value, pd.DataFrame):
                taken[name] = value.iloc[rows].reset_index(drop=True)
            elif value is not None:
                taken[name] = value[rows]
        return replace(self, **taken)

    def folds(self, count: int) -> np.ndarray:
        """Each row's fold: stratified, with a group's rows together. It does not look at time."""
        return stratified_folds(self.y if self.grade is None else self.grade, self.group, count, self.seed)

    def held_out(self, share: float = 0.2) -> np.ndarray:
        """A mask of rows to validate on: the latest, or without time a stratified share."""
        if self.time is not None:
            latest = self.time >= self.time[int(len(self) * (1 - share))]
            if len(np.unique(self.y[latest])) == len(np.unique(self.y[~latest])) == 2:
                return latest
        return self.folds(round(1 / share)) == 0
