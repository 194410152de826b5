"""Further ways to split the labelled rows, each with a refit of everything."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from risk_pipeline.workflow.values import Section, as_list

Scheme = Literal["backtest", "train2_skip2_test2", "train4_skip1_test1", "last_quarter", "month_folds", "folds"]


class Validation(Section):
    """Validation schemes. Each fold refits all that is fitted."""

    schemes: Annotated[list[Scheme], BeforeValidator(as_list, json_schema_input_type=list[Scheme] | Scheme)] = []
    """The schemes to run. `folds` is stratified, and the only one that needs no `time`."""
    folds: int = Field(5, ge=2)
    """The number of stratified folds."""
    month_folds: int = Field(6, ge=2)
    """The number of folds grouped by month."""
    min_train_months: PositiveInt = 1
    """How many months must have known labels before the backtest first trains."""
    train_months: PositiveInt | None = None
    """How many of the latest months each backtest model learns from; by default all."""
    retrain_every: PositiveInt = 1
    """How many months each backtest model scores before the next replaces it."""
