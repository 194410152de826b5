"""Reading a performance table's columns: months as dates or counts, and arrears as days or buckets."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text, level_key
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.workflow.sections.label import Performance

NO_MONTH = -(2**20)
MOST_MONTHS = 3000  # no count of months is larger, and every year and month written as 202401 is
MOST_DAYS = 2**15 - 1
DAY = 86_400_000_000  # microseconds
PIECE = 2**16  # so many records are worked on at once, which keeps them in the processor's cache
MANY = 100
UP_TO_DATE = ("current", "up to date", "paid", "paid off", "fully paid")
BUCKET = re.compile(r"(?P<over>>=?|≥)? *(?P<low>\d+)(?: *(?:-|–|to) *(?P<high>\d+))? *(?P<plus>\+)?")


def months_of(instants: np.ndarray) -> np.ndarray:
    """Months since January 1970. A table of days is several times faster than NumPy's own conversion."""
    microseconds, months = instants.view(np.int64), np.empty(len(instants), np.int32)
    for piece in (slice(start, start + PIECE) for start in range(0, len(months), PIECE)):
        days = microseconds[piece] // DAY
        every_day = np.arange(first := days.min(), days.max() + 1).astype("datetime64[D]")
        months[piece] = every_day.astype("datetime64[M]").astype(np.int32).take(days - first)
    return months


def month_numbers(column: pa.ChunkedArray, settings: Performance, name: str, clock: Clock) -> tuple[np.ndarray, bool]:
    """Each record's month or NO_MONTH, and whether they are months since January 1970 rather than counts."""
    where, filled = f"label.performance: column '{settings.month}' of {name}", column.drop_null()
    if not len(filled):
        return np.full(len(column), NO_MONTH, np.int32), True
    if pa.types.is_timestamp(column.type):
        instants = filled.cast(pa.timestamp("us")).to_numpy()
        months, are_dates = months_of(clock.local(instants) if column.type.tz else instants), True
    else:
        months, are_dates = _from_numbers(filled, where)
    if not are_dates and settings.month_zero not in (None, "opening"):
        months, are_dates = months + np.datetime64(settings.month_zero, "M").astype(np.int32), True
    if not column.null_count:
        return months, are_dates
    whole = np.full(len(column), NO_MONTH, np.int32)
    whole[column.is_valid().to_numpy()] = months
    return whole, are_dates


def _from_numbers(column: pa.ChunkedArray, where: str) -> tuple[np.ndarray, bool]:
    remedy = "Write months as dates, as 2024-01 or 202401, or as counts."
    try:
        numbers = column.cast(pa.int32()).to_numpy()
    except pa.ArrowInvalid:
        example = next(text for text in as_text(pc.unique(column)).to_pylist() if not re.fullmatch(r"-?\d{1,8}", text))
        raise UserError(f"{where} holds '{example}', which is not a month. {remedy}") from None
    if numbers.min() > -MOST_MONTHS and numbers.max() < MOST_MONTHS:
        return numbers, False
    year, month = np.divmod(np.where(numbers > 10**7, numbers // 100, numbers), 100)
    if (wrong := (year < 1900) | (year > 2199) | (month < 1) | (month > 12)).any():
        raise UserError(f"{where} holds {numbers[wrong.argmax()]}, which is not a month. {remedy}")
    return (year - 1970) * 12 + month - 1, True


def days_past_due(column: pa.ChunkedArray, settings: Performance, name: str) -> np.ndarray:
    """Each record's days as int16, or -1 where it has none. A bucket counts as its fewest days."""
    where = f"label.performance: column '{settings.days_past_due}' of {name}"
    if pa.types.is_timestamp(column.type):
        raise UserError(f"{where} holds dates. Name the column that holds days past due, or their buckets.")
    if settings.buckets or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        days = _from_buckets(column, settings, where)
    else:
        values, days = column.to_numpy(), np.full(len(column), -1, np.int16)
        filled = ~np.isnan(values) if values.dtype.kind == "f" else True
        np.clip(values, 0, MOST_DAYS, out=days, casting="unsafe", where=filled)  # paid ahead is up to date
    if len(days) >= MANY and days.all():  # accounts that always paid would get no label
        remedy = (
            "If an empty cell means that, write `buckets: {missing: 0}`."
            if column.null_count
            else "Give the months without arrears too, or use `label.reports` with a `window`."
        )
        raise UserError(f"{where} shows no account as up to date. {remedy}")
    return days


def _from_buckets(column: pa.ChunkedArray, settings: Performance, where: str) -> np.ndarray:
    listed = {level_key(value): -1 if days is None else days for value, days in settings.buckets.items()}
    coded = pc.dictionary_encode(column).combine_chunks()
    values = as_text(coded.dictionary).to_pylist()
    found = {value: listed.get(level_key(value)) for value in values}
    found |= {value: _bucket(value, settings, where) for value, days in found.items() if days is None}
    if unknown := sorted(value for value, days in found.items() if days is None):
        raise UserError(
            f"{where} holds {', '.join(map(repr, unknown[:8]))}. Say under `buckets` how many days past due each of "
            "its values stands for, as in buckets: {C: 0, 0: 1, 1: 30, 2: 60}."
        )
    by_code = np.minimum(np.array([*(found[value] for value in values), listed.get("missing", -1)]), MOST_DAYS).astype(
        np.int16
    )
    return by_code[coded.indices.fill_null(-1).to_numpy()]


def _bucket(value: str, settings: Performance, where: str) -> int | None:
    """The fewest days of a bucket that states them, such as `30-59`, `90+` or `Late (31-120 days)`."""
    text = level_key(value)
    if text in UP_TO_DATE:
        return 0
    match = BUCKET.search(text)
    if not match or re.sub(r"days?|dpd|past|due|late|overdue|[\s()_]", "", text.replace(match[0], "", 1)):
        return None
    low = int(match["low"]) + (match["over"] == ">")
    is_open = match["over"] or match["plus"]
    if text.isdigit() and any(map(str.isdigit, settings.buckets)):
        return None  # beside listed numbers, a bare number may be one more code
    high = MOST_DAYS if is_open else int(match["high"] or low)
    for key, limit in (("bad", settings.bad), ("indeterminate", settings.indeterminate)):
        if limit and low < limit <= high:
            raise UserError(
                f"{where} holds the bucket '{value}', of which only a part is {limit} days or more. "
                f"Set `{key}` to the first day of a bucket, or give this one its days under `buckets`."
            )
    return low
