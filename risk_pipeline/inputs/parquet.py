"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.kinds import check_width

SUFFIXES = (".parquet", ".pq", ".parq")
LARGE_FILE_BYTES = 64 * 2**20
PIECE_CELLS = 64_000_000  # half a GiB of float64


@contextmanager
def _opened(path: Path | IO[bytes], where: str) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
            check_width(file.metadata.num_columns, where)
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UserError(
            f"{where} is not a whole Parquet file: {str(error).strip().rstrip('.')}. "
            "If it is still being written or copied, wait; otherwise save it again."
        ) from None


def row_group_runs(path: Path | IO[bytes], where: str) -> list[list[int]]:
    """The file's row groups, in runs that each fit in memory with ease."""
    runs: list[list[int]] = [[]]
    with _opened(path, where) as file:
        cells = 0
        for group in range(file.num_row_groups):
            more = file.metadata.row_group(group).num_rows * file.metadata.num_columns
            if runs[-1] and cells + more > PIECE_CELLS:
                runs.append([])
                cells = 0
            runs[-1].append(group)
            cells += more
    return runs


def read_parquet(path: Path | IO[bytes], where: str, groups: list[int] | None = None) -> pa.Table:
    with _opened(path, where) as file:
        table = file.read() if groups is None else file.read_row_groups(groups)
    # pandas saves a nameless index, which numbers the rows and is no data.
    return table.select([at for at, name in enumerate(table.column_names) if not name.startswith("__index_level_")])
