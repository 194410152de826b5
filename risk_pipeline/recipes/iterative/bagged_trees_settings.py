from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt

from risk_pipeline.workflow.step import ModelSettings
from risk_pipeline.workflow.values import Section, as_list

Sizes = Annotated[
    list[PositiveInt], BeforeValidator(as_list, json_schema_input_type=list[int] | int), Field(min_length=1)
]


class BaggedOptions(Section):
    """Pruned Gini trees, each grown on a bootstrap draw."""

    sizes: list[tuple[Annotated[int, Field(ge=2)], PositiveInt]] = Field(
        [(2, 1), (10, 3), (40, 10), (120, 40)], min_length=1
    )
    """Pairs of the fewest rows in a parent and in a child, among which cross-validation chooses."""
    max_trees: int = Field(60, ge=2)
    """The most trees for each of the five folds."""
    prune: NonNegativeFloat = 0.25
    """Prune a branch unless each of its splits removes this much Gini impurity, summed over the rows."""
    column_share: float | None = Field(None, gt=0, le=1)
    """The share of the columns that a split chooses among. By default 0.35, and less past 73 columns."""
    max_rows: int = Field(20_000, ge=100)
    """A tree draws at most this many rows."""


class BaggedTrees(BaggedOptions, ModelSettings):
    """Pruned and bagged Gini trees, with their sizes and number set by cross-validation."""

    kind = "bagged_trees"
