"""Delimited text, plain or in a .gz or .zip."""

import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import table_finding
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.kinds import MAX_CELL_BYTES, Hints, check_expansion, check_width
from risk_pipeline.names import suggestion

SUFFIXES = (".csv", ".tsv", ".txt", ".psv", ".tab", ".dat")
BLOCK_BYTES = 4 * MAX_CELL_BYTES  # a row must fit in one
CUT = "If it is still being written or copied, wait; otherwise save it again."


def _member(archive: zipfile.ZipFile, cells: Cells) -> zipfile.ZipInfo:
    files = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX|$)", name)]
    tables = [name for name in files if name.lower().endswith(SUFFIXES)]
    if wanted := cells.source.sheet:
        if wanted in files:
            return archive.getinfo(wanted)
        if len(tables) != 1:
            raise UserError(f"{cells.where} holds no file '{wanted}'. {suggestion(wanted, files)}")
    tables = [name for name in tables if not name.lower().endswith(".txt")] or tables
    if len(tables) != 1:
        problem = f"holds {len(tables)} delimited files ({', '.join(files[:10])})"
        raise UserError(f"{cells.where} {problem}. Unpack it, or name one with the table's `sheet`.")
    return archive.getinfo(tables[0])


def _unpacked(path: Path, cells: Cells) -> bytes:
    size = path.stat().st_size
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                member = _member(archive, cells)
                check_expansion(member.file_size, size, cells.where)
                return archive.read(member)
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as file, io.BytesIO() as data:
                while data.write(file.read(2**24)):
                    check_expansion(data.tell(), size, cells.where)
                return data.getvalue()
    except (zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, RuntimeError) as error:
        raise UserError(f"{cells.where} cannot be unpacked: {error}. {CUT}") from None
    return path.read_bytes()


def _as_utf8(data: bytes, cells: Cells) -> bytes:
    marked = json.detect_encoding(data)  # the standard library's reader of byte-order marks
    encoding = cells.source.encoding if marked == "utf-8" else marked
    try:
        return data if encoding == "utf-8" and data.isascii() else data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{cells.where}, line {line:,}: the text is not {encoding.upper()}. Save it as UTF-8, or "
            "name its encoding, as in table: {path: ..., encoding: gbk} for Chinese, cp949 for Korean "
            "or cp1252 for Western European. `init` and `score` take --encoding."
        ) from None


def _top(lines: list[str], delimiter: str, count: int) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines up to the end of each."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    found = [(row, reader.line_num) for row in islice(reader, count)]
    return [row for row, _ in found], [end for _, end in found]


def _fit(rows: list[list[str]], hints: Hints) -> tuple[bool, int, int]:
    """How well a delimiter splits the rows: into names that we know, evenly, and finely."""
    split = [row for row in rows if len(row) > 1]
    width, count = max(Counter(map(len, split)).items(), key=lambda pair: pair[::-1], default=(0, 0))
    return any(table_finding.known_names(row, hints) for row in split[:10]), count, width


def _parsed(data: memoryview, width: int, delimiter: str, quoted: bool, uneven: list[str]) -> pa.Table:
    def skip(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row.text)
        return "skip" if len(uneven) < 10_000 else "error"

    names = [str(position) for position in range(width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(data if len(data) else b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=len(data) > BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False, invalid_row_handler=skip
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )[: len(data)]


def _set_aside(uneven: list[str], data: bytes, header: list[str], cells: Cells) -> Counter[str]:
    """Rows of another width than the header's are notes and totals, or else the file is broken."""
    aside: Counter[str] = Counter()
    for text in uneven:
        row = next(csv.reader([text], delimiter=cells.delimiter), [])
        cut_off = data.endswith(text.encode())
        if not table_finding.filled(row):
            aside[table_finding.EMPTY] += 1
        elif table_finding.filled(row) == table_finding.filled(header):
            aside[table_finding.HEADER] += 1
        elif table_finding.is_total(row) or (table_finding.is_note(row) and len(row) == 1 and not cut_off):
            aside[table_finding.FOOT] += 1
        else:
            found = re.search(rb"[\r\n]%b(\r|\n|$)" % re.escape(text.encode()), data)
            line = len(data[: found.start() + 1].splitlines()) + 1 if found else 0
            remedy = f"Quote cells that hold {cells.delimiter!r}, and give every row all its cells."
            raise UserError(
                f"{cells.where}, line {line:,} has {len(row)} cells where the header has {len(header)}. "
                + (f"The file seems cut off. {CUT}" if cut_off and len(row) < len(header) else remedy)
            )
    return aside


def _read(data: bytes, hints: Hints, cells: Cells) -> pa.Table:
    source = cells.source
    count = table_finding.TOP_ROWS + (source.header_row or 0)
    top = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    lines = list(islice(top, 2 * count))
    tops = {mark: _top(lines, mark, count) for mark in source.delimiter or ",;\t|"}
    cells = replace(cells, delimiter=max(tops, key=lambda mark: _fit(tops[mark][0], hints)))
    rows, ends = tops[cells.delimiter]
    check_width(max(map(len, rows), default=0), cells.where)
    at = table_finding.find_header(rows, hints, cells)
    header = rows[at]
    below = [row for row in rows[at + 1 : -1 if len(rows) == count else None] if len(row) > 1]
    if below and len(widths := set(map(len, below))) == 1:  # the header or the rows end in a delimiter
        width = widths.pop()
        if not any(table_finding.filled(row[min(width, len(header)) :]) for row in [header, *below]):
            header = (header + [""] * width)[:width]
    start, uneven = len("".join(lines[: ends[at]]).encode()), list[str]()
    try:
        table = _parsed(memoryview(data)[start:], len(header), cells.delimiter, data.find(b'"', start) >= 0, uneven)
    finally:
        aside = _set_aside(uneven, data, header, cells)
    last = (len(table) and table.columns[-1][-1].as_py()) or ""
    if last and data.endswith((cells.delimiter + '"' + last.replace('"', '""')).encode()):
        raise UserError(f"{cells.where}, row {at + 1 + len(table):,} opens a quote and never closes it. {CUT}")
    return table_finding.body(table.rename_columns(header), rows[:at], aside, hints, cells)


def read_delimited(path: Path, hints: Hints, cells: Cells) -> pa.Table:
    data = _as_utf8(_unpacked(path, cells), cells)
    if b"\0" in data:
        raise UserError(f"{cells.where} holds zero bytes, so it is not text or is damaged. {CUT}")
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))
    try:
        return _read(data, hints, cells)
    except (csv.Error, pa.ArrowInvalid):
        raise UserError(
            f"{cells.where} has a cell over {MAX_CELL_BYTES:,} bytes or a row over {BLOCK_BYTES:,}, "
            "the limits. Look for a quote that is never closed."
        ) from None
