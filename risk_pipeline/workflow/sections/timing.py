"""When each row happened."""

from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import field_validator, model_validator

from risk_pipeline.workflow.values import ColumnName, Section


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
