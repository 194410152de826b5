"""Feather, ORC and JSON Lines, which Arrow reads."""

import json
import os
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.conversion import from_records
from risk_pipeline.inputs.kinds import CUT, MAX_CELL_BYTES, check_cells, check_expansion, expanded_bytes

FEATHER_SUFFIXES = (".feather", ".arrow", ".ipc")
ORC_SUFFIXES = (".orc",)


def read_feather(path: Path, where: str) -> pa.Table:
    try:
        with pa.OSFile(str(path)) as file:
            reader = (pa.ipc.open_file if file.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream)(file)
            count = getattr(reader, "num_record_batches", None)
            return _gathered(
                reader if count is None else map(reader.get_batch, range(count)), reader.schema, path, where
            )
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{where} is not a whole Feather file: {str(error).rstrip('.')}. {CUT}") from None


def read_orc(path: Path, where: str) -> pa.Table:
    from pyarrow import orc

    if not Path("/usr/share/zoneinfo/GMT").exists():  # ORC's times need a database of zones, which slim systems lack
        os.environ.setdefault("TZDIR", str(resources.files("tzdata") / "zoneinfo"))
    try:
        file = orc.ORCFile(path)
        check_cells(file.nrows, len(file.schema), path.stat().st_size, where)
        return _gathered(map(file.read_stripe, range(file.nstripes)), file.schema, path, where)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{where} is not a whole ORC file: {str(error).rstrip('.')}. {CUT}") from None


def _gathered(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path, where: str) -> pa.Table:
    kept, size, rows, packed = [], 0, 0, path.stat().st_size
    for batch in batches:
        kept.append(batch)
        size, rows = size + sum(map(expanded_bytes, batch.columns)), rows + len(batch)
        check_cells(rows, len(schema), packed, where)
        check_expansion(size, packed, where)
    return pa.Table.from_batches(kept, schema)


def read_json(data: bytes, where: str) -> pa.Table:
    """An object on each line, or one list of objects. Times stay text, since Arrow would drop their offsets."""
    from pyarrow import json as arrow_json

    remedy = f"Write one JSON object on each line, with one type for each key. {CUT}"
    try:
        if data.lstrip()[:1] == b"[":
            return from_records([dict(each.items()) for each in json.loads(data)])
        reading = arrow_json.ReadOptions(block_size=4 * MAX_CELL_BYTES)
        table = arrow_json.read_json(pa.BufferReader(data), reading)
        if (as_written := _times_as_text(pa.struct(table.schema))) == pa.struct(table.schema):
            return table
        return arrow_json.read_json(pa.BufferReader(data), reading, arrow_json.ParseOptions(pa.schema(as_written)))
    except (pa.ArrowException, ValueError, AttributeError, RecursionError) as error:
        raise UserError(f"{where} cannot be read as JSON Lines: {str(error)[:200].rstrip('.')}. {remedy}") from None


def _times_as_text(type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(type):
        return pa.struct([field.with_type(_times_as_text(field.type)) for field in type])
    return pa.string() if pa.types.is_timestamp(type) else type
