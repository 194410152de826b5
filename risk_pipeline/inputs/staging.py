"""Typed copies of the inputs, a file a month, so that only what changed is ever parsed again."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import settling
from risk_pipeline.inputs.cells import Ambiguous
from risk_pipeline.inputs.contract import EMPTY, ColumnContract, Contract
from risk_pipeline.inputs.conversion import with_types
from risk_pipeline.inputs.erased import Erased
from risk_pipeline.inputs.input_tables import Input, respelled
from risk_pipeline.inputs.intake import imposed
from risk_pipeline.inputs.kinds import Column
from risk_pipeline.inputs.manifest import MAIN, Copy, Manifest, StagedPiece, StagedTable
from risk_pipeline.inputs.pieces import Piece, read_ahead
from risk_pipeline.inputs.settling import Findings
from risk_pipeline.inputs.spelling import Seen
from risk_pipeline.names import TIME
from risk_pipeline.progress import tracked
from risk_pipeline.store.folder import WHOLE, Store, read_record, signature

Reading = tuple[StagedPiece, Findings]


class Staging:
    def __init__(self, store: Store, project: Path, erased: Erased | None = None) -> None:
        self.store, self.project = store, project
        self.folder = store / "sources"
        self.erased = erased or Erased(store)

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
        """One table, after those that come before it in the workflow."""
        accepted = self.accepted()
        self._so_far: dict[str, Input] = {} if table.role == MAIN else self._so_far
        self._so_far[table.role] = table
        kept = {
            role: old.contract
            for role, old in accepted.tables.items()
            if trust_kinds and role in self._so_far and old.reading == self._so_far[role].reading
        }
        if table.role == MAIN:
            self._done: dict[str, StagedTable] = {}
        self._done[table.role] = self._stage(table, kept.get(table.role), [accepted, self.pending()], self._done)
        return self._done[table.role]

    def stage_all(
        self, inputs: Mapping[str, Input], contracts: Mapping[str, Contract], earlier: Sequence[Manifest] = ()
    ) -> dict[str, StagedTable]:
        """The tables as they are now, each under its contract. One that has none in `contracts` gets one settled.

        A piece that one of the `earlier` manifests holds, unchanged and under the same terms, is not read again.
        """
        done: dict[str, StagedTable] = {}
        for role, table in inputs.items():
            contract = contracts.get(role) if MAIN in contracts else None  # keys take the main table's spelling
            done[role] = self._stage(table, contract, earlier, done)
        return done

    def bound(
        self, inputs: Mapping[str, Input], manifest: Manifest, contracts: Mapping[str, Contract] | None = None
    ) -> dict[str, Input]:
        """The tables with their contracts, or with these, ready for `intake.accept`."""
        contracts = manifest.contracts | dict(contracts or {})
        seen = Seen(partial(self._spellings, list(manifest.tables.values())))
        return {role: table.under(contracts.get(role, Contract()), seen) for role, table in inputs.items()}

    def _spellings(self, tables: list[StagedTable], key: str) -> Iterator[Column]:
        """The stored values of a key, in every table that holds it, or of a code."""
        for table in tables:
            for name, rule in table.contract.columns.items():
                if (rule.key or name) == key and rule.type == "string":
                    for piece in (each for each in table.pieces if each.types.get(name) == "string"):
                        copies = (copy for copy in piece.copies.values() if self.path(copy.digest).exists())
                        yield from (self._load(piece, copy, [name])[0] for copy in copies)

    def _stage(
        self, table: Input, contract: Contract | None, earlier: Sequence[Manifest], done: dict[str, StagedTable]
    ) -> StagedTable:
        pieces, parents = table.pieces(self.project), _parents(table, done)
        olds = [manifest.tables[table.role] for manifest in earlier if table.role in manifest.tables]
        if contract is None:
            settled_on = signature(table.basis, [(each.name, each.fingerprint) for each in pieces], parents)
            alike = (old.contract for old in olds if old.contract.settled_on == settled_on)
            contract = next(alike, Contract(basis=table.basis, settled_on=settled_on))
        reusable = self._reusable(table.under(contract), olds)
        if contract.inherited and not contract.basis and olds and self.has(olds[0]) and olds[0].contract == contract:
            contract = self._inherited(table, olds[0])
        kin = [
            each
            for manifest in earlier
            for each in manifest.tables.values()
            if each.contract.settled_on
            in (contract.settled_on, *(other.contract.settled_on for other in done.values()))
        ]
        table = table.under(contract, Seen(partial(self._spellings, [*kin, *done.values()])))
        names = next((list(old.columns) for old in olds[:1] if old.origin == table.origin), [])
        fresh = [piece for piece in pieces if (piece.name, piece.fingerprint) not in reusable]
        table, read = self._read_and_settle(table, fresh, names, parents)
        staged = [reusable.get((piece.name, piece.fingerprint)) or read[piece][0] for piece in pieces]
        held = {name: None for piece in staged for name in piece.types}
        return StagedTable(
            name=table.name,
            origin=table.origin,
            reading=table.reading,
            timing=table.timing,
            erased=self.erased.signature,
            columns=[name for name in dict.fromkeys([*names, *held]) if name in held],
            pieces=staged,
            snapshots=sorted({piece.snapshot for piece in pieces if piece.snapshot}),
            contract=table.contract,
        )

    def _reusable(self, table: Input, olds: list[StagedTable]) -> dict[tuple[str, str], StagedPiece]:
        found = {}
        for old in reversed(olds):
            if old.erased != self.erased.signature or not (old.timing == table.timing or old.reading == table.reading):
                continue
            shared = table.contract.columns.keys() & old.contract.columns.keys()
            same = {name for name in shared if table.contract.keeps_meaning(name, old.contract)}
            for piece in old.pieces:
                fits = all(name in (shared if type == EMPTY else same) for name, type in piece.types.items())
                if fits and self._serves(piece, table):
                    found[piece.name, piece.fingerprint] = piece
        return found

    def _read_and_settle(
        self, table: Input, pieces: list[Piece], names: list[str], parents: dict[str, ColumnContract]
    ) -> tuple[Input, dict[Piece, Reading]]:
        """Read the pieces, add what they show to the contract, and read again the few that it would change."""
        read: dict[Piece, Reading] = {}
        names, doubtful = list(names), []

        def take(piece: Piece, table: Input, rows: pa.Table | None = None) -> None:
            read[piece] = self._staged(piece, table, piece.read(table.hints()) if rows is None else rows, names)
            names.extend(name for name in read[piece][0].types if name not in names)

        def found() -> list[Findings]:
            return [read[piece][1] for piece in pieces if piece in read]

        for _, (piece, rows) in zip(
            tracked(pieces, f"reading {table.name}"), read_ahead(pieces, table.hints()), strict=True
        ):
            try:
                take(piece, table, rows())
            except Ambiguous:
                doubtful.append(piece)  # another file may show the order of its dates, or its decimal mark
        shown = table.under(settling.with_conventions(table.contract, found()))
        for piece in doubtful:
            take(piece, shown)
        # A code such as 2.50 passes for a number in a piece that shows no other; read as one, it would change.
        texts = [name for name, type in settling.settled_types(table, found(), parents).items() if type == "string"]
        for piece in pieces:
            if any(read[piece][0].types.get(name, EMPTY) not in (EMPTY, "string") for name in texts):
                take(piece, replace(shown, codes=[*table.codes, *texts]))
        table = table.under(settling.grown(table, found(), parents))
        for piece in pieces:
            if not settling.conforms(table, read[piece][1]):
                take(piece, table)
        return table.under(settling.grown(table, [replace(each, columns={}) for each in found()], parents)), read

    def _inherited(self, table: Input, old: StagedTable) -> Contract:
        copies = [(piece, copy) for piece in old.pieces for copy in piece.copies.values()]
        found = [settling.findings(table, self._load(piece, copy), piece.name, {}) for piece, copy in copies]
        return settling.inherited(table, found, {name: rule.type for name, rule in old.contract.columns.items()})

    def current(self, table: Input, known: StagedTable) -> pa.Table:
        """A joined table as it is now, in its known types, with nothing staged or accepted."""
        pieces, zone, table = table.pieces(self.project), table.clock.zone, table.under(known.contract)
        staged = {(piece.name, piece.fingerprint): piece for piece in known.pieces}
        same = [staged[key] for piece in pieces if (key := (piece.name, piece.fingerprint)) in staged]
        parts = [self.read(known.model_copy(update={"pieces": same}), WHOLE, zone, types=known.types)]
        everywhere, lost = set(known.columns).intersection(*(piece.types for piece in known.pieces)), []
        for piece in pieces:
            if (piece.name, piece.fingerprint) not in staged:
                rows = imposed(table, piece.read(table.hints()), piece.name, is_new=True)
                lost += sorted(everywhere - set(rows.column_names))
                parts.append(with_types(rows, known.types, piece.name, zone))
        rows = pa.concat_tables(parts, promote_options="permissive")
        if lost or len(rows) < known.rows(WHOLE):
            what = f"the column '{lost[0]}'" if lost else f"{known.rows(WHOLE) - len(rows):,} rows"
            raise UserError(f"The joined table {known.name} has lost {what}. Repair it, or run `rescore --accept`.")
        return rows

    def _serves(self, piece: StagedPiece, table: Input) -> bool:
        spelled_alike = respelled(list(piece.types), table.spellings) == list(piece.types)
        return spelled_alike and all(self.path(copy.digest).exists() for copy in piece.copies.values())

    def _staged(self, piece: Piece, table: Input, rows: pa.Table, names: list[str]) -> Reading:
        metadata = rows.schema.metadata or {}
        rows = rows.rename_columns(respelled(rows.column_names, [*table.spellings, *names]))
        rows, set_aside = imposed(table, rows, piece.name), Counter[str]()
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
        staged = StagedPiece(
            name=piece.name,
            fingerprint=piece.fingerprint,
            types={field.name: str(field.type) for field in rows.schema},
            copies={month: self.copy(part, table) for month, part in _by_month(kept, table)},
            rows=len(rows),
            set_aside=+set_aside,
            skipped=json.loads(metadata.get(b"set_aside", "{}")),
        )
        return staged, settling.findings(table, rows, piece.name, metadata)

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
                parts.append(with_types(self._load(piece, copy, types), types, piece.name, zone))
        return pa.concat_tables(parts[1:] or parts, promote_options="permissive")

    def _load(self, piece: StagedPiece, copy: Copy, columns: Collection[str] | None = None) -> pa.Table:
        wanted = [position for position, name in enumerate(piece.types) if columns is None or name in columns]
        with pa.memory_map(str(self.path(copy.digest))) as file:
            return pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=wanted)).read_all()


def _parents(table: Input, done: Mapping[str, StagedTable]) -> dict[str, ColumnContract]:
    """For each key column of a joined table, the column of an earlier table whose spelling it takes."""
    rules = [
        rule for each in reversed([*done.values()]) for rule in each.contract.columns.values() if rule.type != EMPTY
    ]
    by_key = {rule.key: rule for rule in rules}
    return {name: by_key[key] for name, key in [*table.id_else.items(), *table.keys.items()] if key in by_key}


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
