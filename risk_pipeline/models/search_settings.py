from typing import Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from risk_pipeline.models.xgboost_settings import XGBoost

Varied = Literal["depth", "rate", "row_share", "column_share", "min_leaf_weight", "l2"]


class Search(XGBoost):
    """Boosted trees whose settings are searched for inside the training rows."""

    kind = "search"
    trials: PositiveInt = 20
    """The most settings to try. The first are those given here."""
    seconds: PositiveFloat = 600
    """No trial starts after this long."""
    vary: list[Varied] = Field(list(get_args(Varied)), min_length=1)
    """The settings to search. The others stay as given."""
