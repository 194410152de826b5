"""Staging the inputs under their contracts, so that only what has changed is ever parsed again."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import settling
from risk_pipeline.inputs.contract import EMPTY, ColumnContract, Contract
from risk_pipeline.inputs.conversion import with_types
from risk_pipeline.inputs.copies import Copies
from risk_pipeline.inputs.delivery import Delivery
from risk_pipeline.inputs.erased import Erased
from risk_pipeline.inputs.input_tables import Input, respelled
from risk_pipeline.inputs.intake import imposed
from risk_pipeline.inputs.manifest import MAIN, Manifest, StagedPiece, StagedTable
from risk_pipeline.inputs.spelling import Seen
from risk_pipeline.store.folder import WHOLE, Store, signature


class Staging(Copies):
    def __init__(self, store: Store, project: Path, erased: Erased) -> None:
        super().__init__(store)
        self.project, self.erased = project, erased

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
        seen = Seen(partial(self.stored_values, list(manifest.tables.values())))
        return {role: table.under(contracts.get(role, Contract()), seen) for role, table in inputs.items()}

    def _stage(
        self, table: Input, contract: Contract | None, earlier: Sequence[Manifest], done: dict[str, StagedTable]
    ) -> StagedTable:
        pieces, parents = table.pieces(self.project), _parents(table, done)
        olds = [manifest.tables[table.role] for manifest in earlier if table.role in manifest.tables]
        if contract is None:
            settled_on = signature(table.basis, [(each.name, each.fingerprint) for each in pieces], parents)
            alike = (old.contract for old in olds if old.contract.settled_on == settled_on)
            contract = next(alike, Contract(basis=table.basis, settled_on=settled_on))
            if table.role == MAIN and olds:
                parents = _lasting_spellings(table, olds[0])
        reusable = self._reusable(table.under(contract), olds)
        if contract.inherited and not contract.basis and olds and self.has(olds[0]) and olds[0].contract == contract:
            contract = self._inherited(table, olds[0])
        # Keys keep the spellings that are stored under this contract, and under those of the tables before it.
        ours = {contract.settled_on, *(each.contract.settled_on for each in done.values())}
        kin = [each for manifest in earlier for each in manifest.tables.values() if each.contract.settled_on in ours]
        table = table.under(contract, Seen(partial(self.stored_values, [*kin, *done.values()])))
        names = next((list(old.columns) for old in olds[:1] if old.origin == table.origin), [])
        fresh = [piece for piece in pieces if (piece.name, piece.fingerprint) not in reusable]
        delivery = Delivery(fresh, names, self, self.erased)
        contract = delivery.read(table, parents)
        staged = [reusable.get((piece.name, piece.fingerprint)) or delivery.staged[piece] for piece in pieces]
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
            contract=contract,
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

    def _inherited(self, table: Input, old: StagedTable) -> Contract:
        copies = [(piece, copy) for piece in old.pieces for copy in piece.copies.values()]
        found = [settling.findings(table, self.load(piece, copy), piece.name, {}) for piece, copy in copies]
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


def _lasting_spellings(table: Input, old: StagedTable) -> dict[str, ColumnContract]:
    """The keys whose letter case outlasts an edit, since rows that retention keeps as history are not read again."""
    rules = {name: rule for name, rule in old.contract.columns.items() if old.origin == table.origin and rule.key}
    return {
        name: rule
        for name, rule in rules.items()
        if rule.key == table.keys.get(name) and rule.spelling and rule.spelling.case and not table.chosen_spelling(name)
    }


def _parents(table: Input, done: Mapping[str, StagedTable]) -> dict[str, ColumnContract]:
    """For each key column of a joined table, the column of an earlier table whose spelling it takes."""
    rules = [
        rule for each in reversed([*done.values()]) for rule in each.contract.columns.values() if rule.type != EMPTY
    ]
    by_key = {rule.key: rule for rule in rules}
    return {name: by_key[key] for name, key in [*table.id_else.items(), *table.keys.items()] if key in by_key}
