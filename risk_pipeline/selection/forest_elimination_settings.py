from typing import Literal

from pydantic import Field, PositiveInt

from risk_pipeline.workflow.step import SelectionSettings


class ForestElimination(SelectionSettings):
    """The columns left when a random forest's least important ones are removed round by round."""

    kind = "forest_elimination"
    count: PositiveInt | None = None
    """How many columns to keep; by default cross-validation chooses."""
    rule: Literal["significant", "best"] = "significant"
    """Whether a smaller count must beat a larger one's AUC by more than chance, or need only match it."""
    step: float = Field(0.25, gt=0, lt=1)
    """The share of the remaining columns that each round removes; at least one goes."""
    trees: PositiveInt = 40
    """Trees in each forest."""
    rows_per_tree: int = Field(6_000, ge=100)
    """The most rows that one tree draws."""
