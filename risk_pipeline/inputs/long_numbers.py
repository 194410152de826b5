"""Keys and codes that a spreadsheet, or a column of floats, has rounded. Clients would merge, so they are refused."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.kinds import Column
from risk_pipeline.inputs.numbers import EXACT, largest

_SHORTENED = r"^\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$"  # Excel shows 12 digits or more as 4.11111E+15
_EXCEL_DIGITS = 15  # that it keeps; the later ones become zeros
_FEWEST = 8  # so many long numbers do not all end in zero by chance


def refuse_rounded(name: str, column: Column, cells: Cells) -> None:
    """`column` is a key or code as the file has it, in text or numbers."""
    if cells.chosen_spelling(name) == "exact" or column.null_count == len(column):
        return
    position = -1
    if pa.types.is_string(column.type):
        if pc.max(pc.binary_length(column)).as_py() > 4 and pc.any(pc.match_substring(column, "+")).as_py():
            position = pc.index(pc.match_substring_regex(pc.utf8_trim_whitespace(column), _SHORTENED), True).as_py()
    elif pa.types.is_floating(column.type):
        limit = 2.0**24 if column.type == pa.float32() else EXACT
        position = pc.index(pc.greater(pc.abs(column), limit), True).as_py() if largest(column) > limit else -1
    if position < 0 and _all_end_in_zero(column):
        position = pc.index(column.is_valid(), True).as_py()
    if position >= 0:
        raise UserError(
            f"{cells.place(name, position)}: {column[position]} has lost its last digits, as long numbers do in a "
            "spreadsheet or a column of floats, so different keys would become one. Export the column again as text "
            f"(in pandas, read it with dtype=str). If they are right, set the table's spelling: {{{name}: exact}}."
        )


def _all_end_in_zero(column: Column) -> bool:
    pattern = rf"\s*\d{{{_EXCEL_DIGITS}}}0+(\.0)?\s*"
    first = [
        f"{each:.0f}" if isinstance(each, float) else str(each) for each in column[:2000].drop_null()[:20].to_pylist()
    ]
    if sum(bool(re.fullmatch(pattern, each)) for each in first) < max(1, len(first) // 2):
        return False
    texts = [f"{each:.0f}" if isinstance(each, float) else str(each) for each in pc.unique(column)[:1000].to_pylist()]
    long = [each for each in texts if len(each.strip().removesuffix(".0")) > _EXCEL_DIGITS]
    return len(long) >= _FEWEST and all(re.fullmatch(pattern, each) for each in long)
