from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, WithJsonSchema, model_validator

from risk_pipeline.scorecard.card_file import CardFile
from risk_pipeline.workflow.step import ModelSettings
from risk_pipeline.workflow.values import ColumnName, ColumnNames, Section

Trend = Literal["auto", "monotone", "rising", "falling", "peak", "valley"]


CardPath = Annotated[CardFile, WithJsonSchema({"type": "string"})]


class FixedBins(Section):
    """Bins that the modeller gives."""

    edges: list[float] | None = Field(None, max_length=100)
    """The edges between the bins of a column of numbers. A value on an edge is in the upper bin."""
    groups: list[list[str]] | None = Field(None, min_length=1, max_length=100)
    """The bins of a column of categories. Those left out are in the bin for other categories."""

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        if self.edges is not None and self.groups:
            raise ValueError("`edges` are for numbers and `groups` for categories. Keep one")
        if self.edges and sorted(set(self.edges)) != self.edges:
            raise ValueError("write the edges in rising order, each once")
        _each_once(self.groups or [])
        return self


def _each_once(groups: list[list[str]]) -> None:
    named = [level.strip().lower() for group in groups for level in group]
    if len(set(named)) < len(named) or "" in named or [] in groups:
        raise ValueError("name each category once, and leave no name or group empty")


class Override(FixedBins):
    """A modeller's decision on one column's bins."""

    order: list[str] | None = Field(None, min_length=1)
    """The order of a column's categories, so that only neighbours share a bin."""
    trend: Trend | None = None
    """How the bad rate must run from the lowest value to the highest."""
    max_bins: int | None = Field(None, ge=2, le=50)
    """The most bins of this column."""
    min_share: float | None = Field(None, gt=0, le=0.5)
    """The least share of rows in a bin of this column."""
    merge: dict[str, str] | None = None
    """Bins that join another, as `{missing: 0, -9: missing}`. Name a bin `missing`, `other` or by any value in it.
    `nearest` is the bin with the closest bad rate."""
    neutral: list[str] | None = None
    """Bins that get a WOE of 0 and no points, named as under `merge`."""
    reason: str | None = None
    """Why you overrode the bins, or forced the column in or out. The report gives it beside the cost."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.edges is not None or self.groups) and (self.order or self.trend or self.max_bins or self.min_share):
            raise ValueError("`edges` or `groups` fix the bins, so they go with no other key that shapes them")
        _each_once([[level] for level in self.order or []])
        return self

    @property
    def decisions(self) -> list[str]:
        """The keys that change the bins."""
        return list(self.model_dump(exclude_none=True, exclude={"reason"}))


class Segments(FixedBins):
    """Groups of rows that each get a card. Without `edges` or `groups`, each value of the column is a segment."""

    column: ColumnName
    """The column that tells a row's segment. It may be a derived one."""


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
    """Your own decisions, by column."""
    frozen: CardPath | None = None
    """The path of an earlier `card.csv`. Its columns keep their bins, and their points are fitted again."""


class Card(ModelSettings):
    """A scorecard: logistic regression on the bins of each column, printed as whole points."""

    kind = "card"
    bins: Binning = Binning()
    """How each column is cut into bins."""
    min_iv: NonNegativeFloat = 0.005
    """Columns with no more information value than this are left out."""
    max_luck: float = Field(0.3, gt=0, le=1)
    """The share of the columns that pass the filters whose bins may be chance (the false discovery rate).
    1 makes no such test."""
    max_correlation: float = Field(0.95, gt=0, le=1)
    """Of two columns whose WOE is more correlated than this, the one with less IV is left out."""
    max_inflation: Annotated[float, Field(gt=1)] | Literal[False] = 10.0
    """The greatest variance inflation factor of a column's WOE. `false` makes no such test."""
    max_psi: Annotated[float, Field(gt=0)] | Literal[False] = 0.25
    """With `time`: the greatest PSI of a column between the last two thirds of the training rows, or `false`.
    At the default, a column of up to 12 values stays if its WOE holds in the latest third."""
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
    """`balanced` gives both classes equal weight in the regression on WOE, and leaves out the joint fit."""
    true_odds: bool = True
    """Undo the class weights in the intercept, so that the scale's odds hold. The published card does not."""
    signs: bool = True
    """Refuse a coefficient of the wrong sign, which would give more points to a bin with more bad rows."""
    joint: bool = True
    """Fit the points of all bins together, keeping their trends, if held-out rows say that it pays. `false` gives
    the classic card, with one coefficient for each column's WOE."""
    two_way: int = Field(8, ge=0, le=20)
    """The most two-way tables that the joint fit may add."""
    shorten: bool = True
    """With `time`: ask more evidence of each bin and column, if the latest training rows show that little is lost.
    It does so only where `caution` and `stepwise` have their defaults."""
    segments: Segments | None = None
    """Fit a card for each segment, on one scale."""
    imported: CardPath | None = None
    """The path of a CSV file with an existing card's `column`, `bin` and `points`. Nothing is then fitted."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if both := set(self.force_in) & set(self.force_out):
            raise ValueError(f"'{min(both)}' is forced both in and out. Keep it in one list")
        if self.max_columns and len(set(self.force_in)) > self.max_columns:
            raise ValueError("`force_in` names more columns than `max_columns` allows. Raise it")
        shaped = self.bins.columns or self.bins.frozen or self.force_in or self.force_out or self.segments
        if self.imported and shaped:
            raise ValueError("an `imported` card is not fitted, so it takes no overrides or segments. Remove them")
        return self

    @property
    def fits_jointly(self) -> bool:
        return self.joint and self.class_weight == "none"

    def parts(self) -> dict[str, str]:
        if self.imported:
            return {}
        parts = {
            "bins": "Each column's bins, with their bad rates, WOE and IV.",
            "filtered": "The columns that pass the IV, false discovery, stability, correlation and inflation filters.",
            "stepwise": "The columns that the stepwise search keeps, and its steps.",
        }
        if self.fits_jointly:
            parts["joint"] = "The points of all bins fitted together, and two-way tables, where they pay."
        if self.segments:
            parts["segments"] = "A card for each segment, on one scale."
        return parts
