"""From cells of text to a typed column, without guessing where a file could mean two things."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import numbers, times
from risk_pipeline.inputs.kinds import Column, Kind
from risk_pipeline.workflow.sections.sources import Source

_GAPS = ["N/A", "N.A.", "#N/A", "#NA", "<NA>", "NULL", "(null)", "NaN", "NaT", "\\N", "?", "--", "–", "—"]
_GAPS += ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "(blank)"]
GAPS = {"", *_GAPS, *map(str.lower, _GAPS), "Null", "NAN", "N/a"} - {"nat"}
GAPS_AMONG_NUMBERS = {"NA", "na", "None", "none", "NONE", "-", ".", "nil", "missing", "Missing"}
_PLACE = re.compile("country|nation|region|continent|origin|国|국가", re.I)
_NUMBER_LIKE = r"(?i)((US|R)\$)?\W*\d[\W\d]*(e[-+]?\d+)?$|(true|false|-?inf)$"
_FLOATED_CODE = r"^(-?(?:0|[1-9]\d*))\.0$"


class Ambiguous(UserError):
    """The column reads in two ways. Another column of the file may yet show which is meant."""


def without(text: Column, words: set[str]) -> Column:
    gaps = pc.is_in(text, pa.array(list(words), pa.string()))
    return pc.if_else(gaps, None, text) if pc.any(gaps).as_py() else text


def doubtful_gaps(name: str, values: list[str]) -> set[str]:
    """NA is also Namibia and North America, and a dash is a value where there is a plus."""
    others = set(values) - {"NA", "-"}
    places = _PLACE.search(name) or (others and all(re.fullmatch("[A-Za-z]{2}", each) for each in others))
    return {word for word, is_value in (("NA", places), ("-", "+" in others)) if not is_value}


def _composed(text: Column) -> Column:
    """One spelling for what looks alike: é as one character, and a no-break space as a space."""
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    distinct = pc.unique(text).drop_null()
    spelled = [unicodedata.normalize("NFC", each).replace("\xa0", " ") for each in distinct.to_pylist()]
    return pa.array(spelled).take(pc.index_in(text, distinct))


@dataclass
class Cells:
    """Reads the text columns of one file, and remembers what they show of its conventions."""

    where: str
    source: Source
    zone: str = "UTC"
    row_number: Callable[[int], int] = (1).__add__
    delimiter: str = ","
    last_try: bool = False  # every other column has been read, so no more will be shown
    shown: dict[str, set[Any]] = field(default_factory=lambda: {"decimal": set(), "day_first": set()})

    def place(self, name: str, position: int) -> str:
        return f"{self.where}, row {self.row_number(position):,}, column '{name}'"

    def text(self, name: str, cells: Column) -> Column:
        if len(cells) < 10_000 or len(pc.unique(cells[:2000])) > 1000:
            return self._tidied(name, cells)
        # A category: tidy each value once.
        coded = pa.table([cells], [name])[0].dictionary_encode().combine_chunks()
        tidied = self._tidied(name, coded.dictionary)
        return cells if tidied.equals(coded.dictionary) else tidied.take(coded.indices)

    def _tidied(self, name: str, cells: Column) -> Column:
        text = _composed(pc.utf8_trim_whitespace(cells))
        if pc.any(pc.starts_with(text, '="')).as_py():  # how exports keep Excel from reading a code as a number
            text = pc.replace_substring_regex(text, '^="([^"]*)"$', r"\1")
        if self.source.missing is not None:
            text = without(text, {"", *self.source.missing})
        else:
            text = without(text, GAPS)
            if pc.any(pc.is_in(text, pa.array(["NA", "-"]))).as_py():
                text = without(text, doubtful_gaps(name, pc.unique(text).drop_null().to_pylist()))
        if pc.any(pc.ends_with(text, ".0")).as_py():  # the code 7, saved from a column of floats
            text = pc.replace_substring_regex(text, _FLOATED_CODE, r"\1")
        return text

    def read(self, name: str, cells: Column, kind: Kind | None) -> Column:
        """The column as `kind`, or else as what its values are."""
        if kind == "text":
            return self.text(name, cells)
        if not self.source.missing and (plain := self._plain(cells, kind)) is not None:
            return plain
        gaps = {*GAPS, *GAPS_AMONG_NUMBERS, *(self.source.missing or ())}
        if not (likely := kind or _likely_kind(cells, gaps)):
            return self.text(name, cells)
        values = without(pc.utf8_trim_whitespace(cells), gaps)
        if values.null_count == len(values):
            return values
        if (column := self._plain(values, kind)) is None:
            column = (self._times if likely == "time" else self._numbers)(name, values, bool(kind))
        return self.text(name, cells) if column is None else column

    def _plain(self, values: Column, kind: Kind | None) -> Column | None:
        """The fast path, for what programs write."""
        if kind != "time" and (column := numbers.plain_numbers(values)) is not None:
            if pa.types.is_floating(column.type) and not self._point_is_decimal(values):
                return None
            if pa.types.is_string(column.type):
                return values.cast(pa.float64()) if kind else column
            return column if kind or not numbers.has_leading_zero(values) else None
        return times.plain_times(values) if kind in (None, "time") and not self.source.date_format else None

    def _point_is_decimal(self, values: Column) -> bool:
        grouped, present = r"^-?([1-9]\d{0,2}\.\d{3}|\d+)$", values.drop_null()
        if all(pc.all(pc.match_substring_regex(some, grouped)).as_py() for some in (present[:50], present)):
            return False
        self.shown["decimal"].add(".")
        return self.source.decimal != ","

    def _numbers(self, name: str, values: Column, needed: bool) -> Column | None:
        distinct = pc.unique(values).drop_null()
        if not needed and numbers.has_leading_zero(distinct):
            return None
        readings = numbers.respelled(distinct, self.source.percent == "fraction")
        has_comma = pc.any(pc.match_substring(distinct, ",")).as_py()
        usual = "." if self.delimiter == "," or not (has_comma or self.delimiter == ";") else None
        plain = self._chosen(name, values, distinct, readings, "decimal", needed, usual)
        if plain is None or (column := numbers.plain_numbers(plain)) is None:
            return None
        return column.cast(pa.float64()) if needed and pa.types.is_string(column.type) else column

    def _times(self, name: str, values: Column, needed: bool) -> Column | None:
        distinct = pc.unique(values).drop_null()
        readings = times.readings(distinct, self.zone, self.source.date_format)
        dotted = pc.all(pc.match_substring_regex(distinct, r"^\d\d?\.\d\d?\.\d{4}")).as_py()
        return self._chosen(name, values, distinct, readings, "day_first", needed, True if dotted else None)

    def _chosen(
        self,
        name: str,
        values: Column,
        distinct: pa.Array,
        readings: dict[Any, pa.Array],
        setting: str,
        needed: bool,
        usual: Any,
    ) -> Column | None:
        """The reading that the setting, the column or the rest of the file calls for. None means text."""
        choice = getattr(self.source, setting)
        fewest = min(reading.null_count for reading in readings.values())
        fitting = [key for key, reading in readings.items() if reading.null_count == fewest]
        positions = pc.index_in(values, distinct)
        if not needed and not _few_strays(readings[fitting[0]], positions):
            return None
        first, second = readings.values()
        if choice is None and len(fitting) == 1:
            self.shown[setting].add(choice := fitting[0])
        elif choice is None and (fewest or first.equals(second)):
            choice = fitting[0]
        elif choice is None:
            shown = list(self.shown[setting])
            choice = shown[0] if len(shown) == 1 else usual
            if choice is None or not self.last_try:
                position = pc.index(pc.not_equal(first, second).take(positions), True).as_py()
                raise Ambiguous(f"{self.place(name, position)}: '{values[position]}' {_DOUBTS[setting]}")
        column = readings[choice].take(positions)
        if readings[choice].null_count:
            strays = pc.and_(pc.is_null(column), pc.is_valid(values))
            position, count = pc.index(strays, True).as_py(), pc.sum(strays).as_py()
            more = f" (nor are {count - 1:,} more)" if count > 1 else ""
            what, remedy = _STRAYS[setting]
            codes = "" if needed else " If the column holds codes, list it under `categories`."
            value = values[position].as_py()[:60]
            raise UserError(f"{self.place(name, position)}: '{value}' is not {what}{more}. {remedy}{codes}")
        return column


def _likely_kind(cells: Column, gaps: set[str]) -> Kind | None:
    """What a sample of the cells suggests trying. None means text."""
    present = cells.drop_null()
    sample = present.take(np.arange(0, len(present), 1 + len(present) // 500)).to_pylist()
    values = [value for cell in sample if (value := cell.strip()) not in gaps]
    if not values:  # the few values among the gaps were missed
        rest = without(pc.utf8_trim_whitespace(present), gaps).drop_null()
        values = rest[:500].to_pylist()
    counts = Counter(values)

    def mostly(pattern: str) -> bool:
        return sum(count for value, count in counts.items() if re.match(pattern, value[:100])) > 0.3 * len(values)

    return "time" if mostly(times.DATE_LIKE) else "number" if mostly(_NUMBER_LIKE) else None


def _few_strays(reading: pa.Array, positions: Column) -> bool:
    """Whether the values that did not parse are slips, and not a sign that the column is text."""
    rows = len(positions) - positions.null_count
    strays = pc.sum(reading.is_null().take(positions)).as_py()
    rare = strays <= max(1, rows // 50) and 2 * strays < rows
    return rare or (reading.null_count <= 3 and len(reading) > 30)


_DOUBTS = {
    "decimal": "could have a decimal mark or a thousands separator. "
    "Say which, as in table: {path: ..., decimal: ','} or decimal: '.', or with --decimal.",
    "day_first": "could have its day or its month first. "
    "Say which, as in table: {path: ..., day_first: true} or false, "
    "or with --day-first or --month-first.",
}
_STRAYS = {
    "decimal": ("a number", "Correct it, or list it under the table's `missing`, or set its `decimal`."),
    "day_first": (
        "a date",
        "Write it as 2024-01-31, or set the table's `day_first`, `date_format` or `missing`. "
        "Excel's day counts need `date_format: serial`, and counts of seconds `time.seconds_since`.",
    ),
}
