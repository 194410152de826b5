"""The list of erased people, kept as hashes, which filters every later read of the inputs."""

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import among, key_hashes
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.names import fold
from risk_pipeline.store.folder import Store, read_record, signature


class Erased:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.keys: list[tuple[list[str], list[int]]] = read_record(store / "erased.json").get("keys", [])

    @property
    def signature(self) -> str:
        return signature(self.keys)

    def add(self, people: pa.Table) -> None:
        hashes = {tuple(columns): set(known) for columns, known in self.keys}
        hashes.setdefault(tuple(people.column_names), set()).update(key_hashes(people).tolist())
        self.keys = [(list(columns), sorted(known)) for columns, known in hashes.items()]
        self.store.write_record(self.store / "erased.json", {"keys": self.keys})

    def mask(self, rows: pa.Table, table: Input | None = None) -> np.ndarray:
        """The rows that belong to an erased person, by any key whose columns the table has."""
        names = {fold(name): name for name in rows.column_names}
        if table and table.our_key:  # a joined table's other columns, such as its own `id`, mean other things
            names = {fold(ours): theirs for ours, theirs in table.aliases.items()}
        mask = np.zeros(len(rows), bool)
        for columns, hashes in self.keys:
            if all(fold(column) in names for column in columns):
                key = rows.select([names[fold(column)] for column in columns])
                mask |= among(key_hashes(key), np.array(hashes, np.uint64))
        return mask
