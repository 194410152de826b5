"""Reading a table's new and changed pieces, and adding what they show to its contract."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from risk_pipeline.inputs import settling
from risk_pipeline.inputs.cells import Ambiguous
from risk_pipeline.inputs.contract import EMPTY, ColumnContract, Contract
from risk_pipeline.inputs.copies import Copies, by_month
from risk_pipeline.inputs.erased import Erased
from risk_pipeline.inputs.input_tables import Input, respelled
from risk_pipeline.inputs.intake import imposed
from risk_pipeline.inputs.manifest import MAIN, StagedPiece
from risk_pipeline.inputs.pieces import Piece, read_ahead
from risk_pipeline.inputs.settling import Findings
from risk_pipeline.names import TIME
from risk_pipeline.progress import tracked


class Delivery:
    def __init__(self, pieces: list[Piece], names: list[str], copies: Copies, erased: Erased) -> None:
        """`names` are those of the columns as earlier pieces spelled them."""
        self.pieces, self.names, self.copies, self.erased = pieces, list(names), copies, erased
        self.staged: dict[Piece, StagedPiece] = {}
        self._findings: dict[Piece, Findings] = {}

    def read(self, table: Input, parents: Mapping[str, ColumnContract]) -> Contract:
        """Stage every piece, and give the grown contract. The few pieces that it would change are read twice."""
        doubtful, ahead = [], read_ahead(self.pieces, table.hints())
        for _, (piece, rows) in zip(tracked(self.pieces, f"reading {table.name}"), ahead, strict=True):
            try:
                self._stage(piece, table, rows())
            except Ambiguous:
                doubtful.append(piece)  # another file may show the order of its dates, or its decimal mark
        table = table.under(settling.with_conventions(table.contract, self._found))
        self._read_again(doubtful, table)

        # A code such as 2.50 passes for a number in a piece that shows no other; read as one, it would change.
        texts = [name for name, type in settling.settled_types(table, self._found, parents).items() if type == "string"]
        types = {piece: {self.staged[piece].types.get(name, EMPTY) for name in texts} for piece in self.pieces}
        as_texts = replace(table, codes=[*table.codes, *texts])
        self._read_again([piece for piece in self.pieces if types[piece] - {EMPTY, "string"}], as_texts)

        table = table.under(settling.grown(table, self._found, parents))
        self._read_again([piece for piece in self.pieces if not settling.conforms(table, self._findings[piece])], table)
        return settling.grown(table, [replace(each, columns={}) for each in self._found], parents)

    @property
    def _found(self) -> list[Findings]:
        return [self._findings[piece] for piece in self.pieces if piece in self._findings]

    def _read_again(self, pieces: list[Piece], table: Input) -> None:
        for piece in pieces:
            self._stage(piece, table, piece.read(table.hints()))

    def _stage(self, piece: Piece, table: Input, rows: pa.Table) -> None:
        metadata = rows.schema.metadata or {}
        rows = rows.rename_columns(respelled(rows.column_names, [*table.spellings, *self.names]))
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
        self.staged[piece] = StagedPiece(
            name=piece.name,
            fingerprint=piece.fingerprint,
            types={field.name: str(field.type) for field in rows.schema},
            copies={month: self.copies.copy(part, table) for month, part in by_month(kept, table)},
            rows=len(rows),
            set_aside=+set_aside,
            skipped=json.loads(metadata.get(b"set_aside", "{}")),
        )
        self._findings[piece] = settling.findings(table, rows, piece.name, metadata)
        self.names += [name for name in rows.column_names if name not in self.names]
