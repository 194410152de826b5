from pydantic import Field

from risk_pipeline.scorecard.card_settings import Binning
from risk_pipeline.workflow.step import SelectionSettings


class VarianceInflation(SelectionSettings):
    """The columns whose WOE the others do not explain, by variance inflation factor."""

    kind = "variance_inflation"
    above: float = Field(10, gt=1)
    """Of the columns with a greater factor, the one with the least IV is dropped, until none is left."""
    bins: Binning = Binning()
    """How each column is cut into bins."""
