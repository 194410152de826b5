from pydantic import Field, NonNegativeFloat, PositiveInt

from risk_pipeline.workflow.step import ModelSettings
from risk_pipeline.workflow.values import Section


class BoostedOptions(Section):
    """Shallow trees, each fitted to the errors of those before it."""

    rate: float = Field(0.1, gt=0, le=1)
    """The share of each tree's step that is taken."""
    depth: int = Field(4, ge=1, le=16)
    """The most splits between the root and a leaf."""
    child_rows: PositiveInt = 5
    """The fewest rows in a child. Rows that the model is already sure of count for less."""
    prune: NonNegativeFloat = 0.0
    """Prune a split that lowers the loss by less than this."""
    max_trees: PositiveInt = 400
    """The most rounds of trees. Cross-validation sets the number."""


class BoostedTrees(BoostedOptions, ModelSettings):
    """Boosted trees over all grades, with their number set by cross-validation."""

    kind = "boosted_trees"
