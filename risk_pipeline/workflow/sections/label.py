"""Which rows are bad, and when that is known."""

from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from risk_pipeline.workflow.sections.sources import Sources
from risk_pipeline.workflow.values import ColumnName, ColumnNames, Duration, Section, as_list


def _label_values(values: Any) -> Any:
    return [int(value) if isinstance(value, bool) else value for value in as_list(values)]


Values = Annotated[list[str], BeforeValidator(_label_values, json_schema_input_type=list[str | float] | str | float)]


class Reports(Section):
    """A table of bad rows, such as chargebacks, with the time at which each was reported."""

    table: Sources
    """The table of reports, written like the main one."""
    key: ColumnNames | None = None
    """Its columns that hold our `id`; by default those of the same name."""
    time: str
    """Its column that says when the report arrived."""
    absent: Literal["good", "unknown"]
    """What a row without a report is once `known_after` has passed."""


class Label(Section):
    """Which rows are bad, and when that is known."""

    column: ColumnName | None = None
    """The column that holds it."""
    bad: Values | None = None
    """The values that mean bad; by default 1."""
    good: Values | None = None
    """The values that mean good; by default 0, or with `bad` every other value."""
    known_after: Duration | None = None
    """How long after a row its label is known. Required with `time`."""
    history_delay: Duration | None = None
    """A longer delay for label history alone, to see what slow labels cost."""
    as_of: datetime | date | None = None
    """When the labels were taken; by default the newest row's time."""
    grades: Values = []
    """Classes from best to worst. Without `bad`, the last is bad."""
    reports: Reports | None = None
    """A separate table of bad rows with their reported times."""

    @model_validator(mode="before")
    @classmethod
    def _from_column(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.column and not self.reports:
            raise ValueError("name the label's column, as in {column: is_fraud}")
        if both := set(self.bad or ()) & set(self.good or ()):
            raise ValueError(f"'{min(both)}' is listed as both bad and good. Keep it in one list")
        if self.grades and (strays := {*(self.bad or ()), *(self.good or ())} - set(self.grades)):
            raise ValueError(f"'{min(strays)}' is not among the grades. Add it there")
        return self

    @property
    def delay(self) -> timedelta:
        """How long label history waits for a label that has no reported time."""
        return max(self.known_after or timedelta(0), self.history_delay or timedelta(0))
