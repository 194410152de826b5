"""A workbook's sheet is read as one full rectangle, so a tiny file can ask for more than all memory."""

import fnmatch
import re
import zipfile
from collections.abc import Iterator
from xml.parsers import expat

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.kinds import SMALL_CELLS, check_expansion

MAX_CELLS = 100_000_000
CELLS_PER_BYTE = 10  # of the file; a real workbook has about one, or fewer


def check_sheets(archive: zipfile.ZipFile, packed: int, where: str) -> None:
    check_expansion(sum(each.file_size for each in archive.infolist()), packed, where)
    limit = min(MAX_CELLS, max(SMALL_CELLS, CELLS_PER_BYTE * packed))
    sheets = _open_document(archive) if "content.xml" in archive.namelist() else _office_open(archive, limit)
    for rows, columns, text_bytes in sheets:
        if rows * columns > limit:
            raise UserError(
                f"{where} has a sheet reaching row {rows:,} and column {columns:,}, past the {limit:,} cells allowed "
                "for a file of its size. Delete the rows and columns beyond the table, or save it as CSV."
            )
        check_expansion(text_bytes, packed, where)


def _office_open(archive: zipfile.ZipFile, limit: int) -> Iterator[tuple[int, int, int]]:
    """For each sheet of an .xlsx: its last row and column with a value, and the size of its shared texts."""
    shared = archive.read("xl/sharedStrings.xml") if "xl/sharedStrings.xml" in archive.namelist() else b""
    sizes = [len(each) for each in shared.split(b"<si>")[1:]]
    has_long_texts = max(sizes, default=0) > 200
    for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
        with archive.open(name) as file:
            sheet = file.read(2**18)
            stated = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet)
            if len(sheet) == 2**18 and stated and _number(stated[1]) * int(stated[2]) <= limit and not has_long_texts:
                continue  # going through a large sheet takes as long as reading it
            sheet += file.read()
        columns = max(map(_number, set(re.findall(rb'<c r="([A-Z]{1,3})\d+"[^>/]*>', sheet))), default=0)
        start = max(sheet.rfind(b"<c ", 0, max(sheet.rfind(b"</c>"), 0)), 0)
        last = re.match(rb'<c r="[A-Z]+(\d{1,9})"', sheet[start : start + 30])
        used = map(int, re.findall(rb't="s"[^>]*><v>(\d{1,9})<', sheet) if has_long_texts else ())
        yield int(last[1]) if last else 0, columns, sum(sizes[at] for at in used if at < len(sizes))


def _number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _open_document(archive: zipfile.ZipFile) -> list[tuple[int, int, int]]:
    """The same for an .ods, which writes a run of equal rows or cells once, with a count."""
    sheets: list[list[int]] = [[0, 0, 0]]
    row = column = rows = columns = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, rows, columns
        if tag == "table:table":
            row = 0
            sheets.append([0, 0, 0])
        elif tag == "table:table-row":
            rows = int(attributes.get("table:number-rows-repeated", 1))
            row, column = row + rows, 0
        elif tag.endswith("table-cell"):
            columns = int(attributes.get("table:number-columns-repeated", 1))
            column += columns
            if "office:value-type" in attributes or "office:value" in attributes:
                sheets[-1][:2] = row, max(column, sheets[-1][1])
                add(len(attributes.get("office:string-value", "")))
        elif tag == "text:s":
            add(int(attributes.get("text:c", 1)))

    def add(size: int) -> None:
        sheets[-1][2] += size * rows * columns

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.CharacterDataHandler = start, lambda text: add(len(text.strip()))
    with archive.open("content.xml") as content:
        parser.ParseFile(content)
    return [(rows, columns, size) for rows, columns, size in sheets]
