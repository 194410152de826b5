"""Models made from several fits: blends, month folds and a search of settings."""

from typing import Literal, Self, get_args

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from risk_pipeline.workflow.step import ModelSettings
from risk_pipeline.workflow.steps.boosting import XGBoost

Varied = Literal["depth", "rate", "row_share", "column_share", "min_leaf_weight", "l2"]


class Blend(ModelSettings):
    """A weighted mean of other models' probabilities."""

    kind = "blend"
    of: list[str] = Field(min_length=2)
    """The names of the models to blend."""
    weights: list[NonNegativeFloat] | None = None
    """A fixed weight for each. By default they are learned on held-out training rows."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.of)) < len(self.of):
            raise ValueError("name each model once in `of`")
        if self.weights is not None and (len(self.weights) != len(self.of) or not any(self.weights)):
            raise ValueError("give one weight for each model in `of`, not all 0")
        return self

    def builds_on(self) -> list[str]:
        return self.of


class MonthFolds(XGBoost):
    """The mean of boosted models that each leave out some months and stop early on them (look-ahead)."""

    kind = "month_folds"
    folds: int = Field(6, ge=2)
    """The number of folds. With fewer training months, each month is one."""
    refit: Literal[False] = False
    """The folds' own models score, so there is no refit."""


class Search(XGBoost):
    """Boosted trees whose settings are searched for inside the training rows."""

    kind = "search"
    trials: PositiveInt = 20
    """The most settings to try. The first are those given here."""
    seconds: PositiveFloat = 600
    """No trial starts after this long."""
    vary: list[Varied] = Field(list(get_args(Varied)), min_length=1)
    """The settings to search. The others stay as given."""
