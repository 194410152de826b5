"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.kinds import CUT, check_cells, check_expansion, check_width, expanded_bytes

SUFFIXES = (".parquet", ".pq", ".parq")
LARGE_FILE_BYTES = 64 * 2**20
PIECE_CELLS = 64_000_000  # half a GiB of float64


@contextmanager
def _opened(path: Path | IO[bytes], where: str, **options: Any) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us", **options) as file:
            check_width(file.metadata.num_columns, where)
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{where} is not a whole Parquet file: {str(error).strip().rstrip('.')}. {CUT}") from None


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
    """Text that the file keeps in a dictionary comes as one, which is quicker to tidy and cannot fill the memory."""
    with _opened(path, where) as file:
        about = file.metadata
    chosen = list(range(about.num_row_groups)) if groups is None else groups
    parts = [about.row_group(group).column(at) for group in chosen for at in range(about.num_columns)]
    texts = [part for part in parts if part.physical_type == "BYTE_ARRAY"]
    packed = sum(part.total_compressed_size for part in parts)
    check_cells(sum(part.num_values for part in parts) // max(1, about.num_columns), about.num_columns, packed, where)
    check_expansion(sum(part.total_uncompressed_size for part in texts), packed, where)
    plain = {
        part.path_in_schema for part in texts if not part.has_dictionary_page or "DELTA" in "".join(part.encodings)
    }
    coded = sorted({part.path_in_schema for part in texts} - plain)
    with _opened(path, where, metadata=about, read_dictionary=coded) as file:
        table = file.read() if groups is None else file.read_row_groups(groups)
    check_expansion(sum(map(expanded_bytes, table.columns)), packed, where)
    # pandas saves a nameless index, which numbers the rows and is no data.
    return table.select([at for at, name in enumerate(table.column_names) if not name.startswith("__index_level_")])
