from pydantic import Field

from risk_pipeline.workflow.step import SelectionSettings


class MostlyEmpty(SelectionSettings):
    """The columns that are not mostly missing."""

    kind = "mostly_empty"
    above: float = Field(0.3, ge=0, le=1)
    """The share of missing values above which a column is dropped."""
