"""A table whose rows are fetched by key, at a cost that does not depend on its length."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from risk_pipeline.core.key_index import KeyIndex, hashed


class Indexed:
    """A key's index is built when it is first used."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table.unify_dictionaries().combine_chunks()
        self._indexes: dict[tuple[str, ...], KeyIndex] = {}

    def __len__(self) -> int:
        return len(self.table)

    def index(self, key: Sequence[str]) -> KeyIndex:
        if tuple(key) not in self._indexes:
            self._indexes[tuple(key)] = KeyIndex(hashed(self.table, key))
        return self._indexes[tuple(key)]

    def positions(self, keys: pa.Table) -> np.ndarray:
        """In order, the rows that have one of these keys. The columns name the index."""
        return self.index(keys.column_names).positions(hashed(keys))

    def having(self, column: str, values: Sequence[str] | pa.ChunkedArray) -> np.ndarray:
        return self.positions(pa.table({column: values}, pa.schema({column: pa.string()})))

    def rows(self, keys: pa.Table) -> pa.Table:
        return self.table.take(self.positions(keys))
