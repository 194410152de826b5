"""Writing tables for people, so that no cell becomes a spreadsheet formula."""

import io
import uuid
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767
_EXCEL_DIGITS = 10**15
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
    """Excel knows no time zones, and keeps 15 digits of a number."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.astype("str")
    if column.dtype.kind in "iu" and (column.abs() >= _EXCEL_DIGITS).any():
        return column.astype("string")
    if column.dtype.kind == "O" and column.astype("str").str.len().max() > EXCEL_CHARACTERS:
        raise UserError(f"Column '{column.name}' has a cell too long for Excel. Write .csv or .parquet.")
    return column


def _xlsx_bytes(frame: pd.DataFrame) -> bytes:
    if len(frame) > EXCEL_ROWS or frame.shape[1] > EXCEL_COLUMNS:
        raise UserError(
            f"{len(frame):,} rows of {frame.shape[1]:,} columns do not fit in Excel. Write .csv or .parquet."
        )
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="xlsxwriter") as writer:
        sheet = writer.book.add_worksheet("Sheet1")
        # XlsxWriter's `write` makes formulas and links of some text, and `{=...}` whatever its options.
        sheet.add_write_handler(str, lambda _, *cell: sheet.write_string(*cell) if cell[2] else None)
        _each_column(frame, _for_excel).to_excel(writer, sheet_name="Sheet1", index=False, freeze_panes=(1, 0))
    return buffer.getvalue()


_FORMATS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    ".csv": csv_bytes,
    ".tsv": lambda frame: csv_bytes(frame, "\t"),
    ".parquet": lambda frame: frame.to_parquet(index=False),
    ".xlsx": _xlsx_bytes,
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
