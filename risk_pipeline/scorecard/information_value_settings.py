from pydantic import NonNegativeFloat

from risk_pipeline.scorecard.card_settings import Binning
from risk_pipeline.workflow.step import SelectionSettings


class InformationValue(SelectionSettings):
    """The columns with enough information value (IV)."""

    kind = "information_value"
    above: NonNegativeFloat = 0.02
    """The IV that a column must exceed. The published value is 0.1."""
    bins: Binning = Binning()
    """How each column is cut into bins."""
