"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.inputs.clock import Clock
from risk_pipeline.inputs.contract import INSTANT, WALL
from risk_pipeline.inputs.kinds import Column
from risk_pipeline.inputs.numbers import try_cast

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day first", "month first", "year first"
MANY_DATES = 10  # so many times at midnight, and no other, are dates
YEARS_AHEAD = 10  # a year of two digits that is further ahead than this may be of the last century
UNIX_DIGITS = {10: 1e6, 13: 1e3, 16: 1.0, 19: 1e-3}  # microseconds in one count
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
_ORDERS = {DAY_FIRST: ("%d %m %Y", "%d %m %y"), MONTH_FIRST: ("%m %d %Y", "%m %d %y"), YEAR_FIRST: ("%y %m %d",)}
_COMPACT = {8: "%Y%m%d", 6: "%Y%m", 14: "%Y%m%d%H%M%S"}
_OF_THE_PAST = re.compile(r"(?i)birth|born|dob\b|\bdob|_dob|geburt|nacim|naissance|出生|生日|생년")
_OF_THE_FUTURE = re.compile(r"(?i)matur|expir|due|until|valid|next|(^|[\W_])end|到期|만기")


def plain_times(text: Column) -> Column | None:
    return wall if (wall := try_cast(text, WALL)) is not None else try_cast(text, INSTANT)


def unix_times(counts: Column, digits: set[int]) -> Column | None:
    """Instants from counts since 1970, whose unit shows in their length. None unless that is among `digits`."""
    ends = pc.min_max(counts).as_py()
    if not (0 < (ends["min"] or 0) <= ends["max"] < 1e19):
        return None
    for length in digits:
        if 0.3 * 10 ** (length - 1) < ends["min"] and ends["max"] < 7 * 10 ** (length - 1):  # 1979 to 2191
            if pa.types.is_integer(counts.type) and length == 19:
                return pc.divide(counts, 1000).cast(INSTANT)
            microseconds = pc.multiply(counts.cast(pa.float64(), safe=False), UNIX_DIGITS[length])
            return pc.round(microseconds).cast(pa.int64()).cast(INSTANT)
    return None


def years(instants: np.ndarray) -> np.ndarray:
    return instants.astype("datetime64[Y]").astype(np.int64) + 1970


def last_year_by_name(name: str) -> int | None:
    """The latest year that two digits can stand for in a column of this name, if the name tells."""
    today = date.today().year
    return today if _OF_THE_PAST.search(name) else today + 60 if _OF_THE_FUTURE.search(name) else None


def last_year_after(name: str, seen: np.ndarray) -> int:
    """The same, for the later files of a column that has held these years."""
    today = date.today().year
    return last_year_by_name(name) or int(seen[seen < today + 60].max(initial=today)) + YEARS_AHEAD


def _parsed(text: str, form: str, last_year: int) -> datetime:
    day = datetime.strptime(text, form)
    return day.replace(year=last_year - (last_year - day.year) % 100) if "%y" in form else day


def _day(text: str, order: str, own_format: str | None, last_year: int) -> datetime | None:
    if own_format:
        with suppress(ValueError, OverflowError, re.error):
            if own_format == "serial":
                return datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86400))
            return _parsed(text, own_format, last_year)
    bare = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|[年月日년월일]", " ", text.lower())
    words = [word if word.isdigit() else word[:3].zfill(2) for word in re.findall(r"\d+|[^\W\d]+", bare)]
    if len(words) == 1:
        forms: tuple[str, ...] = (_COMPACT.get(len(words[0]), "%Y%m%d%%"),)
    else:
        can_be = order != YEAR_FIRST or (words and len(words[0]) == 2)
        forms = _MONTHS if len(words) == 2 else _CERTAIN + (_ORDERS[order] if can_be else ())
        words = [word.zfill(2) for word in words]
    for form in forms:
        with suppress(ValueError):
            day = _parsed(" ".join(words), form, last_year)
            if len(words) > 1 or 1900 <= day.year < 2200:
                return day
    return None


