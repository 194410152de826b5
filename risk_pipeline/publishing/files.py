"""Writing tables for people, so that no cell becomes a spreadsheet formula."""

import io
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len

from risk_pipeline.errors import UserError

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767
_EXCEL_DIGITS = 10**15
_WIDEST = 60  # characters of a column
_FORMULA = r"^[\s\pZ]*[-=+@＝＋－＠]|^[\t\r\n]"
_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def _defused(text: pd.Series) -> pd.Series:
    """A leading apostrophe makes a spreadsheet take the rest as text."""
    cells = pa.array(text.astype("str"))
    risky = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells).to_pandas().set_axis(text.index)


def _each_column(frame: pd.DataFrame, change: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    changed = {position: change(column).array for position, (_, column) in enumerate(frame.items())}
    return pd.DataFrame(changed, copy=False).set_axis(frame.columns, axis=1)


def csv_bytes(frame: pd.DataFrame, delimiter: str = ",") -> bytes:
    """UTF-8, with the byte-order mark that Excel needs where there is more than ASCII."""
    safe = _each_column(frame, lambda column: column if column.dtype.kind in "biufM" else _defused(column))
    header = _defused(pd.Series(list(map(str, frame.columns)), dtype="str")).tolist()
    text = safe.to_csv(sep=delimiter, header=header, index=False, lineterminator="\r\n")
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _for_excel(column: pd.Series) -> pd.Series:
    """The column as numbers, flags, times or text. Excel has no time zones or infinity, and keeps 15 digits."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.to_numpy(), name=column.name)
    column = column.convert_dtypes() if column.dtype == object else column
    if column.dtype.kind in "iu" and (column.abs() >= _EXCEL_DIGITS).any():
        return column.astype("string")
    if column.dtype.kind == "f":
        return column.where(np.isfinite(column))
    if column.dtype.kind in "biu" or (pd.api.types.is_datetime64_dtype(column) and not column.min().year < 1900):
        return column
    text = column.astype("str")
    if text.str.len().max() > EXCEL_CHARACTERS:
        raise UserError(f"Column '{column.name}' has a cell too long for Excel. Write .csv or .parquet.")
    return text.where(text != "")


def xlsx_bytes(frame: pd.DataFrame) -> bytes:
    """A workbook of one sheet. Text stays text, even where it looks like a formula, a link or a number."""
    import xlsxwriter

    if len(frame) > EXCEL_ROWS or frame.shape[1] > EXCEL_COLUMNS:
        raise UserError(
            f"{len(frame):,} rows of {frame.shape[1]:,} columns do not fit in Excel. Write .csv or .parquet."
        )
    columns = [_for_excel(column) for _, column in frame.items()]
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        writers = {"b": sheet.write_boolean, "O": sheet.write_string, "M": sheet.write_datetime}
        for position, (name, column) in enumerate(zip(frame.columns, columns, strict=True)):
            values, style = column.dropna(), None
            if column.dtype.kind == "M":
                has_time = (values != values.dt.normalize()).any()
                style = book.add_format({"num_format": "yyyy-mm-dd" + " hh:mm:ss" * int(has_time)})
            width = max(cell_len(str(cell)) for cell in [name, *values[:100].astype("str")])
            sheet.set_column(position, position, min(width, _WIDEST) + 2)
            sheet.write_string(0, position, str(name), bold)
            write = writers.get(column.dtype.kind, sheet.write_number)
            for row, value in zip((np.flatnonzero(column.notna()) + 1).tolist(), values.tolist(), strict=True):
                write(row, position, value, style)
    return buffer.getvalue()


_FORMATS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    ".csv": csv_bytes,
    ".tsv": lambda frame: csv_bytes(frame, "\t"),
    ".parquet": lambda frame: frame.to_parquet(index=False),
    ".xlsx": xlsx_bytes,
}


def check_format(path: Path) -> None:
    """For callers that would rather refuse before the work than after it."""
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"{path} cannot be written. End its name in one of {', '.join(_FORMATS)}.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """The file is the old one or the new one, whole, whenever this is stopped."""
    check_format(path)
    data = _FORMATS[path.suffix.lower()](frame)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}. Check its folder and the disk.") from None
