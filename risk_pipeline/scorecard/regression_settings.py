from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from risk_pipeline.scorecard.card_settings import Binning
from risk_pipeline.workflow.step import SelectionSettings
from risk_pipeline.workflow.values import Section

Method = Literal["enter", "forward", "remove", "backward", "stepwise"]


class RegressionOptions(Section):
    """How logistic regression on WOE chooses its columns."""

    method: Method | Literal["best"] = "best"
    """One of the five selections, or the best of them by `criterion`."""
    criterion: Literal["aic", "bic"] = "aic"
    """What picks the best selection."""
    enter_below: float = Field(0.05, gt=0, lt=1)
    """A column enters when its p-value is below this."""
    leave_above: float = Field(0.10, gt=0, lt=1)
    """A column leaves when its p-value is above this."""
    count_bins: bool = True
    """Count a degree of freedom for each bin or level but one. With one a column, noise passes the tests."""
    max_columns: PositiveInt = 60
    """The selections consider this many columns, those with the most information value."""
    bins: Binning = Binning()
    """How each column is cut into bins."""

    @model_validator(mode="after")
    def _cannot_cycle(self) -> Self:
        if self.enter_below > self.leave_above:
            raise ValueError("a column could enter and leave at once. Set enter_below under leave_above")
        return self


class Regression(RegressionOptions, SelectionSettings):
    """The columns that Enter, Forward, Remove, Backward or Stepwise logistic regression keeps."""

    kind = "regression"
