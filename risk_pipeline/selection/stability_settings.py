from pydantic import PositiveFloat

from risk_pipeline.workflow.step import SelectionSettings


class Stability(SelectionSettings):
    """The columns whose values hold still between the last two thirds of the training period."""

    kind = "stability"
    above: PositiveFloat = 0.25
    """The population stability index (PSI) above which a column is dropped."""
