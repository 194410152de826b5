"""Finding the table in a sheet of cells: under its titles, and without units, totals, gaps and repeated headers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.cells import GAPS, GAPS_AMONG_NUMBERS, Cells
from risk_pipeline.inputs.conversion import typed
from risk_pipeline.inputs.kinds import Hints
from risk_pipeline.names import fold

TOP_ROWS = 50  # searched for the header
TITLE, EMPTY, FOOT, HEADER = "title above the header", "empty row", "total or note", "repeated header"
UNITS, SECOND_HEADER = "row of units", "second header row"
_NUMBERED_NAME = re.compile(r"(?i)[a-z]|([a-z]|var|col|column|field|attr|unnamed:)[ _]?\d+")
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


def top_rows(cells: Cells) -> int:
    """How many of a file's first rows `find_header` needs."""
    return TOP_ROWS + (cells.source.header_row or 0)


def find_header(rows: Sequence[Sequence[str]], hints: Hints, cells: Cells) -> tuple[list[str], int]:
    """The names of the columns, and the position of the first row under them."""
    counts, given = [len(filled(row)) for row in rows], cells.source.names
    if not any(counts):
        raise UserError(f"{cells.where} is empty. Save it again, with a header and its rows.")
    if chosen := cells.source.header_row:
        if chosen > len(rows) or not counts[chosen - 1]:
            raise UserError(f"{cells.where} has no names in row {chosen}. Correct `header_row`.")
        return _fitted(given, rows[chosen - 1], cells) if given else list(rows[chosen - 1]), chosen
    # The first name may be blank, over an index.
    full = [at for at, row in enumerate(rows) if counts[at] and counts[at] + (not row[0]) >= 0.7 * max(counts)]
    named = [at for at in range(full[0] + 1) if 2 * counts[at] > max(counts)] + full[1:5]
    best = max(named, key=lambda at: known_names(rows[at], hints))
    if given and 2 * known_names(rows[best], Hints(expected=tuple(given))) <= counts[best]:
        first = next(at for at, row in enumerate(rows) if counts[at] > 1 or at == full[0])
        return _fitted(given, rows[first], cells), first
    header = best if known_names(rows[best], hints) else _without_known_names(rows, full[0], cells)
    names = list(rows[header])
    if header and _are_names(names, rows[header + 1 :]) and counts[header - 1] > 1:  # a cell merged over both rows
        names = [name or upper for name, upper in zip_longest(names, rows[header - 1][: len(names)], fillvalue="")]
    return names, header + 1


def _fitted(names: list[str], row: Sequence[str], cells: Cells) -> list[str]:
    if len(names) > len(row) or filled(row[len(names) :]):
        raise UserError(f"{cells.where} has {len(row)} columns, and `names` lists {len(names)}. Name each column.")
    return names + [""] * (len(row) - len(names))


def _without_known_names(rows: Sequence[Sequence[str]], first: int, cells: Cells) -> int:
    """The first full row is the header, unless it holds values or a second row of names follows."""
    row, below = rows[first], [each for each in rows[first + 1 :] if each != rows[first]]
    names, over_figures = filled(row), [cell for cell in _over_figures(row, below) if cell and cell not in GAPS]
    recurring = [
        at for at, cell in enumerate(row) if cell.strip() and any(each[at : at + 1] == [cell] for each in below)
    ]
    figures = sum(bool(_FIGURE.fullmatch(name)) for name in names)
    is_all_figures = over_figures and all(map(_FIGURE.fullmatch, over_figures))
    if is_all_figures or 2 * figures > len(names) or (2 * len(recurring) > len(names) > 1 and not over_figures):
        raise UserError(
            f"{cells.where}, row {first + 1}: these look like values, not names, so the file seems to have no header. "
            "Add one, or list the names as in table: {path: ..., names: [id, age, ...]} or with --names. "
            f"If they are names, write header_row: {first + 1} or --header-row {first + 1}."
        )
    if not below or not _are_names(below[0], below[1:]):
        return first
    if len(names) < len(row) or len(set(names)) < len(names) or all(map(_NUMBERED_NAME.fullmatch, names)):
        return first + 1  # the upper row only groups or numbers the columns
    raise UserError(
        f"{cells.where} has two header rows, {first + 1} and {first + 2}. Say which holds the names, as in "
        f"table: {{path: ..., header_row: {first + 2}}} or with --header-row. The other is then set aside."
    )


def _over_figures(row: Sequence[str], below: Sequence[Sequence[str]]) -> list[str]:
    """The row's cells that stand over a column of figures."""
    found = []
    for at, cell in enumerate(row):
        values = [value for each in below[:20] if len(each) > at and (value := each[at].strip()) not in GAPS]
        if values and 4 * sum(bool(_FIGURE.fullmatch(value)) for value in values) > 3 * len(values):
            found.append(cell.strip())
    return found


def _are_names(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether different words, which are no units and do not mean "no value", head all the columns of figures."""
    if len(below) < 2 or any(map(_FIGURE.fullmatch, row)):
        return False
    for cell, under in zip(row, below[0], strict=False):  # tx1 over tx2 is an id, and no name
        if cell.strip() and re.sub(r"\d+", "0", cell) == re.sub(r"\d+", "0", under):
            return False
    words = [cell for cell in _over_figures(row, below) if cell]
    are_words = all(re.match(r"\W*[^\W\d]", word) and word not in GAPS | GAPS_AMONG_NUMBERS for word in words)
    return are_words and len(set(words)) == len(words) > 1 and not all(map(_UNIT.fullmatch, words))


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


def _units(top: list[list[str]], names: list[str]) -> list[str] | None:
    """The first row, if it has no digit, and only units or blanks stand over the columns of figures."""
    row = top[0] if len(top) > 1 else []
    if any(re.search(r"\d", cell) for cell in row):
        return None
    if row and all(re.fullmatch("--+", cell) for cell in row):  # the rule that a SQL client draws
        return row
    over_figures, others = list[str](), list[str]()
    for cell, name, column in zip(row, names, zip(*top, strict=True), strict=False):
        if cell:
            below = set(filled(column)) - GAPS - {cell, name}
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
    """The typed table, from the text under the header. `above` are the rows before it, the header among them."""
    has_header = not cells.source.names or cells.source.header_row or (above and len(filled(above[-1])) > 1)
    aside.update(TITLE if filled(row) else EMPTY for row in above[: len(above) - bool(has_header)])
    keep, names = np.ones(len(table), bool), table.column_names
    top = [
        [(cell or "").strip() for cell in row] for row in zip(*(c[:TOP_ROWS].to_pylist() for c in table), strict=True)
    ]
    second = top[0] if top and _are_names(top[0], top[1:]) else None
    for reason, row in {
        EMPTY: [""] * len(names),
        HEADER: names,
        UNITS: _units(top, names),
        SECOND_HEADER: second,
    }.items():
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
    numbered = replace(cells, row_number=lambda at: len(above) + 1 + int(np.flatnonzero(keep)[at]))
    return typed(table.select(used), hints, numbered, infer=True, set_aside=aside)
