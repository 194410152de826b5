"""Excel workbooks."""

import fnmatch
import re
import zipfile
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import table_finding, units
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.contract import FRACTION, PERCENT
from risk_pipeline.inputs.kinds import Hints, check_expansion, check_width
from risk_pipeline.names import fold, suggestion

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_CELLS = 100_000_000


def _text(value: object, decimal: str) -> str:
    """Cells are typed one by one, so a column is read as text is: numbers stored as text are numbers too."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value).replace(".", decimal)
    return str(value)


def _check_size(path: Path, where: str) -> None:
    """A sheet is read as one full rectangle, which a stray cell in a far corner makes larger than memory."""
    with zipfile.ZipFile(path) as archive:
        check_expansion(sum(each.file_size for each in archive.infolist()), path.stat().st_size, where)
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                corner = re.search(r'dimension ref="\w+:(([A-Z]+)(\d+))"', sheet.read(5000).decode("latin-1"))
            letters = reversed(corner[2]) if corner else ()
            width = sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters))
            if corner and width * int(corner[3]) > MAX_CELLS:
                raise UserError(
                    f"{where} has a sheet reaching {corner[1]}, past the {MAX_CELLS:,} cells allowed. "
                    "Delete the rows and columns beyond the table, or save it as CSV."
                )


def _shows_percentages(path: Path) -> bool:
    """Whether any cell is formatted as a percentage, and so holds 0.1447 where it shows 14.47%."""
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            return b'value-type="percentage"' in archive.read("content.xml")
        styles = archive.read("xl/styles.xml").decode("latin-1") if "xl/styles.xml" in archive.namelist() else ""
    own = re.findall(r'numFmtId="(\d+)" formatCode="[^"]*%', styles)
    return bool({"9", "10", *own}.intersection(re.findall(r'numFmtId="(\d+)"', styles.partition("<cellXfs")[2])))


def sheet_names(path: Path) -> list[str]:
    """Nothing for a file that is no workbook, which reading it will report."""
    from python_calamine import CalamineError, CalamineWorkbook

    with suppress(CalamineError, OSError), CalamineWorkbook.from_path(path) as book:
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
            return list(map(list, sheet.to_python(skip_empty_area=False)))
    return []


def read_excel(path: Path, hints: Hints, cells: Cells) -> pa.Table:
    from python_calamine import CalamineError

    try:
        if zipfile.is_zipfile(path):
            _check_size(path, cells.where)
            if _shows_percentages(path):
                cells.shown.update({units.SCALE + PERCENT: {100}, units.SCALE + FRACTION: {1}})
        decimal = cells.source.decimal or "."
        rows = [[_text(value, decimal) for value in row] for row in _sheet(path, hints, cells)]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{cells.where} is not a whole, unlocked workbook: {error}. Save it again.") from None
    at = table_finding.find_header(rows[: table_finding.TOP_ROWS + (cells.source.header_row or 0)], hints, cells)
    columns = [pa.array([cell or None for cell in column[1:]], pa.string()) for column in zip(*rows[at:], strict=True)]
    return table_finding.body(pa.table(columns, names=rows[at]), rows[:at], Counter(), hints, cells)
