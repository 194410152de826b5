"""SAS, Stata and SPSS files. Their dates become times, their missing codes no value, and their value labels text."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import map_distinct
from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.conversion import from_frame
from risk_pipeline.inputs.kinds import CUT, Column, Hints, check_cells
from risk_pipeline.inputs.numbers import EXACT, largest, try_cast
from risk_pipeline.names import fold

READERS = {".sas7bdat": "sas7bdat", ".xpt": "xport", ".dta": "dta", ".sav": "sav", ".zsav": "sav"}
_STATA_PERIODS = {"%tm": 1, "%tq": 3, "%th": 6}  # months in each; they are counted from January 1960


def read_statistical(path: Path, hints: Hints, cells: Cells) -> pa.Table:
    try:
        import pyreadstat
    except ImportError:
        raise UserError(f"Reading {cells.where} needs an extra: pip install 'risk-pipeline[statistics]'") from None
    read = getattr(pyreadstat, f"read_{READERS[path.suffix.lower()]}")
    encoding = cells.source.encoding if "encoding" in cells.source.model_dump(exclude_defaults=True) else None
    try:
        _, about = read(path, metadataonly=True, encoding=encoding)
        check_cells(about.number_rows or 0, about.number_columns, path.stat().st_size, cells.where)
        frame, about = read(path, encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        remedy = "If it is whole, name its encoding, as in table: {path: ..., encoding: gbk}."
        raise UserError(f"{cells.where} cannot be read: {str(error).rstrip('.')}. {CUT} {remedy}") from None
    table, columns = from_frame(frame), {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.float64() and largest(column) < EXACT:  # SAS and SPSS keep all numbers as floats
            column = column if (whole := try_cast(column, pa.int64())) is None else whole
        if months := _STATA_PERIODS.get((about.original_variable_types.get(name) or "")[:3]):
            counts = column.fill_null(0).to_numpy() * months - 120
            column = pa.array(counts.astype("datetime64[M]").astype("datetime64[us]"), mask=column.is_null().to_numpy())
        columns[name] = _labelled(name, column, about.variable_value_labels.get(name, {}), hints, cells)
    return pa.table(columns)


def _labelled(name: str, column: Column, labels: dict[object, str], hints: Hints, cells: Cells) -> Column:
    """Labels replace codes where all have one. A flag stays 0 and 1, and a measure with a labelled 99 a number."""
    if not labels or set(labels) <= {0, 1} or fold(name) in hints.rules:  # the contract has the first file's labels
        return column
    words = {str(code).removesuffix(".0"): label for code, label in labels.items()}
    codes = as_text(column)
    if fold(name) in map(fold, cells.source.numbers or ()) or not words.keys() >= set(
        pc.unique(codes).drop_null().to_pylist()
    ):
        return column
    cells.notes[name]["value_labels"] = words
    return map_distinct(codes, words.get)
