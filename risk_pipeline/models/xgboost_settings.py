from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt

from risk_pipeline.workflow.step import ModelSettings


class XGBoost(ModelSettings):
    """Shallow and deep boosted trees, with their numbers and weights chosen on held-out training rows."""

    kind = "xgboost"
    quick: bool = False
    """For a model that is only there to compare with: shallow trees alone, on fewer folds and at a higher rate.
    It has no effect on the model that scores, or on those that it is made of."""
    trees: PositiveInt = 1000
    """The most trees to grow."""
    depth: int | None = Field(None, ge=1, le=30)
    """The depth of a tree. By default there are several members, of depths from 4 to 16. With a depth there is one."""
    rate: float | None = Field(None, gt=0, le=1)
    """The learning rate. By default from 0.03 to 0.12, by the member and the number of rows."""
    row_share: float = Field(0.8, gt=0, le=1)
    """The share of rows that each tree sees."""
    column_share: float | None = Field(None, gt=0, le=1)
    """The share of columns that each tree sees. By default 0.5, or 0.3 past 100 columns."""
    min_leaf_weight: NonNegativeFloat | None = None
    """The least sum of p × (1 - p) over a leaf's rows; for most members 1."""
    min_gain: NonNegativeFloat | None = None
    """The least gain that earns a split, in units of chi-square. By default 0, or 5 for shallow trees with `time`
    and 200 rows of each class."""
    l2: NonNegativeFloat | None = None
    """The penalty on the squares of leaf values; for most members 5."""
    thin: bool = True
    """Where bad rows are rare, learn from a weighted draw of the good rows, which favours those that look risky."""
    folds: int | None = Field(None, ge=1, le=5)
    """How many fifths of the training rows are held out in turn: by default as many as it takes to judge well."""
    bins: int | None = Field(None, ge=2, le=4096)
    """The most bins for a column's values. By default 128, or 32 for a `quick` model of over 100 columns."""
    max_levels: int = Field(32, ge=0)
    """A category with more levels than this is split by its code, since sets of many levels learn noise."""
    patience: int = Field(30, ge=0)
    """Stop after this many rounds without gain on held-out training rows. With 0, every tree is grown."""
    stop_on: Literal["logloss", "auc", "aucpr"] = "logloss"
    """The measure of that gain."""
    tolerance: float = Field(0.001, ge=0, lt=1)
    """A gain below this share of the measure does not earn more trees."""
    refit: bool | None = None
    """Grow the best number of trees again on all training rows. Otherwise the folds' own models are averaged, which is
    the default when every row was in one of several folds."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train; `auto` takes a GPU if there is one. Scoring is always on the CPU."""
    distributed: bool = False
    """Train across the Dask cluster that RISK_PIPELINE_CLUSTER names, if it names one."""

    def for_scoring(self) -> Self:
        return self.model_copy(update={"quick": False})
