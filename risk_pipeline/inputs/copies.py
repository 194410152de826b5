"""Typed copies of the inputs, a file for each piece and month, named by the digest of its bytes."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.inputs.conversion import with_types
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.inputs.kinds import Column
from risk_pipeline.inputs.manifest import MAIN, Copy, StagedPiece, StagedTable
from risk_pipeline.names import TIME
from risk_pipeline.store.folder import WHOLE, Store


class Copies:
    def __init__(self, store: Store) -> None:
        self.store, self.folder = store, store / "sources"

    def copy(self, rows: pa.Table, table: Input) -> Copy:
        rows = rows.replace_schema_metadata().combine_chunks()
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(rows)
        data = sink.getvalue()
        copy = Copy(digest=hashlib.sha256(data).hexdigest()[:24], rows=len(rows))
        self.store.write(self.path(copy.digest), memoryview(data))
        if table.role == MAIN and table.time:
            copy.newest = str(rows[TIME].to_numpy().max())
        if table.role == MAIN and table.key and pa.types.is_integer(rows[table.key[0]].type):
            ends = pc.min_max(rows[table.key[0]].fill_null(0)).as_py()
            copy.ids = (ends["min"], ends["max"])
        return copy

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest}.arrow"

    def has(self, table: StagedTable) -> bool:
        return all(self.path(digest).exists() for month in table.months for digest in table.digests(month))

    def read(
        self,
        table: StagedTable,
        month: str,
        zone: str,
        columns: list[str] | None = None,
        types: dict[str, str] | None = None,
    ) -> pa.Table:
        """A month's rows from every piece, in file order and in the table's common types."""
        types = types or table.types
        types = types if columns is None else {column: types[column] for column in columns}
        parts = [with_types(pa.table({}), types, table.name, zone)]
        for piece in table.pieces:
            if copy := piece.copies.get(month):
                parts.append(with_types(self.load(piece, copy, types), types, piece.name, zone))
        return pa.concat_tables(parts[1:] or parts, promote_options="permissive")

    def load(self, piece: StagedPiece, copy: Copy, columns: Collection[str] | None = None) -> pa.Table:
        wanted = [position for position, name in enumerate(piece.types) if columns is None or name in columns]
        with pa.memory_map(str(self.path(copy.digest))) as file:
            return pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=wanted)).read_all()

    def stored_values(self, tables: list[StagedTable], key: str) -> Iterator[Column]:
        """The stored values of a key, in every table that holds it, or of a code."""
        for table in tables:
            for name, rule in table.contract.columns.items():
                if (rule.key or name) == key and rule.type == "string":
                    for piece in (each for each in table.pieces if each.types.get(name) == "string"):
                        copies = (copy for copy in piece.copies.values() if self.path(copy.digest).exists())
                        yield from (self.load(piece, copy, [name])[0] for copy in copies)


def by_month(rows: pa.Table, table: Input) -> Iterator[tuple[str, pa.Table]]:
    if not len(rows):
        return
    if table.role != MAIN or not table.time:
        yield WHOLE, rows
        return
    local = table.clock.local(rows[TIME].to_numpy())
    first, last = (end.astype("datetime64[M]") for end in (local.min(), local.max()))
    if first == last:
        yield str(first), rows
        return
    months = np.arange(first, last + 1)
    month = np.searchsorted(months.astype(local.dtype), local, "right") - 1
    groups = np.split(np.argsort(month, kind="stable"), np.cumsum(np.bincount(month))[:-1])
    yield from ((str(name), rows.take(group)) for name, group in zip(months, groups, strict=True) if len(group))
