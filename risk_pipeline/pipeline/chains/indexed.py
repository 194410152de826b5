"""A table on disk whose rows are fetched by key, at a cost that does not depend on its length."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from risk_pipeline.core.types import as_text
from risk_pipeline.pipeline.store import signature
from risk_pipeline.tables.keys import row_hashes

NOBODY = 0


def hashed(keys: pa.Table) -> np.ndarray:
    """A hash of each row's key, or NOBODY where it has none. 7, 7.0 and '7' hash alike."""
    hashes = row_hashes(pa.table([as_text(column) for column in keys.columns], keys.column_names)).view(np.int64)
    if all(column.null_count for column in keys.columns):
        hashes[np.all([column.is_null().to_numpy() for column in keys.columns], axis=0)] = NOBODY
    return hashes


def hash_column(key: Sequence[str]) -> str:
    """Where an indexed table holds `hashed` of its key, which is quicker to fetch and group by than text."""
    return f"_hash of {list(key)}"


def _write(path: Path, table: pa.Table) -> None:
    with pa.ipc.new_file(str(path), table.schema) as file:
        file.write_table(table.unify_dictionaries().combine_chunks())


def write_indexed(folder: Path, table: pa.Table, keys: Iterable[Sequence[str]], with_hashes: bool = False) -> None:
    folder.mkdir(parents=True)
    for key in dict.fromkeys(map(tuple, keys)):
        hashes = hashed(table.select(key))
        order = np.argsort(hashes, kind="stable")
        order = order[hashes[order] != NOBODY]
        index = pa.table({"hash": hashes[order], "position": order.astype(np.uint32)})
        _write(folder / f"{signature(*key)}.arrow", index)
        table = table.append_column(hash_column(key), [hashes]) if with_hashes else table
    _write(folder / "table.arrow", table)


class Indexed:
    """Its files are mapped into memory, so opening it reads next to nothing."""

    def __init__(self, folder: Path) -> None:
        self._files = {path.stem: pa.ipc.open_file(pa.memory_map(str(path))).read_all() for path in folder.iterdir()}
        self.table = self._files.pop("table")

    def __len__(self) -> int:
        return len(self.table)

    def positions(self, keys: pa.Table) -> np.ndarray:
        """In order, the rows that have one of these keys. The columns name the index."""
        return self.with_hashes(keys.column_names, hashed(keys))

    def with_hashes(self, key: Sequence[str], wanted: np.ndarray) -> np.ndarray:
        index, wanted = self._files[signature(*key)], np.unique(wanted)
        hashes, positions = index["hash"].to_numpy(), index["position"].to_numpy()
        ranges = zip(hashes.searchsorted(wanted), hashes.searchsorted(wanted, "right"), strict=True)
        found = np.concatenate([positions[:0], *(positions[first:end] for first, end in ranges)])
        return np.sort(found) if len(wanted) > 1 else found

    def having(self, column: str, values: Sequence[str] | pa.ChunkedArray) -> np.ndarray:
        return self.positions(pa.table({column: values}, pa.schema({column: pa.string()})))

    def rows(self, keys: pa.Table) -> pa.Table:
        return self.table.take(self.positions(keys))
