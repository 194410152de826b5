"""The contract of a table: what each column means, settled when it is first accepted and imposed from then on."""

from typing import Literal

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from risk_pipeline.names import TIME

WALL, INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")
EMPTY = "null"  # the type of a column that has held no value yet
PERCENT, FRACTION = "%", "% as a fraction"  # units: 14.47% is kept as 14.47, or as 0.1447
# Arrow's names for the types that a column can have, each able to hold the values of those before it.
TYPE_NAMES = {
    EMPTY: "empty so far",
    "int64": "whole number",
    "float": "number",
    "double": "number",
    str(WALL): "time",
    str(INSTANT): "time with an offset",
    "string": "text",
}


def arrow_type(name: str) -> pa.DataType:
    return INSTANT if name == str(INSTANT) else pa.type_for_alias(name)


def widest(types: set[str]) -> str:
    """The narrowest type that holds the values of all these."""
    if types - {EMPTY} == {"int64", "float"}:
        return "double"
    return max(types, key=list(TYPE_NAMES).index, default=EMPTY)


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Spelling(_Value):
    """How a key or code is written. Other spellings of the same value are changed to this one."""

    case: Literal["lower", "upper"] | None = None
    digits: int = 0  # the shortest length of a value that is all digits; with 0, zeros stay as they come
    padded: bool = False  # shorter numbers are filled with zeros to that length
    first_seen: bool = False  # no rule describes the values, so each keeps the spelling that it first had
    zeros_count: bool = False  # 07 and 7, or 1.1 and 1.10, are different values
    value_labels: dict[str, str] = {}  # by the code that each stands for, as in an SPSS file, or 1 for True

    def __str__(self) -> str:
        zeros = f"zeros fill {self.digits} digits" if self.padded else "zeros count" if self.zeros_count else ""
        parts = [self.case and f"{self.case} case", zeros, self.first_seen and "as first seen"]
        return ", ".join(part for part in parts if part) or "as written"


class ColumnContract(_Value):
    type: str
    until_filled: str = "double"  # the type that an EMPTY column is given in the meantime
    unit: str | None = None  # PERCENT, FRACTION or a currency's sign
    sizes: tuple[float, float, float] | None = None  # a small, a usual and a large value, which tell 14.47 from 0.1447
    last_year: int | None = None  # the latest year that two digits can stand for
    grain: Literal["month", "day", "instant"] | None = None  # with `day`, a TIME at midnight is only a date
    key: str | None = None  # the name of the key that it holds; a joined table's side has that of ours
    spelling: Spelling | None = None
    words: dict[str, bool] | None = None  # for words such as N/A that the first rows held: whether each means no value
    is_typed: bool = False  # its text first came from a source with types, which needs no word for "no value"
    is_wordy: bool = False  # hardly any value was a number or a flag
    never_empty_but: str | None = None  # it had no empty cell, but this word, which pandas reads as one
    values: list[str] | None = None  # all that a label's column has held


class Contract(_Value):
    """Plain JSON, which holds no key and no value of any row but the label's."""

    columns: dict[str, ColumnContract] = {}
    conventions: dict[str, list[str]] = {}  # what the files have shown, such as the order of day and month
    basis: str = ""  # a signature of the workflow's settings that bear on reading
    settled_on: str = ""  # and of the files that were read to settle it
    inherited: bool = False  # it describes rows that a release without contracts has read

    @property
    def types(self) -> dict[str, str]:
        """Arrow's name for each column's type."""
        return {name: each.until_filled if each.type == EMPTY else each.type for name, each in self.columns.items()}

    @property
    def grain(self) -> str | None:
        return self.columns[TIME].grain if TIME in self.columns else None

    def grew_from(self, older: "Contract") -> bool:
        """Whether rows under this contract mean what they did under the older one.

        A night may add columns, give an empty one its first values, and let fractions into an amount or anything
        into an ignored column.
        """
        return all(self.keeps_meaning(name, older) for name in older.columns)

    def keeps_meaning(self, name: str, older: "Contract") -> bool:
        old, new = older.columns[name], self.columns.get(name)
        if old.type == EMPTY or new == old:
            return True
        if not new or (new.unit, new.key, new.spelling, new.values) != (old.unit, old.key, old.spelling, old.values):
            return False
        # The other terms only help to read later files, so they may be settled again from more rows.
        words, old_words = new.words or {}, old.words or {}
        if (name == TIME and new.grain != old.grain) or (new.words is None) != (old.words is None):
            return False
        if any(words[word] != old_words[word] for word in words.keys() & old_words.keys()):
            return False
        is_ignored = self.settled_on == older.settled_on and widest({old.type, new.type}) == new.type
        return is_ignored or new.type == old.type or (old.type, new.type) == ("int64", "double")

    def as_frame(self) -> pd.DataFrame:
        """A row for each column, in words, to show to the user."""
        rows = []
        for name, column in self.columns.items():
            notes = [f"holds {', '.join(column.values)}"] if column.values else []
            notes += [f"'{word}' is a value" for word, is_missing in (column.words or {}).items() if not is_missing]
            kind = TYPE_NAMES[column.type]
            if name == TIME:
                name, kind = "(the row's time)", "date" if column.grain == "day" else "date and time of day"
            spelling = str(column.spelling) if column.spelling and (column.key or column.spelling.padded) else ""
            rows.append((name, kind + ", key" * bool(column.key), column.unit or "", spelling, "; ".join(notes)))
        return pd.DataFrame(rows, columns=["column", "type", "unit", "spelling", "notes"])

    def remarks(self) -> list[str]:
        """The guesses that a user should look over, as sentences."""
        columns = self.columns.items()
        padded = [name for name, each in columns if each.spelling and each.spelling.padded and not each.key]
        percentages = [name for name, each in columns if each.unit == PERCENT]
        texts = {
            "Read as codes, for their leading zeros: {}. List amounts under the table's `numbers`.": padded,
            "Read as percentages, so that 14.47% is 14.47: {}.": percentages,
        }
        return [text.format(", ".join(names)) for text, names in texts.items() if names]
