"""Records that the product itself stores beside the user's tables, such as labels that were posted to it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from risk_pipeline.errors import UserError

Record = dict[str, Any]
SECONDS_TO_WAIT = 30


@dataclass(frozen=True)
class Journal:
    """JSON records, numbered from 1 in the order of their arrival.

    Any thread or process may append without the run's lock. Records never change, so the number of the last one
    names an edition of the journal.
    """

    path: Path

    def append(self, records: Iterable[Record]) -> None:
        """All of them are on the disk when this returns, or none is."""
        texts = [(json.dumps(record, ensure_ascii=False),) for record in records]
        with self._transaction() as database:
            database.executemany("insert into records (record) values (?)", texts)

    def read(self, after: int = 0, upto: int | None = None, **equal: str) -> dict[int, Record]:
        """The records by number, or only those that have these values."""
        if not self.path.exists():
            return {}
        query = "select number, record from records where number > ? and number <= coalesce(?, number)"
        query += " and json_extract(record, ?) = ?" * len(equal) + " order by number"
        wanted = [each for name, value in equal.items() for each in (f"$.{name}", value)]
        with self._transaction() as database:
            return {number: json.loads(text) for number, text in database.execute(query, [after, upto, *wanted])}

    def last(self) -> int:
        """The number of the last record that was ever appended, or 0."""
        if not self.path.exists():
            return 0
        with self._transaction() as database:
            return database.execute("select coalesce(max(seq), 0) from sqlite_sequence").fetchone()[0]

    def erase(self, numbers: Iterable[int]) -> None:
        """Remove these records and overwrite their bytes. Their numbers are not used again."""
        if self.path.exists():
            with self._transaction() as database:
                database.execute("pragma secure_delete = on")
                database.executemany("delete from records where number = ?", [(int(each),) for each in numbers])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, SECONDS_TO_WAIT)) as database, database:
                database.execute(
                    "create table if not exists records (number integer primary key autoincrement, record)"
                )
                yield database
        except (sqlite3.DatabaseError, OSError) as error:
            raise UserError(f"{self.path} cannot be used: {error}. Check the disk, or restore the file.") from None
