from typing import Literal

from pydantic import Field, PositiveFloat

from risk_pipeline.workflow.step import SelectionSettings


class Outliers(SelectionSettings):
    """The training rows without an outlying number, or the columns that are not full of them."""

    kind = "outliers"
    drop: Literal["rows", "columns"] = "rows"
    """Whether training rows with an outlier go, or columns that are full of them."""
    z: PositiveFloat = 2
    """For rows: an outlier is more than this many standard deviations from the mean."""
    above: float = Field(0.1, ge=0, le=0.5)
    """For columns: the greatest share of values over three interquartile ranges beyond the quartiles."""
