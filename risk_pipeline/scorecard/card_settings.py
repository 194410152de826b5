from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from risk_pipeline.workflow.step import ModelSettings
from risk_pipeline.workflow.values import ColumnName, ColumnNames, Section

Trend = Literal["auto", "monotone", "rising", "falling", "peak", "valley"]


class Override(Section):
    """A modeller's decision on one column's bins."""

    edges: list[float] | None = Field(None, max_length=100)
    """The edges between the bins of a column of numbers. A value on an edge is in the upper bin."""
    groups: list[list[str]] | None = Field(None, min_length=1, max_length=100)
    """The bins of a column of categories. Those left out are in the bin for other categories."""
    order: list[str] | None = Field(None, min_length=1)
    """The order of a column's categories, so that only neighbours share a bin."""
    trend: Trend | None = None
    """How the bad rate must run from the lowest value to the highest."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.edges is not None or self.groups) and len(self.model_dump(exclude_none=True)) > 1:
            raise ValueError("`edges` or `groups` fix the bins, so they go with no other key. Keep one")
        if self.edges and sorted(set(self.edges)) != self.edges:
            raise ValueError("write the edges in rising order, each once")
        named = [level.strip().lower() for group in self.groups or [self.order or []] for level in group]
        if len(set(named)) < len(named) or "" in named or [] in (self.groups or []):
            raise ValueError("name each category once, and leave no name or group empty")
        return self


class Binning(Section):
    """How each column is cut into bins."""

    method: Literal["optimal", "tree"] = "optimal"
    """The bins with the most IV under the limits, or a tree's leaves merged by chi-square (published)."""
    max_bins: int = Field(10, ge=2, le=50)
    """The most bins of a column, not counting those for missing, special and other values."""
    min_share: float | None = Field(None, gt=0, le=0.5)
    """The least share of rows in a bin. By default 5%, falling to 0.5% as the rows allow."""
    trend: Trend = "auto"
    """How the bad rate runs over a column of numbers. `auto` takes a peak or valley only on evidence."""
    caution: NonNegativeFloat = 1.0
    """How much evidence a further bin or a turn needs. 0 gives the most IV, with less round edges."""
    candidates: int = Field(100, ge=4, le=500)
    """About how many round numbers, spread evenly over the rows, are tried as edges."""
    leaves: int = Field(8, ge=2, le=100)
    """The leaves of the tree, for `method: tree`."""
    unseen: Literal["riskiest", "average"] = "riskiest"
    """The WOE of a missing value, special value or category that no training row had."""
    columns: dict[ColumnName, Override] = {}
    """Your own edges, groups or trend, by column."""


class Card(ModelSettings):
    """A scorecard: logistic regression on the WOE of bins, printed as whole points."""

    kind = "card"
    bins: Binning = Binning()
    """How each column is cut into bins."""
    min_iv: NonNegativeFloat = 0.005
    """Columns with no more information value than this are left out."""
    max_luck: float = Field(0.3, gt=0, le=1)
    """The share of the columns that pass the filters whose bins may be luck. 1 makes no such test."""
    max_correlation: float = Field(0.95, gt=0, le=1)
    """Of two columns whose WOE is more correlated than this, the one with less IV is left out."""
    max_inflation: float = Field(10, gt=1)
    """The greatest variance inflation factor of a column's WOE."""
    max_psi: float = Field(0.25, gt=0)
    """With `time`: the greatest PSI of a column between the last two thirds of the training rows."""
    stepwise: Annotated[float, Field(gt=0, le=1)] | Literal["aic", "bic"] = 0.5
    """The p-value at which columns enter and leave, or a stricter criterion. 1 only enforces the signs."""
    max_columns: int | None = Field(None, ge=1)
    """The most columns on the card."""
    force_in: ColumnNames = []
    """Columns that are on the card whatever its filters and the stepwise search say."""
    force_out: ColumnNames = []
    """Columns that are never on the card."""
    l2: NonNegativeFloat = 10.0
    """The strength of the penalty on squared coefficients; scikit-learn's 1 / C."""
    class_weight: Literal["none", "balanced"] = "none"
    """`balanced` gives both classes equal weight in the fit. The intercept undoes it."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if both := set(self.force_in) & set(self.force_out):
            raise ValueError(f"'{min(both)}' is forced both in and out. Keep it in one list")
        if self.max_columns and len(set(self.force_in)) > self.max_columns:
            raise ValueError("`force_in` names more columns than `max_columns` allows. Raise it")
        return self

    def parts(self) -> dict[str, str]:
        return {
            "bins": "Each column's bins, with their bad rates, WOE and IV.",
            "filtered": "The columns that pass the IV, luck, stability, correlation and inflation filters.",
            "stepwise": "The columns that the stepwise search keeps, and its steps.",
        }
