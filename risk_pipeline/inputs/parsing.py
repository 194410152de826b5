"""From cells of text to numbers and times, without guessing where a file could mean two things."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import numbers, times, units
from risk_pipeline.inputs.cells import GAPS, GAPS_AMONG_NUMBERS, Ambiguous, Cells, without
from risk_pipeline.inputs.choice import Choice
from risk_pipeline.inputs.kinds import Column, Kind, sample
from risk_pipeline.names import fold

ORDER, YEAR_MONTH = "order of dates", "18-Dec"  # names of conventions
_DECIMAL_DOUBT = (
    "could have a decimal mark or a thousands separator. "
    "Say which, as in table: {path: ..., decimal: ','} or decimal: '.', or with --decimal."
)
_ORDER_DOUBT = (
    "could have its day or its month first. "
    "Say which, as in table: {path: ..., day_first: true} or false, or with --day-first or --month-first."
)
_YEAR_DOUBT = (
    "could have its year, its day or its month first. Say which, as in table: {path: ..., date_format: '%y/%m/%d'} "
    "for the year, or day_first: true or false, or with --day-first or --month-first."
)
_NO_NUMBER = "a number", "Correct it, or list it under the table's `missing`, or set its `decimal`."
_NO_DATE = (
    "a date",
    "Write it as 2024-01-31, or set the table's `day_first`, `date_format` or `missing`. Excel's day counts need "
    "`date_format: serial`, Unix seconds `date_format: unix`, and other counts `time.since` and `time.unit`.",
)


def parsed(name: str, text: Column, kind: Kind | None, cells: Cells) -> Column | None:
    """The column as `kind`, or else as the numbers or times that it holds. None means that it is text."""
    if not cells.source.missing and (plain := _plain(name, text, kind, cells)) is not None:
        return plain
    gaps = {*GAPS, *GAPS_AMONG_NUMBERS, *(cells.source.missing or ())}
    if not (likely := kind or _likely_kind(text, gaps)):
        return None
    values = without(pc.utf8_trim_whitespace(text), gaps)
    if values.null_count == len(values):
        return values
    if pc.any(pc.starts_with(values, '="')).as_py() and kind:
        values = pc.replace_substring_regex(values, '^="([^"]*)"$', r"\1")
    if (column := _plain(name, values, kind, cells)) is not None:
        return column
    if (
        likely == "time"
        and not kind
        and cells.is_key(name)
        and not pc.any(pc.match_substring_regex(values, r"\d{4}")).as_py()
    ):
        with suppress(UserError):
            return _times(name, values, False, cells)
        return None  # a key such as the sort code 10-11-12
    return (_times if likely == "time" else _numbers)(name, values, bool(kind), cells)


def _likely_kind(text: Column, gaps: set[str]) -> Kind | None:
    """What a sample of the cells suggests trying. None means text."""
    values = [value for cell in sample(text).to_pylist() if (value := cell.strip()) not in gaps]
    if not values:  # the few values among the gaps were missed
        values = without(pc.utf8_trim_whitespace(text), gaps).drop_null()[:500].to_pylist()
    counts = Counter(values)

    def mostly(pattern: str) -> bool:
        return sum(count for value, count in counts.items() if re.match(pattern, value[:100])) > 0.3 * len(values)

    return "time" if mostly(times.DATE_LIKE) else "number" if mostly(numbers.NUMBER_LIKE) else None


def _plain(name: str, values: Column, kind: Kind | None, cells: Cells) -> Column | None:
    """The fast path, for what programs write."""
    if kind != "time" and (column := numbers.plain_numbers(values)) is not None:
        if pa.types.is_floating(column.type) and not _point_is_decimal(values, cells):
            return None
        if pa.types.is_string(column.type):
            return values.cast(pa.float64()) if kind else None
        return units.in_unit(name, column, cells) if kind or not _are_codes(name, values, cells) else None
    if kind == "time" and (counts := numbers.try_cast(values, pa.float64())) is not None:
        return unix_times(numbers.plain_numbers(values) if numbers.largest(counts) < 9e18 else counts, cells)
    if kind in (None, "time") and not cells.source.date_format and (column := times.plain_times(values)) is not None:
        return _with_dates_noted(name, column, values, cells)
    return None


def unix_times(counts: Column, cells: Cells) -> Column | None:
    """Ten digits may also be a date and an hour, so seconds need the setting."""
    if cells.source.date_format == "unix":
        return times.unix_times(counts, set(times.UNIX_DIGITS))
    is_compact = 1.9e13 < numbers.largest(counts) < 2.2e13 or cells.source.date_format
    return None if is_compact else times.unix_times(counts, set(times.UNIX_DIGITS) - {10})


def _are_codes(name: str, values: Column, cells: Cells) -> bool:
    if fold(name) in cells.hints.amounts:
        return False
    return numbers.has_leading_zero(values) if cells.is_key(name) else numbers.are_codes(name, values)


def _decimal_convention(cells: Cells) -> str:
    """A file that was saved with another delimiter was saved with another decimal mark, as like as not."""
    if cells.is_typed:  # its text came from the files that were seen before, if from any
        return next((name for name in cells.hints.conventions if name.startswith("decimal")), "decimal mark")
    return f"decimal mark beside {cells.delimiter!r}"


def _point_is_decimal(values: Column, cells: Cells) -> bool:
    grouped, present = r"^-?([1-9]\d{0,2}\.\d{3}|\d+)$", values.drop_null()
    if all(pc.all(pc.match_substring_regex(some, grouped)).as_py() for some in (present[:50], present)):
        return False
    if cells.is_typed:
        return True
    cells.shown[_decimal_convention(cells)].add(".")
    return cells.source.decimal != ","


def _numbers(name: str, values: Column, needed: bool, cells: Cells) -> Column | None:
    distinct = pc.unique(values).drop_null()
    if not needed and _are_codes(name, distinct, cells):
        return None
    has_comma = pc.any(pc.match_substring(distinct, ",")).as_py()
    usual = "." if cells.delimiter == "," or not (has_comma or cells.delimiter == ";") else None
    choice = Choice(name, values, distinct, numbers.respelled(distinct), needed, cells)
    plain = choice.made(_decimal_convention(cells), cells.source.decimal, usual, _DECIMAL_DOUBT, _NO_NUMBER)
    if plain is None or (column := numbers.plain_numbers(plain)) is None:
        return None
    if pa.types.is_string(column.type):
        return column.cast(pa.float64()) if needed else column
    units.note_currency(name, values, distinct, cells)
    is_percent = pc.match_substring_regex(distinct, "[%％]")
    return units.in_unit(name, column, cells, is_percent.take(choice.positions) if pc.any(is_percent).as_py() else None)


def _times(name: str, values: Column, needed: bool, cells: Cells) -> Column | None:
    distinct, source = pc.unique(values).drop_null(), cells.source
    rule, near = cells.rule(name), date.today().year + times.YEARS_AHEAD
    last_year = (rule and rule.last_year) or times.last_year_by_name(name)
    last_year = last_year or {1900: date.today().year, 2000: 2068, None: None}[source.century]
    dotted = pc.all(pc.match_substring_regex(distinct, r"^\d\d?\.\d\d?\.\d{4}")).as_py()
    given = {True: times.DAY_FIRST, False: times.MONTH_FIRST, None: None}[source.day_first]

    def read(last_year: int) -> Column | None:
        readings = times.readings(distinct, cells.zone, source.date_format, last_year)
        choice = Choice(name, values, distinct, readings, needed, cells)
        doubt = _YEAR_DOUBT if times.YEAR_FIRST in choice.fitting else _ORDER_DOUBT
        return choice.made(ORDER, given, times.DAY_FIRST if dotted else None, doubt, _NO_DATE)

    if (column := read(last_year or 2068)) is None:
        return None
    _refuse_days_without_years(name, values, distinct, cells)
    years = times.years(column.drop_null().to_numpy())
    if not last_year and years.max() > near and not column.equals(earlier := read(near)):
        if years.min() >= 2000:  # no year of the last century shows that the column reaches back
            position = pc.index(pc.not_equal(column, earlier), True).as_py()
            raise Ambiguous(
                f"{cells.place(name, position)}: '{values[position]}' could be in this century or the last. "
                "Say which, as in table: {path: ..., century: 1900} or 2000."
            )
        column = earlier
    return _with_dates_noted(name, column, values, cells)


def _refuse_days_without_years(name: str, values: Column, distinct: pa.Array, cells: Cells) -> None:
    """Excel makes 5-Mar of the month Mar-05, but leaves Mar-95 alone. A file with both was saved so."""
    day, month = r"(0?[1-9]|[12]\d|3[01])(st|nd|rd|th|\.)?", r"[A-Za-z]{3,9}\.?"
    doubtful = distinct.filter(pc.match_substring_regex(distinct, f"^{day}[-/ ]?{month}$"))
    if pc.all(pc.match_substring_regex(distinct, f"^{month}[-/ ]{day}$")).as_py() and times.are_days(
        distinct.to_pylist()
    ):
        doubtful = distinct
    if not len(doubtful) or cells.source.date_format:
        return
    if pc.any(pc.match_substring_regex(distinct, r"^[A-Za-z]{3}-(00|3[2-9]|[4-9]\d)$")).as_py():
        cells.shown[YEAR_MONTH].add("year and month")
    elif not cells.convention(YEAR_MONTH, ["year and month"]) and not (
        (rule := cells.rule(name)) and rule.grain == "month"
    ):
        raise Ambiguous(
            f"{cells.place(name, pc.index(values, doubtful[0]).as_py())}: '{doubtful[0]}' could be a day without its "
            "year, or a year and a month. Write the year in full or, for a year and a month, set "
            "table: {path: ..., date_format: '%y-%b'} or '%b-%y'."
        )


def _with_dates_noted(name: str, column: Column, written: Column, cells: Cells) -> Column:
    """In the column that says when rows happened, bare dates among times matter."""
    if fold(name) != cells.hints.time or cells.source.date_format in ("serial", "unix"):
        return column
    if pc.all(has_colon := pc.match_substring(written, ":")).as_py():
        return column
    is_date = pc.invert(pc.or_(has_colon, pc.match_substring_regex(written, r"\d{14}|T\d")))
    if not pc.any(is_date).as_py():
        return column
    if not pc.all(is_date).as_py():
        cells.notes[name]["has_dates"] = True
    return pc.if_else(is_date, times.last_instants(column), column) if cells.hints.dates_end_late else column
