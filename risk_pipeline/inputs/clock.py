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


@dataclass(frozen=True)
class Clock:
    zone: str = "UTC"
    seconds_since: datetime | date | None = None

    @classmethod
    def of(cls, time: Time | None) -> "Clock":
        return cls(time.zone, time.seconds_since) if time else cls()

    def instant(self, moment: date | datetime | str) -> np.datetime64:
        return self._to_utc(pd.DatetimeIndex([moment]))[0]

    def instants(self, column: pa.ChunkedArray, where: str) -> pa.ChunkedArray | pa.Array:
        """A column of times, or of seconds since the origin, in UTC."""
        if column.null_count == len(column):
            return pa.nulls(len(column), INSTANT)
        if pa.types.is_timestamp(column.type):
            if column.type.tz or self.zone == "UTC":
                return column.cast(INSTANT)
            return pa.array(self._to_utc(pd.DatetimeIndex(column.to_numpy())), from_pandas=True)
        is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        if not (self.seconds_since and is_number) or pc.max(pc.abs(column)).as_py() > MAX_SECONDS:
            example = column.drop_null()[0].as_py()
            raise UserError(f"{where} holds values such as {example!r}, which are not times or seconds. Correct it.")
        microseconds = pc.round(pc.multiply(column.cast(pa.float64()), 1e6)).cast(pa.int64())
        return pc.add(microseconds.cast(pa.duration("us")), pa.scalar(self.instant(self.seconds_since)))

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

    def are_dates(self, instants: np.ndarray) -> bool:
        """Whether these name only days, so that each may stand for any time of its day."""
        known = instants[~np.isnat(instants)]
        return bool((known == self.midnights(known)).all())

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
