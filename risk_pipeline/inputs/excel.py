"""Excel workbooks."""

import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import cast
from xml.parsers.expat import ExpatError

import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import table_finding, units
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.contract import FRACTION, PERCENT
from risk_pipeline.inputs.kinds import Hints, check_width
from risk_pipeline.inputs.numbers import EXACT
from risk_pipeline.inputs.sheet_sizes import check_sheets
from risk_pipeline.names import fold, suggestion

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DAMAGED = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, ExpatError)


def _text(value: object, decimal: str) -> str:
    """Cells are typed one by one, so a column is read as text is: numbers stored as text are numbers too."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        if value.is_integer():  # past 2**53 its last digits are made up, which the exponent shows
            return str(int(value)) if abs(value) < EXACT else f"{value:.15e}"
        return repr(value).replace(".", decimal)
    return str(value)


def _column(values: Sequence[object], decimal: str) -> pa.Array:
    """A cell at midnight comes as a date. Beside times, it is one of them."""
    kinds = set(map(type, values))
    if kinds >= {date, datetime}:
        values = [f"{value} 00:00:00" if type(value) is date else value for value in values]
    return pa.array([(value if type(value) is str else _text(value, decimal)) or None for value in values], pa.string())


def _shows_percentages(archive: zipfile.ZipFile) -> bool:
    """Whether any cell is formatted as a percentage, and so holds 0.1447 where it shows 14.47%."""
    if "content.xml" in archive.namelist():
        return b'value-type="percentage"' in archive.read("content.xml")
    styles = archive.read("xl/styles.xml").decode("latin-1") if "xl/styles.xml" in archive.namelist() else ""
    own = re.findall(r'numFmtId="(\d+)" formatCode="[^"]*%', styles)
    return bool({"9", "10", *own}.intersection(re.findall(r'numFmtId="(\d+)"', styles.partition("<cellXfs")[2])))


def sheet_names(path: Path) -> list[str]:
    """Nothing for a file that is no workbook, which reading it will report."""
    from python_calamine import CalamineError, CalamineWorkbook

    with suppress(CalamineError, *_DAMAGED):
        if path.suffix.lower() == ".ods":  # opening one reads all its sheets
            with zipfile.ZipFile(path) as archive:
                check_sheets(archive, path.stat().st_size, path.name)
        with CalamineWorkbook.from_path(path) as book:
            return book.sheet_names
    return []


def _sheet(path: Path, hints: Hints, cells: Cells) -> list[list[object]]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as book:
        by_fold, wanted = {fold(name): name for name in book.sheet_names}, cells.source.sheet
        if wanted and fold(wanted) in by_fold:
            names = [wanted if wanted in book.sheet_names else by_fold[fold(wanted)]]
        elif wanted:
            raise UserError(f"{cells.where}: there is no such sheet. {suggestion(wanted, book.sheet_names)}")
        else:
            names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: sheet for name in names if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height
        }
        if len(sheets) > 1:  # a cover or a page of notes is no rival to the table
            tops = {name: sheet.to_python(nrows=table_finding.TOP_ROWS) for name, sheet in sheets.items()}
            named = [n for n in tops if any(table_finding.known_names(list(map(str, r)), hints) for r in tops[n])]
            rivals = named or [name for name, sheet in sheets.items() if sheet.width > 1]
            if len(rivals) != 1:
                raise UserError(
                    f"{cells.where} has several sheets: {', '.join(sheets)}. "
                    f"Name one, as in table: {{path: ..., sheet: {next(iter(rivals or sheets))}}}."
                )
            sheets = {rivals[0]: sheets[rivals[0]]}
        for sheet in sheets.values():
            check_width(sheet.width, cells.where)
            return cast(list[list[object]], sheet.to_python(skip_empty_area=False))
    return []


def read_excel(path: Path, hints: Hints, cells: Cells) -> pa.Table:
    from python_calamine import CalamineError

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_sheets(archive, path.stat().st_size, cells.where)
                if _shows_percentages(archive):
                    cells.shown.update({units.SCALE + PERCENT: {100}, units.SCALE + FRACTION: {1}})
        rows = _sheet(path, hints, cells)
    except UserError:
        raise
    except (CalamineError, *_DAMAGED) as error:
        raise UserError(f"{cells.where} is not a whole, unlocked workbook: {error}. Save it again.") from None
    decimal = cells.source.decimal or "."
    top = [[_text(value, decimal) for value in row] for row in rows[: table_finding.top_rows(cells)]]
    names, start = table_finding.find_header(top, hints, cells)
    columns = [_column(values, decimal) for values in zip(*rows[start:], strict=True)] or [
        pa.array([], pa.string())
    ] * len(names)
    return table_finding.body(pa.table(columns, names=names), top[:start], Counter(), hints, cells)
