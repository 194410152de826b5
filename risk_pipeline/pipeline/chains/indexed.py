"""A table on disk whose rows are fetched by key, at a cost that does not depend on its length."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from risk_pipeline.core.types import as_text
from risk_pipeline.pipeline.store import signature
from risk_pipeline.tables.keys import row_hashes


def _hashes(keys: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The positions and hashes of the rows that have a key. 7, 7.0 and '7' hash alike."""
    somebody = np.flatnonzero(np.any([column.is_valid().to_numpy() for column in keys.columns], axis=0))
    text = pa.table([as_text(column) for column in keys.columns], keys.column_names)
    return somebody, row_hashes(text)[somebody]


def _write(path: Path, table: pa.Table) -> None:
    with pa.ipc.new_file(str(path), table.schema) as file:
        file.write_table(table.unify_dictionaries().combine_chunks())


def write_indexed(folder: Path, table: pa.Table, keys: Iterable[Sequence[str]]) -> None:
    folder.mkdir(parents=True)
    _write(folder / "table.arrow", table)
    for key in keys:
        positions, hashes = _hashes(table.select(key))
        order = np.argsort(hashes, kind="stable")
        index = pa.table({"hash": hashes[order], "position": positions[order].astype(np.uint32)})
        _write(folder / f"{signature(*key)}.arrow", index)


class Indexed:
    """Its files are mapped into memory, so opening it reads next to nothing."""

    def __init__(self, folder: Path) -> None:
        self._files = {path.stem: pa.ipc.open_file(pa.memory_map(str(path))).read_all() for path in folder.iterdir()}
        self.table = self._files.pop("table")

    def __len__(self) -> int:
        return len(self.table)

    def positions(self, keys: pa.Table) -> np.ndarray:
        """In order, the rows that have one of these keys. The columns name the index."""
        index, wanted = self._files[signature(*keys.column_names)], np.unique(_hashes(keys)[1])
        hashes, positions = index["hash"].to_numpy(), index["position"].to_numpy()
        ranges = zip(hashes.searchsorted(wanted), hashes.searchsorted(wanted, "right"), strict=True)
        found = np.concatenate([positions[:0], *(positions[first:end] for first, end in ranges)])
        return np.sort(found) if len(wanted) > 1 else found

    def having(self, column: str, values: Sequence[str] | pa.ChunkedArray) -> np.ndarray:
        return self.positions(pa.table({column: values}, pa.schema({column: pa.string()})))

    def rows(self, keys: pa.Table) -> pa.Table:
        return self.table.take(self.positions(keys))
