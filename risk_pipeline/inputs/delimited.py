"""Delimited text."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import table_finding
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.kinds import CUT, MAX_CELL_BYTES, SMALL_CELLS, Hints, check_cells, check_width

BLOCK_BYTES = 4 * MAX_CELL_BYTES  # a row must fit in one
DELIMITERS = ",;\t|"


def _top(lines: list[str], delimiter: str, count: int) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines up to the end of each."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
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
            if text.count('"') % 2 or ("\n" in text and '"' in text):
                raise UserError(f"{cells.where}, line {line:,} opens a quote and does not close it. Close the quote.")
            remedy = f"Quote cells that hold {cells.delimiter!r}, and give every row all its cells."
            raise UserError(
                f"{cells.where}, line {line:,} has {len(row)} cells where the header has {len(header)}. "
                + (f"The file seems cut off. {CUT}" if cut_off and len(row) < len(header) else remedy)
            )
    return aside


def _is_spaced(lines: list[str], rows: list[list[str]], hints: Hints) -> bool:
    """Whether spaces part the cells. A single column of people's names has spaces too, but no figures."""
    if 2 * sum(len(row) > 1 for row in rows) > len(rows) or any(table_finding.known_names(row, hints) for row in rows):
        return False
    spaced = _top([line.strip() for line in lines], " ", len(rows))[0]
    _, count, width = _fit(spaced, hints)
    has_figures = sum(any(re.fullmatch(r"-?[\d.]+", cell) for cell in row) for row in spaced[1:])
    return width > 1 and count > 0.8 * sum(map(bool, spaced)) and 2 * has_figures >= len(spaced) - 1 > 0


def _spaces_as_tabs(data: bytes) -> bytes:
    trimmed = re.sub(rb"(?m)^ +|(?<! ) +(?=\r?$)", b"", data)
    return (
        re.sub(rb'("[^"\n]*")| +', lambda found: found[1] or b"\t", trimmed)
        if b'"' in data
        else re.sub(rb" +", b"\t", trimmed)
    )


def _refuse_swallowed_rows(table: pa.Table, first_row: int, cells: Cells) -> None:
    """A quote that is never closed takes all rows up to the next quote into one cell."""

    def shape(text: str) -> str:
        return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text.strip()))

    for at, column in enumerate(table.columns):
        texts = (chunk.buffers()[2] for chunk in column.chunks)
        if not any((np.frombuffer(text, np.uint8) == ord("\n")).any() for text in texts if text):
            continue
        for row in np.flatnonzero(pc.match_substring(column, "\n").fill_null(False).to_numpy()).tolist():
            first, *rest = (line.split(cells.delimiter) for line in column[row].as_py().splitlines())
            rest = [line for line in rest[:-1] if line != [""]] + rest[-1:]
            has_cells = rest and len(first) >= table.num_columns - at and all(len(line) > at for line in rest)
            if not has_cells or table.num_columns < 2:
                continue
            beside = shape(table[0 if at else 1][row].as_py() or "")
            alike = [shape(line[0]) == beside for line in rest] if at else [shape(first[1]) == beside]
            if 2 * sum(alike) > len(alike):
                raise UserError(
                    f"{cells.where}, row {first_row + row:,} opens a quote and does not close it, so {len(rest):,} "
                    'rows after it would become part of one cell. Close the quote, or write it twice ("") inside '
                    "a quoted cell."
                )


def _check_lines(data: bytes, width: int, packed_bytes: int, where: str) -> None:
    """Each blank line becomes a full row before it is set aside."""
    if len(data) * width > SMALL_CELLS:
        view = np.frombuffer(data, np.uint8)
        blocks = [view[start : start + 2**18] for start in range(0, len(view), 2**18)]
        lines = max(
            sum(np.count_nonzero(block == end) for block in blocks) for end in b"\n\r" if end in data or end == 10
        )
        check_cells(int(lines), width, min(packed_bytes, len(data) // 100), where)


def _read(data: bytes, packed_bytes: int, hints: Hints, cells: Cells) -> pa.Table:
    count, given = table_finding.top_rows(cells), cells.source.delimiter
    lines = list(islice(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), 2 * count))
    tops = {mark: _top(lines, mark, count) for mark in given or DELIMITERS}
    cells = replace(cells, delimiter=max(tops, key=lambda mark: _fit(tops[mark][0], hints)))
    rows, ends = tops[cells.delimiter]
    if given == " " or (not given and _is_spaced(lines, rows, hints)):
        source = cells.source.model_copy(update={"delimiter": "\t"})
        return _read(_spaces_as_tabs(data), packed_bytes, hints, replace(cells, source=source))
    check_width(max(map(len, rows), default=0), cells.where)
    header, at = table_finding.find_header(rows, hints, cells)
    below = [row for row in rows[at : -1 if len(rows) == count else None] if len(row) > 1]
    if below and len(widths := set(map(len, below))) == 1:  # the header or the rows end in a delimiter
        width = widths.pop()
        if not any(table_finding.filled(row[min(width, len(header)) :]) for row in [header, *below]):
            header = (header + [""] * width)[:width]
    _check_lines(data, len(header), packed_bytes, cells.where)
    start, uneven = len("".join(lines[: ends[at - 1] if at else 0]).encode()), list[str]()
    is_quoted = data.find(b'"', start) >= 0
    try:
        table = _parsed(memoryview(data)[start:], len(header), cells.delimiter, is_quoted, uneven)
    finally:
        aside = _set_aside(uneven, data, header, cells)
    last = (len(table) and table.columns[-1][-1].as_py()) or ""
    if last and data.endswith((cells.delimiter + '"' + last.replace('"', '""')).encode()):
        raise UserError(f"{cells.where}, row {at + len(table):,} opens a quote and never closes it. {CUT}")
    if is_quoted:
        _refuse_swallowed_rows(table, at + 1, cells)
    return table_finding.body(table.rename_columns(header), rows[:at], aside, hints, cells)


def read_delimited(data: bytes, packed_bytes: int, hints: Hints, cells: Cells) -> pa.Table:
    """`data` is UTF-8, from a file of `packed_bytes`."""
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))
    try:
        return _read(data, packed_bytes, hints, cells)
    except (csv.Error, pa.ArrowInvalid):
        raise UserError(
            f"{cells.where} has a cell over {MAX_CELL_BYTES:,} bytes or a row over {BLOCK_BYTES:,}, "
            "the limits. Look for a quote that is never closed."
        ) from None
