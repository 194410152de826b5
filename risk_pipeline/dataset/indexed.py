"""A table whose rows are fetched by key, at a cost that does not depend on its length."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import key_hashes

NOBODY = -(2**63)


def hashed(keys: pa.Table) -> np.ndarray:
    """A hash of each row's key, or NOBODY where it has none. 7, 7.0 and '7' hash alike."""
    hashes = key_hashes(keys).view(np.int64)
    if all(column.null_count for column in keys.columns):
        hashes[np.all([column.is_null().to_numpy() for column in keys.columns], axis=0)] = NOBODY
    return hashes


class Indexed:
    """A key's index is built when it is first used."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table.unify_dictionaries().combine_chunks()
        self._indexes: dict[tuple[str, ...], tuple[np.ndarray, ...]] = {}

    def __len__(self) -> int:
        return len(self.table)

    def index(self, key: Sequence[str]) -> tuple[np.ndarray, ...]:
        """Each row's hash of the key, the rows in the order of those, and the hashes in that order."""
        if tuple(key) not in self._indexes:
            hashes = hashed(self.table.select(key))
            self._indexes[tuple(key)] = hashes, (order := np.argsort(hashes)), hashes[order]
        return self._indexes[tuple(key)]

    def positions(self, keys: pa.Table) -> np.ndarray:
        """In order, the rows that have one of these keys. The columns name the index."""
        return self.with_hashes(keys.column_names, hashed(keys))

    def with_hashes(self, key: Sequence[str], wanted: np.ndarray) -> np.ndarray:
        (_, order, hashes), wanted = self.index(key), np.unique(wanted[wanted != NOBODY])
        first, end = (hashes.searchsorted(wanted, side) for side in ("left", "right"))
        sizes = end - first
        return np.sort(order[np.repeat(end - sizes.cumsum(), sizes) + np.arange(sizes.sum())])

    def having(self, column: str, values: Sequence[str] | pa.ChunkedArray) -> np.ndarray:
        return self.positions(pa.table({column: values}, pa.schema({column: pa.string()})))

    def rows(self, keys: pa.Table) -> pa.Table:
        return self.table.take(self.positions(keys))
