from typing import Literal

from pydantic import Field

from risk_pipeline.models.xgboost_settings import XGBoost


class MonthFolds(XGBoost):
    """The mean of boosted models that each leave out some months and stop early on them (look-ahead)."""

    kind = "month_folds"
    folds: int = Field(6, ge=2)
    """The number of folds. With fewer training months, each month is one."""
    thin: bool = False
    """Learn from a weighted draw of the good rows."""
    refit: Literal[False] = False
    """The folds' own models score, so there is no refit."""
