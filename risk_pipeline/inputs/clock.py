"""A workflow's clock: instants in UTC, and the days and months of its own time zone."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.workflow.sections.timing import Time
from risk_pipeline.workflow.values import Span

INSTANT = pa.timestamp("us")
MAX_SECONDS = 1e10  # three centuries
SECONDS = {"milliseconds": 1e-3, "seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
CALENDAR_UNITS = ("days", "weeks", "months")  # they follow the zone's clocks, over any change of daylight saving


@dataclass(frozen=True)
class Clock:
    zone: str = "UTC"
    origin: datetime | date | None = None  # the moment from which a column of numbers counts
    unit: str = "seconds"

    @classmethod
    def of(cls, time: Time | None) -> "Clock":
        return cls(time.zone, time.origin, time.unit) if time else cls()

    def __str__(self) -> str:
        """Stored signatures are made from this text."""
        unit = "" if self.unit == "seconds" else f", unit={self.unit!r}"
        return f"Clock(zone={self.zone!r}, seconds_since={self.origin!r}{unit})"

    def instant(self, moment: date | datetime | str) -> np.datetime64:
        return self._to_utc(pd.DatetimeIndex([moment]))[0]

    def instants(self, column: pa.ChunkedArray, where: str) -> pa.ChunkedArray | pa.Array:
        """A column of times, or of counts since the origin, in UTC."""
        if column.null_count == len(column):
            return pa.nulls(len(column), INSTANT)
        if pa.types.is_timestamp(column.type):
            if column.type.tz or self.zone == "UTC":
                return column.cast(INSTANT)
            return pa.array(self._to_utc(pd.DatetimeIndex(column.to_numpy(zero_copy_only=False))), from_pandas=True)
        is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        seconds = SECONDS.get(self.unit, 31 * 86400)
        if not (self.origin and is_number) or pc.max(pc.abs(column)).as_py() * seconds > MAX_SECONDS:
            example = column.drop_null()[0].as_py()
            raise UserError(
                f"{where} holds values such as {example!r}, which are not times or {self.unit}. "
                "Correct it, or set `time.since` and `time.unit`."
            )
        microseconds = pc.round(pc.multiply(column.cast(pa.float64()), seconds * 1e6)).cast(pa.int64())
        if self.unit not in CALENDAR_UNITS:
            return pc.add(microseconds.cast(pa.duration("us")), pa.scalar(self.instant(self.origin)))
        if self.unit == "months":
            months = self._local_origin.astype("datetime64[M]") + column.fill_null(0).to_numpy().astype(np.int64)
            wall = pa.array(months.astype("datetime64[us]"), mask=column.is_null().to_numpy(zero_copy_only=False))
        else:
            wall = pc.add(microseconds.cast(pa.duration("us")), pa.scalar(self._local_origin))
        return self.instants(wall, where)

    def counted(self, instants: np.ndarray) -> np.ndarray:
        """Instants as the counts that the time column would hold for them."""
        assert self.origin
        if self.unit == "months":
            return (self.local(instants).astype("datetime64[M]") - self._local_origin.astype("datetime64[M]")).astype(
                int
            )
        by_calendar = self.unit in CALENDAR_UNITS
        elapsed = self.local(instants) - self._local_origin if by_calendar else instants - self.instant(self.origin)
        return elapsed / np.timedelta64(round(SECONDS[self.unit] * 1e6), "us")

    @property
    def _local_origin(self) -> np.datetime64:
        assert self.origin
        return self.local(np.array([self.instant(self.origin)]))[0]

    def _to_utc(self, times: pd.DatetimeIndex) -> np.ndarray:
        if times.tz is None:
            # An hour that the clocks repeat is read as the later one, so no row is known too early.
            later = np.zeros(len(times), bool)
            times = times.tz_localize(self.zone, ambiguous=later, nonexistent="shift_forward")
        return times.tz_convert(None).as_unit("us").to_numpy()

    def local(self, instants: np.ndarray) -> np.ndarray:
        if self.zone == "UTC":
            return instants
        return pd.DatetimeIndex(instants, tz="UTC").tz_convert(self.zone).tz_localize(None).to_numpy()

    def midnights(self, instants: np.ndarray) -> np.ndarray:
        """The first instant of each one's day."""
        days = self.local(instants).astype("datetime64[D]").astype("datetime64[us]")
        return days if self.zone == "UTC" else self._to_utc(pd.DatetimeIndex(days))

    def day_ends(self, instants: np.ndarray) -> np.ndarray:
        """The first instant of the day after each one's."""
        days = (self.local(instants).astype("datetime64[D]") + np.timedelta64(1, "D")).astype("datetime64[us]")
        return days if self.zone == "UTC" else self._to_utc(pd.DatetimeIndex(days))

    def month_of(self, instant: np.datetime64) -> str:
        return str(self.local(np.array([instant]))[0].astype("datetime64[M]"))

    def bounds(self, month: str) -> tuple[np.datetime64, np.datetime64]:
        """The month's first instant, and the next month's."""
        return self.instant(month), self.instant(str(np.datetime64(month) + 1))

    def days(self, span: Span) -> tuple[np.datetime64, np.datetime64]:
        return self.instant(span.first), self.instant((span.last or span.first) + timedelta(days=1))

    def months(self, span: Span) -> list[str]:
        last = span.last or max(pd.Timestamp.now(self.zone).date(), span.first)
        return [str(month) for month in np.arange(np.datetime64(span.first, "M"), np.datetime64(last, "M") + 1)]
