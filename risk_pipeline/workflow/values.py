"""The small value types of a workflow file: durations, ranges and lists of names."""

import re
from datetime import date, timedelta
from typing import Annotated, Any, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)

SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
LONGEST = timedelta(days=36600)
CRON_FIELDS = (
    (0, 59, ""),
    (0, 23, ""),
    (1, 31, "l"),
    (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    (0, 7, "sun mon tue wed thu fri sat"),
)
YEARS = range(1900, 2200)


class Section(BaseModel):
    """Settings that refuse unknown keys. The docstring under a field is its help in editors."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )


class Column:
    """Marks a setting as a column name, which is checked against the tables and spelled as they spell it."""


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    match = re.fullmatch(r"([0-9]{1,10}) ?(w|weeks?|d|days?|h|hours?|m|min|minutes?|s|seconds?)", text)
    if not match:
        raise ValueError(f"'{value}' is not a duration. Write a whole number and a unit, as in 30d, 12h or 15min")
    seconds = int(match[1]) * SECONDS[match[2][0]]
    if seconds > LONGEST.total_seconds():
        raise ValueError(f"'{value}' is longer than 100 years. Write a shorter duration")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    seconds = int(duration.total_seconds())
    return next(f"{seconds // SECONDS[unit]}{unit}" for unit in "dhms" if seconds % SECONDS[unit] == 0)


class Span(NamedTuple):
    """Days or months, both ends included. A month is its first day, and an open end is None."""

    first: date
    last: date | None


def _span(value: Any, pattern: str, example: str, open_end: bool) -> Span:
    if isinstance(value, Span):
        return value
    match = re.fullmatch(rf"({pattern}) *\.\. *({pattern}){'?' if open_end else ''}", str(value).strip())
    if not match:
        raise ValueError(f"'{value}' is not a range. Write it as {example}")
    try:
        first, *last = (date(*[*map(int, end.split("-")), 1][:3]) for end in match.groups() if end)
    except ValueError:
        raise ValueError(f"'{value}' names a date that does not exist. Write it as {example}") from None
    if last and last[0] < first:
        raise ValueError(f"'{value}' ends before it begins. Swap its ends")
    if any(end.year not in YEARS for end in (first, *last)):
        raise ValueError(f"'{value}' is outside the years {YEARS[0]} to {YEARS[-1]}. Correct the year")
    return Span(first, last[0] if last else None)


def parse_days(value: Any) -> Span:
    return _span(value, "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}", "2024-01-01..2024-03-31", open_end=False)


def parse_months(value: Any) -> Span:
    return _span(value, "[0-9]{4}-[0-9]{1,2}", "2024-01..2024-06, or 2024-01.. up to today", open_end=True)


def check_cron(line: str) -> str:
    fields = line.lower().split()
    for field, (low, high, words) in zip(fields, CRON_FIELDS, strict=False):
        for part in field.split(","):
            found = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/[1-9]\d?|#[1-5])?", part)
            ends = filter(None, found.groups()) if found else [part]
            if not all(low <= int(end) <= high if end.isdecimal() else end in words.split() for end in ends):
                raise ValueError(f"'{part}' in '{line}' must be from {low} to {high}, as in '0 2 * * *'")
    if len(fields) != len(CRON_FIELDS):
        raise ValueError("write a cron line of five fields, such as '0 2 * * *'")
    return line


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_written(form: str) -> PlainSerializer:
    return PlainSerializer(lambda span: "..".join(end.strftime(form) if end else "" for end in span))


_TEXT = WithJsonSchema({"type": "string"})
Duration = Annotated[timedelta, PlainValidator(parse_duration), PlainSerializer(format_duration), _TEXT]
Days = Annotated[Span, PlainValidator(parse_days), _as_written("%Y-%m-%d"), _TEXT]
Months = Annotated[Span, PlainValidator(parse_months), _as_written("%Y-%m"), _TEXT]
Cron = Annotated[str, AfterValidator(check_cron)]
ColumnName = Annotated[str, Column]
ColumnNames = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=list[str] | str), Column]
