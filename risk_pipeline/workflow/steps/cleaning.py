"""Exploration, cleaning and the filters of scorecard work. No step drops a row from scoring."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from risk_pipeline.workflow.step import SelectionSettings
from risk_pipeline.workflow.steps.card import Binning


class Profile(SelectionSettings):
    """A profile of each column, and a heat map of their correlations. It drops nothing."""

    kind = "profile"
    heat_map_columns: int = Field(30, ge=2, le=100)
    """The most columns in the heat map; the most correlated are shown."""


class Duplicates(SelectionSettings):
    """The columns that do not repeat an earlier one."""

    kind = "duplicates"
    rows: bool = False
    """Also train on only the first of the rows that agree in every column and in the label."""


class MostlyEmpty(SelectionSettings):
    """The columns that are not mostly missing."""

    kind = "mostly_empty"
    above: float = Field(0.3, ge=0, le=1)
    """The share of missing values above which a column is dropped."""


class Outliers(SelectionSettings):
    """The training rows without an outlying number, or the columns that are not full of them."""

    kind = "outliers"
    drop: Literal["rows", "columns"] = "rows"
    """Whether training rows with an outlier go, or columns that are full of them."""
    z: PositiveFloat = 2
    """For rows: an outlier is more than this many standard deviations from the mean."""
    above: float = Field(0.1, ge=0, le=0.5)
    """For columns: the greatest share of values over three interquartile ranges beyond the quartiles."""


class OneClass(SelectionSettings):
    """The training rows that are in no category whose rows are all good or all bad."""

    kind = "one_class"


class FillMean(SelectionSettings):
    """The training means that fill missing numbers, in training and in scoring."""

    kind = "fill_mean"


class LowVariance(SelectionSettings):
    """The columns that vary enough."""

    kind = "low_variance"
    below: NonNegativeFloat = 0.16
    """The least variance, in the column's own units. For categories, that of being the commonest one."""


class ChiSquare(SelectionSettings):
    """The columns whose deciles or categories are related to the label, by a chi-square test."""

    kind = "chi_square"
    p_value: float = Field(0.05, gt=0, le=1)
    """The greatest p-value that is kept."""
    keep: PositiveInt | None = None
    """Keep at most this many columns, those with the smallest p-values."""


class InformationValue(SelectionSettings):
    """The columns with enough information value (IV)."""

    kind = "information_value"
    above: NonNegativeFloat = 0.02
    """The IV that a column must exceed. The published value is 0.1."""
    bins: Binning = Binning()
    """How each column is cut into bins."""


class VarianceInflation(SelectionSettings):
    """The columns whose WOE the others do not explain, by variance inflation factor."""

    kind = "variance_inflation"
    above: float = Field(10, gt=1)
    """Of the columns with a greater factor, the one with the least IV is dropped, until none is left."""
    bins: Binning = Binning()
    """How each column is cut into bins."""


class Stability(SelectionSettings):
    """The columns whose values hold still between the last two thirds of the training period."""

    kind = "stability"
    above: PositiveFloat = 0.25
    """The population stability index (PSI) above which a column is dropped."""
