"""The record of a workflow's inputs as they were last read and accepted."""

from collections import Counter
from typing import Self

from pydantic import BaseModel, model_validator

from risk_pipeline.core.label_edition import LabelEdition
from risk_pipeline.inputs.contract import EMPTY, ColumnContract, Contract, widest

MAIN = "table"


class Copy(BaseModel):
    """One month of one file or query, kept as an Arrow file under the digest of its bytes."""

    digest: str
    rows: int
    newest: str | None = None
    ids: tuple[int, int] | None = None  # the range of a whole-number id


class StagedPiece(BaseModel):
    name: str
    fingerprint: str
    rows: int
    types: dict[str, str]  # Arrow's name for each column's type
    copies: dict[str, Copy]  # by month
    set_aside: dict[str, int]
    skipped: dict[str, int]  # lines that were no rows, such as titles and totals


class StagedTable(BaseModel):
    name: str
    origin: str  # a signature of where the workflow says that the table is
    reading: str  # and of how it is read
    erased: str  # and of who was left out
    columns: list[str]  # in the order first seen, which a new or reordered file leaves alone
    pieces: list[StagedPiece]
    snapshots: list[str] = []  # of the Delta and Iceberg tables that were read
    timing: str = ""  # a signature of how its rows got their times
    contract: Contract = Contract()

    @model_validator(mode="after")
    def _with_contract(self) -> Self:
        """A table that was stored without a contract has the one that its types make."""
        if "contract" not in self.model_fields_set:
            types = {name: widest({piece.types.get(name, EMPTY) for piece in self.pieces}) for name in self.columns}
            columns = {name: ColumnContract(type=type) for name, type in types.items()}
            self.contract = Contract(columns=columns, inherited=True)
        return self

    @property
    def types(self) -> dict[str, str]:
        """Arrow's name for the type of each column that a piece has."""
        types = self.contract.types
        return {column: types[column] for column in self.columns}

    @property
    def months(self) -> list[str]:
        return sorted({month for piece in self.pieces for month in piece.copies})

    def pieces_of(self, month: str) -> list[StagedPiece]:
        return [piece for piece in self.pieces if month in piece.copies]

    def further_pieces(self, earlier: "StagedTable", month: str) -> list[StagedPiece] | None:
        """Those that have come after the earlier edition's, or None if the month has changed in another way."""
        known = earlier.digests(month)
        return self.pieces_of(month)[len(known) :] if self.digests(month)[: len(known)] == known else None

    def copies(self, month: str) -> list[Copy]:
        return [piece.copies[month] for piece in self.pieces_of(month)]

    def digests(self, month: str) -> list[str]:
        return [copy.digest for copy in self.copies(month)]

    def rows(self, month: str) -> int:
        return sum(copy.rows for copy in self.copies(month))

    @property
    def set_aside(self) -> Counter[str]:
        return sum((Counter(piece.set_aside) for piece in self.pieces), Counter())


class Manifest(BaseModel):
    tables: dict[str, StagedTable] = {}  # MAIN, then the joins and the label's reports
    superseded: dict[str, list[int]] = {}  # by month, hashes of ids whose latest row is in another month
    matches: dict[str, tuple[str, str]] = {}  # by month: what was compared, and a digest of the joined rows
    labels: LabelEdition = LabelEdition()

    @property
    def contents(self) -> dict[str, object]:
        """Equal where the rows are, though files were renamed or saved again."""
        rows = {role: ({m: each.digests(m) for m in each.months}, each.set_aside) for role, each in self.tables.items()}
        return {"rows": rows, "labels": self.labels.months}

    @property
    def contracts(self) -> dict[str, Contract]:
        return {role: table.contract for role, table in self.tables.items()}

    @property
    def main(self) -> StagedTable:
        return self.tables[MAIN]
