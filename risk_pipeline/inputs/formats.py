"""Reading one local file, with the reader that its suffix calls for."""

import re
from dataclasses import replace
from pathlib import Path, PurePath
from urllib.parse import unquote

import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import archives, columnar, delimited, excel, json_lines, parquet, statistical
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.conversion import typed
from risk_pipeline.inputs.kinds import Hints
from risk_pipeline.names import fold
from risk_pipeline.workflow.sections.sources import Source

NOT_DATA = (".", "_", "~$")  # how the names of hidden files, Spark's markers and Excel's locks begin
_TEXT = (*archives.TEXT_SUFFIXES, *archives.SUFFIXES, ".jsonl", ".ndjson")
_TYPED = (*parquet.SUFFIXES, *columnar.FEATHER_SUFFIXES, *columnar.ORC_SUFFIXES, *statistical.READERS)
_READABLE = (*_TEXT, *_TYPED, *excel.SUFFIXES)
_BY_FIRST_BYTES = {b"PAR": ".parquet", b"ORC": ".orc"}  # Hive's own files have no suffix


def is_table(path: PurePath) -> bool:
    """Whether a file in a folder holds rows. Hive names its files 000000_0, but a LICENSE has no suffix either."""
    return path.suffix.lower() in _READABLE if path.suffix else bool(re.search(r"\d", path.name))


def natural_order(path: PurePath | str) -> tuple[str, str]:
    """A sort key under which day_2 comes before day_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)), str(path)


def read_local(path: Path, name: str, source: Source, groups: list[int] | None, hints: Hints) -> pa.Table:
    """The typed table in one file. `name` stands for it in messages, and `groups` are Parquet row groups."""
    cells = Cells(name, source, hints.zone)
    try:
        table = _read(path, groups, hints, cells)
    except OSError as error:
        raise UserError(f"{name} cannot be read: {error.strerror or error}. Check the file.") from None
    return _with_partition(table, name, hints, cells)


def suffix_of(path: Path) -> str:
    if path.suffix:
        return path.suffix.lower()
    with path.open("rb") as file:
        return _BY_FIRST_BYTES.get(file.read(3), "")


def _read(path: Path, groups: list[int] | None, hints: Hints, cells: Cells) -> pa.Table:
    suffix = suffix_of(path)
    if suffix in excel.SUFFIXES:
        return excel.read_excel(path, hints, cells)
    if suffix in parquet.SUFFIXES:
        return typed(parquet.read_parquet(path, cells.where, groups), hints, cells)
    if suffix in statistical.READERS:
        return typed(statistical.read_statistical(path, hints, cells), hints, cells)
    if suffix in _TYPED:
        read = columnar.read_orc if suffix in columnar.ORC_SUFFIXES else columnar.read_feather
        return typed(read(path, cells.where), hints, cells)
    data, suffix = archives.read_text(path, cells)
    if suffix in archives.JSON_SUFFIXES:  # it has no type for times, and amounts often come as text
        table = json_lines.read_json(data, path.stat().st_size, cells.where)
        return typed(table, hints, replace(cells, is_typed=True), infer=True)
    return delimited.read_delimited(data, path.stat().st_size, hints, cells)


def _with_partition(table: pa.Table, name: str, hints: Hints, cells: Cells) -> pa.Table:
    """Folders named KEY=VALUE, as Hive and Spark write them, are columns."""
    present = set(map(fold, table.column_names))
    for key, value in re.findall(r"([^/=]+)=([^/]*)(?=/)", name):
        if fold(unquote(key)) not in present:
            cell = pa.array([None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)], pa.string())
            one = typed(pa.table({unquote(key): cell}), hints, cells, infer=True)
            table = table.append_column(one.field(0), pa.repeat(one[0][0], len(table)))
    return table
