"""From cells of text to numbers and times, without guessing where a file could mean two things."""

import re
from collections import Counter
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import numbers, times, units
from risk_pipeline.inputs.cells import GAPS, GAPS_AMONG_NUMBERS, Ambiguous, Cells, without
from risk_pipeline.inputs.contract import FRACTION, PERCENT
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
        return in_unit(name, column, cells) if kind or not _are_codes(name, values, cells) else None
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
    choice = _Choice(name, values, distinct, numbers.respelled(distinct), needed, cells)
    plain = choice.made(_decimal_convention(cells), cells.source.decimal, usual, _DECIMAL_DOUBT, _NO_NUMBER)
    if plain is None or (column := numbers.plain_numbers(plain)) is None:
        return None
    if pa.types.is_string(column.type):
        return column.cast(pa.float64()) if needed else column
    _note_currency(name, values, distinct, cells)
    is_percent = pc.match_substring_regex(distinct, "[%％]")
    return in_unit(name, column, cells, is_percent.take(choice.positions) if pc.any(is_percent).as_py() else None)


def _note_currency(name: str, values: Column, distinct: pa.Array, cells: Cells) -> None:
    rule, signs = cells.rule(name), numbers.currencies(distinct)
    found = pc.unique(signs).drop_null().to_pylist()
    first = (rule and rule.unit) or next(iter(found), "")
    for sign in found:
        if not all(numbers.is_same_currency(sign, other) for other in (first, found[0])):
            position = pc.index(values, distinct[pc.index(signs, sign).as_py()]).as_py()
            raise UserError(
                f"{cells.place(name, position)}: '{values[position]}' is in {sign}, where other values are in "
                f"{found[0] if numbers.is_same_currency(sign, first) else first}. Convert them all to one unit."
            )
    if found:
        cells.notes[name]["unit"] = found[0]


def in_unit(name: str, column: Column, cells: Cells, is_percent: Column | None = None) -> Column:
    """Numbers in the column's unit. `is_percent` marks those that were written with %.

    Where the sign has come or gone since the contract was settled, the sizes seen then tell 14.47 from 0.1447.
    """
    rule = cells.rule(name)
    unit, sizes = (rule.unit, rule.sizes) if rule else (None, None)
    if is_percent is None:
        return _bare(name, column, unit, sizes, cells)
    is_percent = is_percent.fill_null(False)
    marked = pc.if_else(is_percent, column, None)
    if unit not in (PERCENT, FRACTION) and sizes:
        marked = units.scaled(marked, _factor(name, marked, sizes, 0.01, "earlier numbers", cells))
        return pc.coalesce(marked.cast(pa.float64()), column.cast(pa.float64()))
    unit = unit if unit in (PERCENT, FRACTION) else FRACTION if cells.source.percent == "fraction" else PERCENT
    cells.notes[name]["unit"] = unit
    marked = units.scaled(marked, 0.01 if unit == FRACTION else 1)
    if marked.null_count == column.null_count:
        return marked
    bare = _bare(
        name, pc.if_else(is_percent, None, column), unit, sizes or units.sizes_of(units.magnitudes(marked)), cells
    )
    return pc.coalesce(marked.cast(pa.float64()), bare.cast(pa.float64()))


def _bare(name: str, column: Column, unit: str | None, sizes: units.Sizes | None, cells: Cells) -> Column:
    if unit not in (PERCENT, FRACTION) or not sizes:
        return column
    return units.scaled(column, _factor(name, column, sizes, 100 if unit == PERCENT else 0.01, unit, cells))


def _factor(name: str, column: Column, sizes: units.Sizes, other: float, topic: str, cells: Cells) -> float:
    """1 or `other`. Where both fit, the file's other columns decide, or else the median of enough values."""
    if not len(values := units.magnitudes(column)):
        return 1
    fitting, convention = units.fitting_factors(values, sizes, other), f"{units.SCALE}{topic}"
    if len(fitting) == 1:
        cells.shown[convention].add(fitting[0])
        return fitting[0]
    is_bare = topic in (PERCENT, FRACTION)
    usual = fitting[0] if len(values) >= units.ENOUGH else 1 if is_bare and cells.hints.bare_as_stored else None
    if cells.last_try and (factor := cells.convention(convention, fitting) or usual):
        return factor
    position = pc.index(pc.not_equal(column, 0), True).as_py()
    value = column[position].as_py()
    remedy = "Write it with its sign, as in 14.47%." if is_bare else "Write it without %, as the earlier rows do."
    raise Ambiguous(
        f"{cells.place(name, position)}: this could be {value:g} or {value * other:g}, since a percentage is written "
        f"here in another way than before, and earlier values lie between {sizes[0]:g} and {sizes[2]:g}. {remedy}"
    )


