"""One request's row under the contract, in microseconds. Anything unusual takes the general route of `accept`."""

import re
import struct
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa

from risk_pipeline.core.types import label_key
from risk_pipeline.inputs import units
from risk_pipeline.inputs.cells import DOUBTFUL_WORDS
from risk_pipeline.inputs.contract import FRACTION, INSTANT, PERCENT, WALL, ColumnContract, arrow_type
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.intake import accept
from risk_pipeline.inputs.manifest import MAIN
from risk_pipeline.inputs.times import MANY_DATES
from risk_pipeline.names import ADDED, TIME, fold

ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?)?")
UNTIDY = re.compile(r"^\s|\s$|^=|\xa0|\.0$|\d[eE]\+\d|[\ud800-\udfff]")
EXACT = 10**15  # whole numbers below this are the same in every type and program
FLOAT32 = struct.Struct("f")
Convert = Callable[[Any], Any]


class _Unusual(Exception):
    pass


def _usual(condition: object) -> None:
    if not condition:
        raise _Unusual


def _from_pandas(value: Any) -> Any:
    if type(value) is pd.Timestamp:
        return value if value.nanosecond else value.to_pydatetime()
    return None if value is pd.NA or value is pd.NaT or (type(value) is float and value != value) else value


class RowReader:
    """Gives what `accept` gives for one row, as a dict of plain Python values. TIME is a naive datetime in UTC."""

    def __init__(self, table: Input, where: str = "the request") -> None:
        self.table, self.where, self.zone = table, where, ZoneInfo(table.clock.zone)
        self._missing = set(table.sources[0].missing or ())
        rules = {name: rule for name in table.contract.columns if name != TIME and (rule := table.rule(name))}
        self._converters = {name: self._converter(name, rule) for name, rule in rules.items()}
        self._other = self._text("", ColumnContract(type="string")), self._number(ColumnContract(type="double"))
        self._taken = {*map(fold, (*rules, *table.spellings, *ADDED)), "row", ""}
        clock, self._format = table.clock, table.sources[0].date_format or ""
        has_plain_time = table.time in rules and not (table.time_else or table.time_of_day or "%Y-" in self._format)
        self._is_plain = not table.time or (has_plain_time and (not clock.origin or clock.unit == "seconds"))
        self._origin: Any = clock.instant(clock.origin).item() if clock.origin else None
        self._numbers_rows = table.role == MAIN and not table.key
        # Other rows of a data frame may tell a percentage's scale, and pandas reads some words as empty.
        self._takes_frames = not any(rule.unit in (PERCENT, FRACTION) for rule in rules.values())
        self._never_empty = [name for name, rule in rules.items() if rule.never_empty_but]
        types = table.contract.types
        self._row_type = pa.struct({name: arrow_type(type_name) for name, type_name in types.items()})
        self._other_types = [  # values that change their column's type
            (name, (float,) if name in rules else (float, int, str, datetime))
            for name in types
            if name != TIME and (name not in rules or types[name] == "int64")
        ]

    def __call__(self, row: Mapping[str, Any], where: str = "") -> dict[str, Any]:
        return self._plain(row) or accept(self.table, [row], where or self.where).to_pylist()[0]

    def of_records(self, rows: Sequence[Mapping[str, Any]], where: str) -> list[dict[str, Any]]:
        return [self(row, f"{where}, item {at}" if len(rows) > 1 else where) for at, row in enumerate(rows, 1)]

    def of_frame(self, frame: pd.DataFrame) -> list[dict[str, Any]] | None:
        """The rows of a short data frame, or None if anything in it needs `accept`."""
        names = frame.columns.tolist()
        is_plain = 0 < len(frame) < MANY_DATES and self._takes_frames and frame.index.names == [None]
        if not is_plain or len(set(names)) < len(names) or not all(type(name) is str for name in names):
            return None
        found = []
        for values in frame.to_numpy(object).tolist():
            row = dict(zip(names, map(_from_pandas, values), strict=True))
            if any(row.get(name, "") is None for name in self._never_empty) or not (plain := self._plain(row)):
                return None
            found.append(plain)
        return found

    def _plain(self, row: Mapping[str, Any]) -> dict[str, Any] | None:
        try:
            _usual(self._is_plain and row.keys() >= self.table.needs.keys())
            found = {}
            for name, value in row.items():
                convert = self._converters.get(name) or self._for_other_column(name, value)
                found[name] = None if value is None else convert(value)
            if self._numbers_rows:
                found["row"] = 0
            if self.table.time:
                found[TIME] = self._instant(row[self.table.time])
            return found
        except (_Unusual, ValueError, OverflowError):
            return None

    def _for_other_column(self, name: str, value: Any) -> Convert:
        """One that the contract lacks passes through."""
        _usual(name.isidentifier() and fold(name) not in self._taken and not self._missing)
        return {str: self._other[0], float: self._other[1]}.get(type(value), self._whole)

    @staticmethod
    def _whole(value: Any) -> int:
        _usual(type(value) in (int, bool) and abs(value) < EXACT)
        return int(value)

    def as_table(self, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
        """Rows that this reader gave, as a table with all the contract's columns."""
        if self._numbers_rows:
            rows = [{**row, "row": at} for at, row in enumerate(rows)]
        if not any(type(row.get(name)) in kinds for name, kinds in self._other_types for row in rows):
            return pa.Table.from_struct_array(pa.array(rows, self._row_type))
        columns = {}
        for name, type_name in self.table.contract.types.items():
            values = [row.get(name) for row in rows]
            kinds = set(map(type, values)) - {type(None)}
            follows_values = kinds and (not self.table.rule(name) or (type_name == "int64" and float in kinds))
            columns[name] = pa.array(values, None if follows_values else arrow_type(type_name))
        return pa.table(columns)

    def _converter(self, name: str, rule: ColumnContract) -> Convert:
        if rule.type == "string":
            convert = self._text(name, rule)
        elif arrow_type(rule.type) in (WALL, INSTANT):
            convert = lambda value: self._time(value, rule)  # noqa: E731
        else:
            convert = self._number(rule)
        if rule.values is None:
            return convert
        known = {*map(label_key, rule.values), *self.table.label_values}
        return lambda value: convert(value) if label_key(str(value)) in known else _usual(False)

    def _number(self, rule: ColumnContract) -> Convert:
        sizes = rule.sizes if rule.unit in (PERCENT, FRACTION) else None
        missing = {float(word) for word in self._missing if re.fullmatch(r"-?\d+(\.\d+)?", word)}
        type_name = rule.type

        def convert(value: Any) -> Any:
            if type(value) not in (float, int, bool) or not -EXACT < value < EXACT or value in missing:
                raise _Unusual
            if sizes and value and not units.is_within(abs(value), sizes):
                raise _Unusual
            if type_name == "int64":
                _usual(value == int(value))
                return int(value)
            return float(value) if type_name == "double" else FLOAT32.unpack(FLOAT32.pack(value))[0]

        return convert

    def _text(self, name: str, rule: ColumnContract) -> Convert:
        spell = self.table.speller(name) if rule.spelling else str
        takes_numbers, words = not (rule.spelling and rule.spelling.zeros_count), DOUBTFUL_WORDS | self._missing

        def convert(value: Any) -> str:
            if type(value) is int and takes_numbers and abs(value) < EXACT:
                value = str(value)
            if type(value) is not str or len(value) > 1000 or value in words or UNTIDY.search(value):
                raise _Unusual
            _usual(value.isascii() or unicodedata.is_normalized("NFC", value))
            return spell(value)

        return convert

    def _moment(self, value: Any) -> datetime:
        """With its zone. An hour that daylight saving repeats or skips is left to the general route."""
        if type(value) is str and ISO_TIME.fullmatch(value) and (len(value) > 10 or self.table.role == MAIN):
            value = datetime.fromisoformat(value)
        elif type(value) is int and 10**12 < value < 4 * 10**12 and self._format in ("", "unix"):
            value = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=value)
        _usual(type(value) is datetime and 1900 < value.year < 2200)
        if value.tzinfo:
            return value
        _usual(self.zone.utcoffset(value) == self.zone.utcoffset(value.replace(fold=1 - value.fold)))
        return value.replace(tzinfo=self.zone)

    def _time(self, value: Any, rule: ColumnContract) -> datetime:
        moment = self._moment(value)
        return moment.astimezone(self.zone).replace(tzinfo=None) if rule.type == str(WALL) else moment.astimezone(UTC)

    def _instant(self, value: Any) -> datetime:
        if self._origin and type(value) is int and abs(value) < 10**10:
            return self._origin + timedelta(seconds=value)
        return self._moment(value).astimezone(UTC).replace(tzinfo=None)