def _figure(parts: pa.StructArray, name: str) -> np.ndarray:
    digits = pc.replace_substring(pc.utf8_lpad(parts.field(name), 1, "0"), ",", ".")
    return digits.cast(pa.float64()).fill_null(0).to_numpy()


def _is(parts: pa.StructArray, name: str, value: str) -> np.ndarray:
    return pc.equal(pc.utf8_upper(parts.field(name)), value).to_numpy(zero_copy_only=False)


def readings(text: pa.Array, zone: str, own_format: str | None, last_year: int) -> dict[str, pa.Array]:
    """For each order of day, month and year that may be meant: the times, and null where there is none."""
    parts = pc.extract_regex(pc.replace_substring(text, "\n", " "), _PARTS)
    hour = _figure(parts, "hour")
    hour = np.where(_is(parts, "half", ""), hour, hour % 12 + 12 * _is(parts, "half", "PM"))
    offset = (60 * _figure(parts, "hours") + _figure(parts, "minutes")) * np.where(_is(parts, "sign", "-"), -1, 1)
    seconds = 60 * (60 * hour + _figure(parts, "minute") - offset) + _figure(parts, "second")
    clock = pa.array(np.round(seconds * 1e6).astype(np.int64), pa.duration("us"))
    days, naive = parts.field("day").dictionary_encode(), _is(parts, "zone", "")
    written, result = days.dictionary.to_pylist(), {}
    for order in (DAY_FIRST, MONTH_FIRST, *[YEAR_FIRST] * _may_begin_with_years(written)):
        distinct = pa.array([_day(day, order, own_format, last_year) for day in written], WALL)
        times = pc.add(distinct.take(days.indices), clock)
        result[order] = times if naive.all() else pc.if_else(naive, as_instants(times, zone), times.cast(INSTANT))
    return result


def _may_begin_with_years(days: list[str]) -> bool:
    """As 24/01/15 may. First figures that run through a whole month, and no further, are days."""
    firsts = [int(match[1]) for day in days if (match := re.fullmatch(r"([0-9]{2})\D+[0-9]{1,2}\D+[0-9]{1,2}\D*", day))]
    return bool(firsts) and not (max(firsts) <= 31 and min(firsts) > 0 and max(firsts) - min(firsts) >= 27)


def are_days(values: list[str]) -> bool:
    """Whether values such as Mar-05 seem to be days, not months: Mar 5, Mar-31, or many in one month."""
    numbers = {re.sub(r"\D", "", each) for each in values}
    is_one_month = len({each[:3].lower() for each in values}) == 1 and len(numbers) > 3
    return is_one_month or any(len(each) == 1 for each in numbers) or numbers >= {"01", "30"}


def last_instants(days: Column) -> Column:
    return pc.add(days, pa.scalar(timedelta(days=1, microseconds=-1), pa.duration("us")))


def as_instants(times: Column, zone: str) -> Column:
    """Wall times in this zone, in UTC."""
    return Clock(zone).instants(times, "").cast(INSTANT)


def as_wall(instants: Column, zone: str) -> Column:
    """Instants, as the clocks of this zone show them."""
    return pa.array(Clock(zone).local(instants.cast(WALL).to_numpy(zero_copy_only=False)), WALL, from_pandas=True)


def times_of_day(text: Column) -> Column:
    """Values such as 14:05 or 2:05:09 PM, as the time since midnight, and null where they are not."""
    distinct = pc.unique(text).drop_null()
    dated = pc.binary_join_element_wise("1970-01-01", distinct, " ")
    moments = readings(dated, "UTC", None, 2000)[DAY_FIRST]
    moments = pc.if_else(pc.match_substring_regex(distinct, r"(?i)^[\d:.,]+(\pZ?[AP]M)?$"), moments, None)
    return moments.cast(pa.int64()).cast(pa.duration("us")).take(pc.index_in(text, distinct))
