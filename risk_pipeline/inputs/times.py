"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.inputs.kinds import Column
from risk_pipeline.inputs.numbers import try_cast

WALL, INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")
DATE_LIKE = (
    r"(?i)^(?:(?:[a-z]{3,9},? )?(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}(?:[-/]\d\d?$| ?[年년])|\d\d?/\d{4}$)"
    r"|(?:[a-z]{3,9},? )?(?:\d{1,4}(?:st|nd|rd|th|\.)?[-/ ]?)?"
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"[a-z]*\.?[-/ ]?\d|\d\d?-[a-z]{3}$)"
)
_PARTS = (
    r"(?i)^(?P<day>.*?)(?:(?:T|,? +|:)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?\pZ?(?P<half>[AP]M)? ?"
    r"(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?$"
)
# Excel turns the month Dec-18 into 18-Dec, which as a day would have no year: hence "%y %b".
_CERTAIN = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_MONTHS = ("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%b %y", "%y %b")
_ORDERS = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
_COMPACT = {8: "%Y%m%d", 6: "%Y%m", 14: "%Y%m%d%H%M%S"}


def plain_times(text: Column) -> Column | None:
    return wall if (wall := try_cast(text, WALL)) is not None else try_cast(text, INSTANT)


def _day(text: str, day_first: bool, own_format: str | None) -> datetime | None:
    if own_format:
        with suppress(ValueError, OverflowError, re.error):
            if own_format == "serial":
                return datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86400))
            return datetime.strptime(text, own_format)
    bare = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|[年月日년월일]", " ", text.lower())
    words = [word if word.isdigit() else word[:3].zfill(2) for word in re.findall(r"\d+|[^\W\d]+", bare)]
    if len(words) == 1:
        forms: tuple[str, ...] = (_COMPACT.get(len(words[0]), "%Y%m%d%%"),)
    else:
        forms = _MONTHS if len(words) == 2 else _CERTAIN + _ORDERS[day_first]
        words = [word.zfill(2) for word in words]
    for form in forms:
        with suppress(ValueError):
            day = datetime.strptime(" ".join(words), form)
            if len(words) > 1 or 1900 <= day.year < 2200:
                return day
    return None


def _figure(parts: pa.StructArray, name: str) -> np.ndarray:
    digits = pc.replace_substring(pc.utf8_lpad(parts.field(name), 1, "0"), ",", ".")
    return digits.cast(pa.float64()).fill_null(0).to_numpy()


def _is(parts: pa.StructArray, name: str, value: str) -> np.ndarray:
    return pc.equal(pc.utf8_upper(parts.field(name)), value).to_numpy(zero_copy_only=False)


def readings(text: pa.Array, zone: str, own_format: str | None) -> dict[bool, pa.Array]:
    """With the day first and with the month first: the times, and null where there is none."""
    parts = pc.extract_regex(pc.replace_substring(text, "\n", " "), _PARTS)
    hour = _figure(parts, "hour")
    hour = np.where(_is(parts, "half", ""), hour, hour % 12 + 12 * _is(parts, "half", "PM"))
    offset = (60 * _figure(parts, "hours") + _figure(parts, "minutes")) * np.where(_is(parts, "sign", "-"), -1, 1)
    seconds = 60 * (60 * hour + _figure(parts, "minute") - offset) + _figure(parts, "second")
    clock = pa.array(np.round(seconds * 1e6).astype(np.int64), pa.duration("us"))
    days, naive = parts.field("day").dictionary_encode(), _is(parts, "zone", "")
    result = {}
    for day_first in _ORDERS:
        distinct = pa.array([_day(day, day_first, own_format) for day in days.dictionary.to_pylist()], WALL)
        times = pc.add(distinct.take(days.indices), clock)
        result[day_first] = times if naive.all() else pc.if_else(naive, as_instants(times, zone), times.cast(INSTANT))
    return result


def as_instants(times: Column, zone: str) -> Column:
    """Wall times in this zone, in UTC. An hour that daylight saving repeats is taken as the later one."""
    return pc.assume_timezone(times, zone, ambiguous="latest", nonexistent="latest").cast(INSTANT)
