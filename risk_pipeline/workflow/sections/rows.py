"""What the columns of the table mean, and how other tables join it."""

from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BeforeValidator, Field, field_validator, model_validator

from risk_pipeline.workflow.sections.sources import Source
from risk_pipeline.workflow.values import ColumnName, ColumnNames, Days, Duration, Section, as_list


def _label_values(values: Any) -> Any:
    return [int(value) if isinstance(value, bool) else value for value in as_list(values)]


Sources = Annotated[
    list[Source],
    BeforeValidator(as_list, json_schema_input_type=list[Source | str] | Source | str),
    Field(min_length=1),
]
Values = Annotated[list[str], BeforeValidator(_label_values, json_schema_input_type=list[str | float] | str | float)]
Summary = Literal["count", "sum", "mean", "deviation", "min", "max", "distinct", "last"]


class Join(Section):
    """A left join that never multiplies rows."""

    table: Sources
    """The table to join, written like the main one."""
    key: ColumnNames = Field(min_length=1)
    """The columns of our rows to match."""
    their_key: ColumnNames | None = None
    """The joined table's names for the key, where they differ."""
    name: str | None = None
    """A prefix for every joined column. By default only clashing names get one: the table's name."""
    columns: ColumnNames | None = None
    """The joined table's columns to take; by default all."""
    as_of: str | None = None
    """The joined table's column that says from when a row is known."""
    aggregate: bool | dict[str, Annotated[list[Summary], BeforeValidator(as_list)]] = False
    """Summaries by column, or `true` for the usual ones. The number of rows always comes with them."""

    @model_validator(mode="after")
    def _keys_pair_up(self) -> Self:
        if self.their_key and len(self.their_key) != len(self.key):
            raise ValueError("their_key must name as many columns as key")
        return self


class Time(Section):
    """When each row happened."""

    column: ColumnName
    """A column of dates or times, or of seconds with `seconds_since`."""
    seconds_since: datetime | date | None = None
    """The moment from which the column counts seconds."""
    zone: str = "UTC"
    """The time zone of times written without one, and of months, days and hours."""

    @model_validator(mode="before")
    @classmethod
    def _from_column(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @field_validator("zone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"'{zone}' is not a time zone. Write a name such as Europe/Paris") from None
        return zone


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


class Split(Section):
    """The training and test rows."""

    train: Days | None = None
    """The training days, both ends included."""
    test: Days | None = None
    """The test days; by default the latest fifth of the rows whose labels are known."""
    gap: Duration | None = None
    """The least time between training and test; by default `known_after`."""
    warm_up: Duration | None = None
    """Leave the first stretch of the data, whose history is still short, out of training."""
    test_share: Annotated[float, Field(gt=0, le=0.5)] | Literal["balanced"] = 0.2
    """The share of rows that the default test takes. `balanced` is 1/(k+1), for k good rows to each bad."""
    max_rows: int = Field(2_000_000, ge=100)
    """Past this many training rows, good ones are thinned and weighted up."""