def _times(name: str, values: Column, needed: bool, cells: Cells) -> Column | None:
    distinct, source = pc.unique(values).drop_null(), cells.source
    rule, near = cells.rule(name), date.today().year + times.YEARS_AHEAD
    last_year = (rule and rule.last_year) or times.last_year_by_name(name)
    last_year = last_year or {1900: date.today().year, 2000: 2068, None: None}[source.century]
    dotted = pc.all(pc.match_substring_regex(distinct, r"^\d\d?\.\d\d?\.\d{4}")).as_py()
    given = {True: times.DAY_FIRST, False: times.MONTH_FIRST, None: None}[source.day_first]

    def read(last_year: int) -> Column | None:
        readings = times.readings(distinct, cells.zone, source.date_format, last_year)
        choice = _Choice(name, values, distinct, readings, needed, cells)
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


class _Choice:
    """Between the readings of a column's distinct values, which have null where a value does not read so."""

    def __init__(
        self, name: str, values: Column, distinct: pa.Array, readings: dict[str, pa.Array], needed: bool, cells: Cells
    ) -> None:
        self.name, self.values, self.distinct, self.readings = name, values, distinct, readings
        self.needed, self.cells, self.positions = needed, cells, pc.index_in(values, distinct)
        self.fewest = min(reading.null_count for reading in readings.values())
        self.fitting = [key for key, reading in readings.items() if reading.null_count == self.fewest]

    def made(
        self, convention: str, given: str | None, usual: str | None, doubt: str, stray: tuple[str, str]
    ) -> Column | None:
        """The reading that the setting, the column, the file or earlier files call for. None means text."""
        first, cells = self.readings[self.fitting[0]], self.cells
        if not self.needed and not self._has_few_strays(first):
            return None
        rivals = [self.readings[key] for key in self.fitting if not self.readings[key].equals(first)]
        if not given and len(self.fitting) == 1:
            cells.shown[convention].add(self.fitting[0])
        choice = given or (cells.convention(convention, self.fitting, usual) if rivals else self.fitting[0])
        if not choice and not self.fewest:
            position = pc.index(pc.not_equal(first, rivals[0]).take(self.positions), True).as_py()
            raise Ambiguous(f"{cells.place(self.name, position)}: '{self.values[position]}' {doubt}")
        reading = self.readings[choice or self.fitting[0]]
        column = reading.take(self.positions)
        if reading.null_count:
            strays = pc.and_(pc.is_null(column), pc.is_valid(self.values))
            position, count = pc.index(strays, True).as_py(), pc.sum(strays).as_py()
            more = f" (nor are {count - 1:,} more)" if count > 1 else ""
            codes = " If the column holds codes, list it under `categories`"
            codes += ", and run the workflow again." if self.needed else "."
            codes *= not self.needed or (bool(cells.rule(self.name)) and stray is _NO_NUMBER)
            value = self.values[position].as_py()[:60]
            raise UserError(f"{cells.place(self.name, position)}: '{value}' is not {stray[0]}{more}. {stray[1]}{codes}")
        return column

    def _has_few_strays(self, reading: pa.Array) -> bool:
        """Whether the values that did not parse are slips or words for no value, and not a sign of text."""
        rows = len(self.positions) - self.positions.null_count
        strays = pc.sum(reading.is_null().take(self.positions)).as_py()
        if strays <= max(1, rows // 50) and 2 * strays < rows:
            return True
        are_words = not pc.any(pc.match_substring_regex(self.distinct.filter(reading.is_null()), r"\d")).as_py()
        return len(reading) > 30 + reading.null_count * are_words and (
            reading.null_count <= 3 or (are_words and 2 * strays < rows)
        )
