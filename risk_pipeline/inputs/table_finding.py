"""Finding the table in a sheet of cells: under its titles, and without units, totals, gaps and repeated headers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.cells import GAPS, Cells
from risk_pipeline.inputs.conversion import typed
from risk_pipeline.inputs.kinds import Hints
from risk_pipeline.names import fold

TOP_ROWS = 50  # searched for the header
TITLE, EMPTY, FOOT, HEADER = "title above the header", "empty row", "total or note", "repeated header"
UNITS = "row of units"
_UNIT = re.compile(
    r"[(\[（].*[)\]）]|[-%$€£¥]|(in )?(usd|eur|gbp|cny|rmb|jpy|krw|chf|kg|years?|months?|days?|count|percent)"
    r"|[ymd]{2,4}([-/.][ymd]{2,4}){1,2}|万?元|[岁年月天次]",
    re.I,
)
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|合计|总计|小计|合計|總計|합계|총계)\b", re.I)
_FIGURE = re.compile(r"[\W\d]*\d[\W\d]*")


def filled(row: Sequence[str | None]) -> list[str]:
    return [text for cell in row if cell and (text := cell.strip())]


def known_names(row: Sequence[str], hints: Hints) -> int:
    return len({*map(fold, hints.expected), *hints.kinds}.intersection(map(fold, row)))


def find_header(rows: Sequence[Sequence[str]], hints: Hints, cells: Cells) -> int:
    """The row with the most of the names that we expect, or else the first that is about full."""
    counts = [len(filled(row)) for row in rows]
    if not any(counts):
        raise UserError(f"{cells.where} is empty. Save it again, with a header and its rows.")
    if chosen := cells.source.header_row:
        if chosen > len(rows) or not counts[chosen - 1]:
            raise UserError(f"{cells.where} has no names in row {chosen}. Correct `header_row`.")
        return chosen - 1
    # The first name may be blank, over an index.
    full = [at for at, row in enumerate(rows) if counts[at] and counts[at] + (not row[0]) >= 0.7 * max(counts)]
    named = [at for at in range(full[0] + 1) if 2 * counts[at] > max(counts)] + full[1:5]
    best = max(named, key=lambda at: known_names(rows[at], hints))
    header = best if known_names(rows[best], hints) else full[0]
    names = filled(rows[header])
    if not known_names(names, hints) and 2 * sum(bool(_FIGURE.fullmatch(n)) for n in names) > len(names):
        raise UserError(
            f"{cells.where}, row {header + 1}: these look like values, not names. Add a header, "
            f"or, if they are names, write table: {{path: ..., header_row: {header + 1}}}."
        )
    return header


def is_total(row: Sequence[str | None]) -> bool:
    """A word such as Total with only figures beside it. A firm called Total Energy is no total."""
    first, *rest = filled(row) or [""]
    word = _TOTAL.match(first)
    alone = word and not re.search(r"[^\W\d]", first[word.end() :]) and (row[0] or "").strip() in ("", first)
    return bool(word and (alone or not rest) and all(_FIGURE.fullmatch(cell) for cell in rest))


def is_note(row: Sequence[str | None]) -> bool:
    """A sentence, comment or count of rows on a line of its own."""
    cells = filled(row)
    return len(cells) == 1 and bool(row[0]) and bool(re.search(r"^#|^\(\d+ rows?|[^\W\d]{2}.*[ :：]", cells[0]))


def _units(table: pa.Table) -> list[str] | None:
    """The first row, if it has no digit, and only units or blanks stand over the columns of figures."""
    top = table[:TOP_ROWS]
    row = [(column[0].as_py() or "").strip() for column in top.columns] if len(top) > 1 else []
    if any(re.search(r"\d", cell) for cell in row):
        return None
    if row and all(re.fullmatch("--+", cell) for cell in row):  # the rule that a SQL client draws
        return row
    over_figures, others = list[str](), list[str]()
    for cell, name, column in zip(row, top.column_names, top.columns, strict=False):
        if cell:
            below = set(filled(column.to_pylist())) - GAPS - {cell, name}
            (over_figures if 2 * sum(map(bool, map(_FIGURE.fullmatch, below))) > len(below) else others).append(cell)
    # A dash alone may be a row's gap, so it counts only where the row says nothing else.
    named = set(over_figures) - {"-"} if others else over_figures
    return row if named and all(map(_UNIT.fullmatch, over_figures)) and not GAPS.intersection(over_figures) else None


def _rows_like(table: pa.Table, wanted: Sequence[str]) -> np.ndarray:
    """The rows that hold these cells, whatever their case and spaces. Few rows outlast the first column."""
    rows = None
    for column, value in zip(table.columns, wanted, strict=True):
        text = pc.utf8_trim_whitespace(column if rows is None else column.take(rows))
        same = pc.equal(pc.utf8_lower(text) if value else text, value.strip().lower()).fill_null(not value)
        found = np.flatnonzero(same.to_numpy())
        rows = found if rows is None else rows[found]
        if not len(rows):
            break
    assert rows is not None
    return rows


def body(table: pa.Table, above: Sequence[Sequence[str]], aside: Counter[str], hints: Hints, cells: Cells) -> pa.Table:
    """The typed table, from the text under the header and the rows `above` it."""
    aside.update(TITLE if filled(row) else EMPTY for row in above)
    keep = np.ones(len(table), bool)
    for reason, row in {EMPTY: [""] * table.num_columns, HEADER: table.column_names, UNITS: _units(table)}.items():
        found = _rows_like(table, row) if row else np.empty(0, int)
        aside[reason] += int(keep[found].sum())
        keep[found] = False
    for last in np.flatnonzero(keep)[::-1][:TOP_ROWS] if table.num_columns > 1 else ():
        foot = [column[last].as_py() for column in table.columns]
        if not (is_total(foot) or (is_note(foot) and table.num_columns > 2)):
            break
        keep[last] = False
        aside[FOOT] += 1
    table = table if keep.all() else table.filter(keep)
    used = [
        position
        for position, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True))
        if name.strip() or column.null_count < len(column)
    ]
    numbered = replace(cells, row_number=lambda at: len(above) + 2 + int(np.flatnonzero(keep)[at]))
    return typed(table.select(used), hints, numbered, infer=True, set_aside=aside)
