"""The rows that were scored live, each with its features and its answer."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from risk_pipeline.dataset.journals import FOLDER, journal_of
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.inputs.conversion import from_records
from risk_pipeline.store.folder import read_record
from risk_pipeline.store.journal import Record

WAITING = f"{FOLDER}/waiting.json"
LONGEST_KEY = 200


def key_of(row: Mapping[str, Any], id: list[str]) -> str:
    """The id of a row that has passed the contract, and so has one spelling."""
    key = "\x1f".join([str(row[name]) for name in id])
    return key if len(key) <= LONGEST_KEY and "\0" not in key else hashlib.sha256(key.encode()).hexdigest()


def as_table(rows: Sequence[Mapping[str, Any]], schema: pa.Schema | None = None) -> pa.Table:
    """Parts of records as a table. A column takes its type in `schema` where it can, since JSON has no times."""
    table = from_records(rows)
    for at, name in enumerate(table.column_names):
        if schema and name in schema.names and (wanted := schema.field(name).type) != table[name].type:
            with suppress(pa.ArrowException):
                table = table.set_column(at, name, table[name].cast(wanted, safe=wanted != pa.float32()))
    return table


class RecordedRows:
    """A record holds `row`, `features`, `answer`, `issued_at`, and as `seen` the last record that its history saw."""

    def __init__(self, workspace: Workspace) -> None:
        self._store, self.journal = workspace.store, journal_of(workspace, "rows")
        self._waiting = read_record(self._store / WAITING)

    def bookmark(self, number: int) -> dict[str, Any]:
        """A place in the journal that can be stored. It tells when the journal has since been replaced by another."""
        record = self.journal.read(number - 1, number).get(number, {})
        return {"number": number, "issued_at": record.get("issued_at")}

    def number_of(self, bookmark: Mapping[str, Any] | None) -> int:
        """0 if the bookmark is of another journal. Its record may have been erased."""
        if not bookmark or bookmark["number"] > self.journal.last():
            return 0
        return bookmark["number"] * (self.bookmark(bookmark["number"])["issued_at"] in (bookmark["issued_at"], None))

    def waiting(self) -> tuple[Iterator[dict[int, Record]], int]:
        """The records that the last night did not find among the stored rows, and the last number that it looked at."""
        upto = self.number_of(self._waiting.get("upto"))
        runs = self._waiting["runs"] if upto else []
        return (part for first, last in runs for part in self.journal.parts(first - 1, last)), upto

    def note_waiting(self, numbers: np.ndarray, upto: dict[str, Any]) -> None:
        """So that a server need not read the whole journal when it starts."""
        numbers = np.unique(numbers)
        firsts, lasts = numbers[np.diff(numbers, prepend=-1) != 1], numbers[np.diff(numbers, append=-1) != 1]
        waiting = {"upto": upto, "runs": np.column_stack([firsts, lasts]).tolist()}
        if not waiting.items() <= self._waiting.items():
            self._store.write_record(self._store / WAITING, waiting)

    def tables(self) -> Iterator[pa.Table]:
        """All the rows, some at a time."""
        return map(_rows_of, self.journal.parts())

    def erase(self, is_theirs: Callable[[pa.Table], np.ndarray], after: int = 0) -> None:
        """Remove the records whose rows the function marks."""
        parts = self.journal.parts(after)
        self.journal.erase([number for part in parts for number in np.array(list(part))[is_theirs(_rows_of(part))]])


def _rows_of(part: dict[int, Record]) -> pa.Table:
    return as_table([record["row"] for record in part.values()])
