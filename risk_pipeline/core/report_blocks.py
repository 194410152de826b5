"""What a step has to show, as plain data. The report and Dagster's UI draw it."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from risk_pipeline.core.stored import Stored

HEADINGS = {"gini": "Gini", "cutoff": "cut-off"} | {
    word: word.upper() for word in ("woe", "iv", "auc", "psi", "ks", "f1")
}


def heading(key: str) -> str:
    """A key such as `early_auc` in words."""
    return " ".join(HEADINGS.get(word, word) for word in key.split("_"))


@dataclass(frozen=True)
class Table(Stored, tag="table"):
    title: str
    frame: pd.DataFrame  # the index is not shown
    note: str = ""
    percent: list[str] = field(default_factory=list)  # columns that hold shares
    fold: bool | None = None  # True shows only its title until it is opened, False all rows; by default the first few

    @property
    def may_fold(self) -> bool:
        return self.fold is not False and self.title != "The card"


@dataclass(frozen=True)
class Chart(Stored, tag="chart"):
    """Columns `y` against column `x`; the column names label the axes and the legend.

    `bins` draws y[0] as bars and y[1] as a line on its own axis. In a `heat` map `x` names the rows and `y`
    the columns. `ranking` is horizontal bars, and `intervals` horizontal points with `low` and `high`.
    """

    title: str
    kind: Literal["line", "bar", "ranking", "intervals", "scatter", "bins", "heat"]
    frame: pd.DataFrame
    x: str
    y: list[str]
    note: str = ""
    series: str | None = None  # a column whose values each get a line or a colour
    low: str | None = None  # columns that bound y[0]
    high: str | None = None
    diagonal: bool = False
    percent: list[str] = field(default_factory=list)
    limits: list[float] = field(default_factory=list)  # values of y to mark with a dashed line


@dataclass(frozen=True)
class Note(Stored, tag="note"):
    """A sentence. A warning also reaches the command's output and the top of the report."""

    text: str
    warning: bool = False


ReportBlock = Table | Chart | Note
