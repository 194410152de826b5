from pydantic import Field

from risk_pipeline.workflow.step import SelectionSettings
from risk_pipeline.workflow.values import ColumnNames


class Leaks(SelectionSettings):
    """How well each column predicts alone, to catch those that give the label away."""

    kind = "leaks"
    accept: ColumnNames = []
    """Columns that are known at scoring time, however well they predict."""
    stop_at: float = Field(0.99, gt=0.5, le=1)
    """The AUC at which a column alone gives the label away."""
    warn_at: float = Field(0.8, gt=0.5, le=1)
    """The least AUC of a likely leak."""
    margin: float = Field(0.2, ge=0, le=0.5)
    """How far a likely leak's AUC stands above three quarters of the other columns."""
    reach: float = Field(0.65, ge=0, le=1)
    """How much of the way from those columns' AUC to 1 it covers. Honest strong columns cover less."""
