from typing import Literal

from pydantic import Field, PositiveInt

from risk_pipeline.workflow.step import ModelSettings


class AdaBoost(ModelSettings):
    """Trees that each give more weight to the rows that the earlier ones got wrong."""

    kind = "adaboost"
    variant: Literal["gentle", "discrete"] = "gentle"
    """In `gentle` a leaf votes with its weighted mean label; in `discrete`, a tree votes yes or no."""
    trees: PositiveInt = 300
    """The number of trees."""
    depth: int = Field(4, ge=1, le=30)
    """The depth of a tree."""
    rate: float = Field(0.03, gt=0, le=1)
    """The learning rate."""
