"""What fit steps return. All of it is `Stored`, so each can be an asset."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import ReportBlock
from risk_pipeline.core.stored import Stored


class Model(Stored):
    """A fitted model. Methods take typed columns, by name, and treat each row on its own."""

    columns: list[str]  # the columns that it reads
    calibrated = False  # True keeps the pipeline from calibrating it
    unit = "the model's own contributions"  # what `contributions` gives, in a reader's words

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        """The probability of bad, as float64."""
        raise NotImplementedError

    def points(self, X: pd.DataFrame) -> np.ndarray | None:
        """A card's summed whole points. Any other model's points come from its probability."""
        return None

    def details(self, X: pd.DataFrame) -> dict[str, Any]:
        """Further columns for the scores table, such as each grade's probability."""
        return {}

    def probability_and_details(self, X: pd.DataFrame) -> tuple[np.ndarray, dict[str, Any]]:
        """A model whose details come from its prediction defines this in place of `details`, and so predicts once."""
        return self.probability(X), self.details(X)

    def contributions(self, X: pd.DataFrame) -> np.ndarray | None:
        """Rows by `columns`: how far each value pushes the row towards bad. Reasons are the largest."""
        return None

    def own_reasons(
        self, X: pd.DataFrame, settings: Any
    ) -> tuple[np.ndarray, np.ndarray, list[tuple[str, str]]] | None:
        """For a model that words its reasons itself: rows by candidates twice, as each one's push towards bad and as
        its position in the list of (code, text) that comes last. `settings` is the workflow's `reasons`."""
        return None

    def importances(self) -> dict[str, float]:
        return {}


class Transform(Stored):
    """A fitted change of values, such as an imputer, that later steps and scoring both apply."""

    columns: list[str]  # the columns that it reads

    def apply(self, X: pd.DataFrame) -> pd.DataFrame:
        """X with some columns' values replaced; other columns pass through."""
        raise NotImplementedError

    def fills(self) -> dict[str, float]:
        """The one number that goes into each column's gaps, where there is one."""
        return {}


@dataclass(frozen=True)
class Selection(Stored, tag="selection"):
    """The result of `select(sample, settings)`."""

    verdicts: pd.DataFrame  # a row for every column: column, the step's figures, kept, reason
    blocks: list[ReportBlock] = field(default_factory=list)
    rows: np.ndarray | None = None  # a mask of the training rows that later steps keep
    transform: Transform | None = None
    stop: str | None = None  # why the run must not go on

    @property
    def kept(self) -> list[str]:
        return list(compress(self.verdicts["column"].tolist(), self.verdicts["kept"].tolist()))

    @classmethod
    def dropping(
        cls, columns: list[str], reasons: dict[str, str], figures: dict[str, Any] | None = None, **fields: Any
    ) -> "Selection":
        """Drop the columns that have a reason. Each of `figures` holds one value a column."""
        verdicts = {
            "column": pd.array(columns, dtype="str"),
            **(figures or {}),
            "kept": np.array([column not in reasons for column in columns], dtype=bool),
            "reason": pd.array([reasons.get(column, "passed") for column in columns], dtype="str"),
        }
        return cls(pd.DataFrame(verdicts), **fields)


@dataclass(frozen=True)
class Part(Stored, tag="part"):
    """The result of `fit_part(name, sample, settings, earlier)`: bins, balanced sets, a member, a stage."""

    state: Any = None  # anything storable, for later parts and the model
    blocks: list[ReportBlock] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)  # JSON values, for metrics.json
    summary: str = ""  # one line for its asset, such as "4 clusters of 7,310 good rows"


@dataclass(frozen=True)
class Fitted(Stored, tag="fitted"):
    """The result of `fit(sample, settings, earlier)`."""

    model: Model
    # For each training row, the probability from a fit that did not see it, or NaN. The pipeline calibrates
    # the model on these (unless it is a card) and chooses the cut-off on them. Without them it cross-validates.
    held_out: np.ndarray | None = None
    blocks: list[ReportBlock] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)  # JSON values, for metrics.json
    rivals: dict[str, Model] = field(default_factory=dict)  # members and baselines to judge beside it
    rivals_held_out: dict[str, np.ndarray] = field(default_factory=dict)  # like `held_out`, for their cut-offs
    summary: str = ""  # one line for its asset, after the count of columns
