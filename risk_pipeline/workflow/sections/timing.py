"""When each row happened."""

from datetime import date, datetime
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import field_validator, model_validator

from risk_pipeline.workflow.values import ColumnName, Section


class Time(Section):
    """When each row happened."""

    column: ColumnName
    """A column of dates, times or Unix milliseconds, or of counts with `since`. It may be a derived column."""
    time_of_day: ColumnName | None = None
    """A second column with the time of day, such as 14:05:09, where `column` has only the date."""
    since: datetime | date | None = None
    """The moment from which the column counts."""
    unit: Literal["milliseconds", "seconds", "minutes", "hours", "days", "weeks", "months"] = "seconds"
    """What the column counts, with `since`."""
    seconds_since: datetime | date | None = None
    """Short for `since` with `unit: seconds`."""
    zone: str = "UTC"
    """The time zone of times written without one, and of months, days and hours."""

    @model_validator(mode="before")
    @classmethod
    def _from_column(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.seconds_since and (self.since or self.unit != "seconds"):
            raise ValueError("`seconds_since` goes with neither `since` nor `unit`. Write `since` in its place")
        if self.unit != "seconds" and not self.since:
            raise ValueError(f"say from when the {self.unit} are counted, as in since: 2024-01-01")
        return self

    @property
    def origin(self) -> datetime | date | None:
        """None unless the column holds counts."""
        return self.since or self.seconds_since

    @field_validator("zone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"'{zone}' is not a time zone. Write a name such as Europe/Paris") from None
        return zone
