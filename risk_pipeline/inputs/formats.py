"""Reading one local file, with the reader that its suffix calls for."""

import re
from pathlib import Path, PurePath
from urllib.parse import unquote

import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import delimited, excel, parquet
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.conversion import typed
from risk_pipeline.inputs.kinds import Hints
from risk_pipeline.names import fold
from risk_pipeline.workflow.sections.sources import Source

NOT_DATA = (".", "_", "~$")  # how the names of hidden files, Spark's markers and Excel's locks begin
_TEXT = (*delimited.SUFFIXES, ".gz", ".zip")
_READABLE = (*_TEXT, *parquet.SUFFIXES, *excel.SUFFIXES)


def is_table(path: PurePath) -> bool:
    """Whether a file in a folder holds rows. Hive names its files 000000_0, but a LICENSE has no suffix either."""
    return path.suffix.lower() in _READABLE if path.suffix else bool(re.search(r"\d", path.name))


def natural_order(path: PurePath | str) -> tuple[str, str]:
    """A sort key under which day_2 comes before day_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)), str(path)


def read_local(path: Path, name: str, source: Source, groups: list[int] | None, hints: Hints) -> pa.Table:
    """The typed table in one file. `name` stands for it in messages, and `groups` are Parquet row groups."""
    cells, suffix = Cells(name, source, hints.zone), path.suffix.lower()
    try:
        if suffix in ("", *parquet.SUFFIXES):  # Hive's own files have no suffix
            table = typed(parquet.read_parquet(path, name, groups), hints, cells)
        elif suffix in excel.SUFFIXES:
            table = excel.read_excel(path, hints, cells)
        elif suffix in _TEXT:
            table = delimited.read_delimited(path, hints, cells)
        else:
            raise UserError(f"{name} is not a kind of file that can be read. Use {', '.join(_READABLE)}.")
    except OSError as error:
        raise UserError(f"{name} cannot be read: {error.strerror or error}. Check the file.") from None
    return _with_partition(table, name, hints, cells)


def _with_partition(table: pa.Table, name: str, hints: Hints, cells: Cells) -> pa.Table:
    """Folders named KEY=VALUE, as Hive and Spark write them, are columns."""
    present = set(map(fold, table.column_names))
    for key, value in re.findall(r"([^/=]+)=([^/]*)(?=/)", name):
        if fold(unquote(key)) not in present:
            cell = pa.array([None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)], pa.string())
            one = typed(pa.table({unquote(key): cell}), hints, cells, infer=True)
            table = table.append_column(one.field(0), pa.repeat(one[0][0], len(table)))
    return table
