"""Feather and ORC files."""

import os
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.kinds import CUT, check_cells, check_expansion, expanded_bytes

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
