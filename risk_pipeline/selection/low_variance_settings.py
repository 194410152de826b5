from pydantic import NonNegativeFloat

from risk_pipeline.workflow.step import SelectionSettings


class LowVariance(SelectionSettings):
    """The columns that vary enough."""

    kind = "low_variance"
    below: NonNegativeFloat = 0.16
    """The least variance, in the column's own units. For categories, that of being the commonest one."""
