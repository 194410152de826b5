"""Typed copies of the inputs, a file a month, so that only what changed is ever parsed again."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.erased import Erased
from risk_pipeline.inputs.input_tables import Input, respelled
from risk_pipeline.inputs.manifest import KINDS, MAIN, Copy, Manifest, StagedPiece, StagedTable
from risk_pipeline.inputs.pieces import Piece, conform
from risk_pipeline.names import TIME
from risk_pipeline.progress import tracked
from risk_pipeline.store.folder import WHOLE, Store, read_record

ARROW_TYPES = {"timestamp[us, tz=UTC]": pa.timestamp("us", "UTC")}


def with_types(table: pa.Table, types: dict[str, str], where: str, zone: str) -> pa.Table:
    """Exactly these columns and types. A column that the table lacks is empty."""
    schema = pa.schema({column: ARROW_TYPES.get(name) or pa.type_for_alias(name) for column, name in types.items()})
    present = {field.name: field.type for field in table.schema if field.type != pa.null()}
    differing = {
        c: KINDS.get(types[c], "time") for c in types if present.get(c, schema.field(c).type) != schema.field(c).type
    }
    table = conform(table, differing, where, zone) if differing else table
    columns = []
    for field in schema:
        column = table[field.name] if field.name in present else pa.nulls(len(table), field.type)
        # Fractions in a column that has held whole numbers so far must not be cut off.
        widens = pa.types.is_integer(field.type) and pa.types.is_floating(column.type)
        columns.append(column if widens else column.cast(field.type, safe=False))
    return pa.Table.from_arrays(columns, schema.names)


class Staging:
    def __init__(self, store: Store, project: Path) -> None:
        self.store, self.project = store, project
        self.folder = store / "sources"
        self.erased = Erased(store)

    def accepted(self) -> Manifest:
        return Manifest.model_validate(read_record(self.folder / "manifest.json"))

    def pending(self) -> Manifest:
        """The inputs as last read, accepted or not, so that a look ahead of a run is not paid for twice."""
        return Manifest.model_validate(read_record(self.folder / "pending.json"))

    def propose(self, manifest: Manifest) -> None:
        if manifest not in (self.accepted(), self.pending()):
            self.store.write_record(self.folder / "pending.json", manifest.model_dump())

    def accept(self, manifest: Manifest) -> None:
        if manifest != self.accepted():
            self.store.write_record(self.folder / "manifest.json", manifest.model_dump())
        (self.folder / "pending.json").unlink(missing_ok=True)
        tables = manifest.tables.values()
        in_use = {digest for table in tables for month in table.months for digest in table.digests(month)}
        for path in self.folder.glob("*.arrow"):
            if path.stem not in in_use:
                path.unlink()

    def stage(self, table: Input, trust_kinds: bool = True) -> StagedTable:
        """The table as it is now. Pieces that have not changed are not read."""
        state = {"origin": table.origin, "reading": table.reading, "erased": self.erased.signature}
        known, pending = (manifest.tables.get(table.role) for manifest in (self.accepted(), self.pending()))
        alike = [each for each in (known, pending) if each and each.model_dump(include=set(state)) == state]
        reusable = {(piece.name, piece.fingerprint): piece for each in alike for piece in each.pieces if trust_kinds}
        hints = table.hints(known if known and known.reading == table.reading and trust_kinds else None)
        names = list(known.types) if known and known.origin == table.origin else []
        staged, pieces = [], table.pieces(self.project)
        for piece in tracked(pieces, f"reading {table.name}"):
            old = reusable.get((piece.name, piece.fingerprint))
            if not old or not self._serves(old, table):
                old = self._staged(piece, table, piece.read(hints), names)
            staged.append(old)
            names += [name for name in old.types if name not in names]
        columns = [name for name in names if any(name in piece.types for piece in staged)]
        snapshots = sorted({piece.snapshot for piece in pieces if piece.snapshot})
        found = StagedTable(name=table.name, columns=columns, pieces=staged, snapshots=snapshots, **state)
        # A code such as 2.50 passes for a number in a piece that shows no other; read as one, it would change.
        codes = [column for column, name in found.types.items() if name == "string"]
        for position, piece in enumerate(pieces):
            if any(staged[position].types.get(column) == "double" for column in codes):
                found.pieces[position] = self._staged(piece, table, piece.read(table.hints(found)), names)
        return found

    def current(self, table: Input, known: StagedTable) -> pa.Table:
        """A joined table as it is now, in its known types, with nothing staged or accepted."""
        pieces, zone = table.pieces(self.project), table.clock.zone
        staged = {(piece.name, piece.fingerprint): piece for piece in known.pieces}
        same = [staged[key] for piece in pieces if (key := (piece.name, piece.fingerprint)) in staged]
        parts = [self.read(known.model_copy(update={"pieces": same}), WHOLE, zone, types=known.types)]
        everywhere, lost = set(known.columns).intersection(*(piece.types for piece in known.pieces)), []
        for piece in pieces:
            if (piece.name, piece.fingerprint) not in staged:
                rows = table.prepared(piece.read(table.hints(known)), piece.name, known.types)
                lost += sorted(everywhere - set(rows.column_names))
                parts.append(with_types(rows, known.types, piece.name, zone))
        rows = pa.concat_tables(parts, promote_options="permissive")
        if lost or len(rows) < known.rows(WHOLE):
            what = f"the column '{lost[0]}'" if lost else f"{known.rows(WHOLE) - len(rows):,} rows"
            raise UserError(f"The joined table {known.name} has lost {what}. Repair it, or run `rescore --accept`.")
        return rows

    def _serves(self, piece: StagedPiece, table: Input) -> bool:
        spelled_alike = respelled(list(piece.types), table.spellings) == list(piece.types)
        return spelled_alike and all(self._path(copy.digest).exists() for copy in piece.copies.values())

    def _staged(self, piece: Piece, table: Input, rows: pa.Table, names: list[str]) -> StagedPiece:
        skipped = json.loads((rows.schema.metadata or {}).get(b"set_aside", "{}"))
        rows, set_aside = table.prepared(rows, piece.name, names), Counter[str]()
        unwanted = {"erased on request": self.erased.mask(rows, table)}
        if table.role == MAIN:
            if table.time:
                unwanted["no time"] = rows[TIME].is_null().to_numpy()
            if table.key:
                unwanted["no id"] = np.logical_and.reduce([rows[c].is_null().to_numpy() for c in table.key])
        dropped = np.zeros(len(rows), bool)
        for reason, mask in unwanted.items():
            set_aside[reason] += int((mask & ~dropped).sum())
            dropped |= mask
        kept = rows.filter(~dropped) if dropped.any() else rows
        return StagedPiece(
            name=piece.name,
            fingerprint=piece.fingerprint,
            types={field.name: str(field.type) for field in rows.schema},
            copies={month: self._copy(part, table) for month, part in _by_month(kept, table)},
            rows=len(rows),
            set_aside=+set_aside,
            skipped=skipped,
        )

    def _copy(self, rows: pa.Table, table: Input) -> Copy:
        rows = rows.replace_schema_metadata().combine_chunks()
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(rows)
        data = sink.getvalue()
        copy = Copy(digest=hashlib.sha256(data).hexdigest()[:24], rows=len(rows))
        self.store.write(self._path(copy.digest), memoryview(data))
        if table.role == MAIN and table.time:
            copy.newest = str(rows[TIME].to_numpy().max())
        if table.role == MAIN and table.key and pa.types.is_integer(rows[table.key[0]].type):
            ends = pc.min_max(rows[table.key[0]].fill_null(0)).as_py()
            copy.ids = (ends["min"], ends["max"])
        return copy

    def _path(self, digest: str) -> Path:
        return self.folder / f"{digest}.arrow"

    def has(self, table: StagedTable) -> bool:
        return all(self._path(digest).exists() for month in table.months for digest in table.digests(month))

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
                wanted = [position for position, column in enumerate(piece.types) if column in types]
                with pa.memory_map(str(self._path(copy.digest))) as file:
                    reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=wanted))
                    parts.append(with_types(reader.read_all(), types, piece.name, zone))
        return pa.concat_tables(parts[1:] or parts, promote_options="permissive")


def _by_month(rows: pa.Table, table: Input) -> Iterator[tuple[str, pa.Table]]:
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
