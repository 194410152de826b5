from pydantic import Field, PositiveInt

from risk_pipeline.workflow.step import SelectionSettings


class ChiSquare(SelectionSettings):
    """The columns whose deciles or categories are related to the label, by a chi-square test."""

    kind = "chi_square"
    p_value: float = Field(0.05, gt=0, le=1)
    """The greatest p-value that is kept."""
    keep: PositiveInt | None = None
    """Keep at most this many columns, those with the smallest p-values."""
