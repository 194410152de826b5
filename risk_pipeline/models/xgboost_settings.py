from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from risk_pipeline.workflow.step import ModelSettings


class XGBoost(ModelSettings):
    """Boosted trees, stopped early and calibrated inside the training period."""

    kind = "xgboost"
    trees: PositiveInt = 1000
    """The most trees to grow."""
    depth: int | None = Field(None, ge=1, le=30)
    """The depth of a tree. By default 5, or 4 with `time`. With `time` and 3,000 rows of each class, the
    default is the mean of two models, of depths 4 and 10."""
    rate: float | None = Field(None, gt=0, le=1)
    """The learning rate. By default 0.05, or 0.1 past 50,000 rows."""
    row_share: float = Field(0.8, gt=0, le=1)
    """The share of rows that each tree sees."""
    column_share: float | None = Field(None, gt=0, le=1)
    """The share of columns that each tree sees. By default 0.5, or 0.3 past 100 columns."""
    min_leaf_weight: NonNegativeFloat = 1
    """The least sum of p × (1 - p) over a leaf's rows."""
    min_gain: NonNegativeFloat | None = None
    """The least gain that earns a split, in units of chi-square. By default 0, or 5 with `time` and 200 rows of
    each class."""
    l2: NonNegativeFloat = 5
    """The penalty on the squares of leaf values."""
    bins: int = Field(128, ge=2, le=4096)
    """The most bins that a column's values are put in."""
    max_levels: int = Field(32, ge=0)
    """A category with more levels than this is split by its code, since sets of many levels learn noise."""
    patience: int = Field(30, ge=0)
    """Stop after this many rounds without gain on held-out training rows. With 0, every tree is grown."""
    stop_on: Literal["logloss", "auc", "aucpr"] = "logloss"
    """The measure of that gain."""
    tolerance: float = Field(0.001, ge=0, lt=1)
    """A gain below this share of the measure does not earn more trees."""
    refit: bool = True
    """Once the best number of trees is known, grow them again on all training rows."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train; `auto` takes a GPU if there is one. Scoring is always on the CPU."""
    distributed: bool = False
    """Train across the Dask cluster that RISK_PIPELINE_CLUSTER names, if it names one."""
