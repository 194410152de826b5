"""Records that the product itself stores beside the user's tables, such as rows and labels that were posted to it."""

import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from risk_pipeline.errors import UserError

Record = dict[str, Any]
SECONDS_TO_WAIT = 30
AT_ONCE = 20_000  # records in memory
MOST_PARAMETERS = 500
LAST_NUMBER = 2**63 - 1
_as_json = json.JSONEncoder(separators=(",", ":"), default=lambda moment: moment.isoformat()).encode


class Unavailable(UserError):
    """The journal cannot be reached or written. The same request may succeed later."""


class KeyTaken(Exception):
    """Another writer has appended a record with one of these keys."""


class Journal:
    """JSON records in a SQLite file, numbered from 1 in the order of their arrival.

    Any thread or process may append without the run's lock. Records never change and numbers are never used again,
    so the last number names an edition of the journal. Reading makes no file.
    """

    table = "records"
    _errors: tuple[type[Exception], ...] = (sqlite3.DatabaseError, OSError)

    def __init__(self, path: Path, is_busy: bool = False) -> None:
        """One that `is_busy` writes ahead to a log, which takes one flush a commit and lets readers go on."""
        self.path, self._is_busy = path, is_busy
        self._lock = threading.RLock()
        self._connection: Any = None
        self._opened_as: object = None

    def append(self, records: Iterable[Record], keys: Sequence[str | None] = ()) -> int:
        """All of them are on the disk when this returns, or none is. It gives the number of the first."""
        texts = list(map(_as_json, records))
        with self._transaction() as run:
            first = run("select coalesce(max(number), 0) + 1 from {table}").fetchone()[0]
            for number, text in enumerate(texts):
                values = first + number, keys[number] if keys else None, text
                if not run("insert into {table} values (?, ?, ?) on conflict do nothing", values).rowcount:
                    raise KeyTaken
        return first

    def read(self, after: int = 0, upto: int | None = None, **equal: str) -> dict[int, Record]:
        """The records by number, or only those that have these values."""
        found = (each for part in self.parts(after, upto, *map(_as_json, equal.values())) for each in part.items())
        return {number: record for number, record in found if equal.items() <= record.items()}

    def parts(self, after: int = 0, upto: int | None = None, *holding: str) -> Iterator[dict[int, Record]]:
        """Like `read`, a bounded number at a time. `holding` are texts that a record's JSON must have."""
        query = "select number, record from {table} where number > ? and number <= ? and record is not null"
        query += " and replace(record, ?, '') <> record" * len(holding) + f" order by number limit {AT_ONCE}"
        while found := self._select(query, (after, LAST_NUMBER if upto is None else upto, *holding)):
            yield {number: json.loads(text) for number, text in found}
            if len(found) < AT_ONCE:
                return
            after = found[-1][0]

    def with_keys(self, keys: Sequence[str]) -> dict[str, Record]:
        found: dict[str, Record] = {}
        for start in range(0, len(keys), MOST_PARAMETERS):
            some = keys[start : start + MOST_PARAMETERS]
            query = f"select key, record from {{table}} where key in ({','.join('?' * len(some))})"
            found |= {key: json.loads(text) for key, text in self._select(query, some)}
        return found

    def last(self) -> int:
        """The number of the last record that was ever appended, or 0."""
        found = self._select("select max(number) from {table}")
        return (found and found[0][0]) or 0

    def erase(self, numbers: Iterable[int]) -> None:
        """Remove these records and overwrite their bytes."""
        numbers = [int(number) for number in numbers]
        for start in range(0, len(numbers), MOST_PARAMETERS):  # in short transactions, since a server may be waiting
            some = numbers[start : start + MOST_PARAMETERS]
            with self._transaction() as run:  # deleting a line could make SQLite leave copies of its neighbours
                run(
                    f"update {{table}} set key = null, record = null where number in ({','.join('?' * len(some))})",
                    some,
                )
        if numbers:
            self._sweep()

    def shrink(self) -> None:
        """Free the room of the erased records that come before all others."""
        first = self._select("select number from {table} where record is not null order by number limit 1")
        end = first[0][0] if first else self.last()
        for start in range(self._select("select min(number) from {table}")[0][0] if end else 0, end, AT_ONCE):
            with self._transaction() as run:
                run("delete from {table} where number < ?", (min(start + AT_ONCE, end),))

    def move_to(self, other: "Journal") -> None:
        """Hand over every record whose key the other lacks."""
        query = f"select number, key, record from {{table}} where record is not null order by number limit {AT_ONCE}"
        while found := self._select(query):
            taken = other.with_keys([key for _, key, _ in found if key])
            new = [(key, json.loads(text)) for _, key, text in found if key not in taken]
            with suppress(KeyTaken):
                other.append([record for _, record in new], [key for key, _ in new])
                self.erase(number for number, _, _ in found)

    def _select(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            try:
                return self._run(query, values).fetchall() if self._connect(to_write=False) else []
            except self._errors as error:
                raise self._failure(error) from None

    @contextmanager
    def _transaction(self) -> Iterator[Callable[..., Any]]:
        """Writers take turns, so records become visible in the order of their numbers."""
        with self._lock:
            try:
                self._connect(to_write=True)
                self._begin()
                try:
                    yield self._run
                    self._run("commit")
                except BaseException:
                    self._connection.rollback()
                    raise
            except self._errors as error:
                raise self._failure(error) from None

    def _run(self, statement: str, values: Sequence[Any] = ()) -> Any:
        return self._connection.execute(statement.replace("{table}", self.table), values)

    def _begin(self) -> None:
        self._run("begin immediate")

    def _sweep(self) -> None:
        """The log still holds the pages as they were."""
        if self._is_busy and self._select("pragma wal_checkpoint(truncate)")[0][0]:
            raise Unavailable(f"{self.path} is held open by a reader, so its log cannot be emptied. Try again.")

    def _failure(self, error: Exception) -> Unavailable:
        self._opened_as = None
        return Unavailable(f"{self.path} cannot be used: {error}. Check the disk, or restore the file.")

    def _keep(self, connection: Any) -> None:
        self._connection, process = connection, os.getpid()
        # Closing a connection that a forked process has inherited would take it from the parent.
        weakref.finalize(self, lambda: os.getpid() == process and connection.close())

    def _connect(self, to_write: bool) -> bool:
        """Whether there is a journal. The connection is kept while it is this process's and the file is the same."""
        try:
            state = os.getpid(), self.path.stat().st_ino
        except FileNotFoundError:
            if not to_write:
                return False
            self._create()
            return self._connect(to_write)
        if state != self._opened_as:
            # Without a log beside it, SQLite would need to make one even to read.
            is_frozen = not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists()
            address = self.path.absolute().as_uri() + "?immutable=1" * is_frozen
            self._keep(
                sqlite3.connect(address, SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False, uri=True)
            )
            self._connection.executescript("pragma synchronous = full; pragma secure_delete = on")
            self._opened_as = state
        return True

    def _create(self) -> None:
        """The file appears with its table in it, so that no reader or second writer meets it half made."""
        from filelock import FileLock

        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(".lock")):
            if not self.path.exists():
                for ending in ("-wal", "-shm"):  # those of a deleted file
                    Path(f"{self.path}{ending}").unlink(missing_ok=True)
                made = sqlite3.connect(scratch := self.path.with_name(f".{self.path.name}"))
                made.execute("create table if not exists records (number integer primary key, key text unique, record)")
                made.execute(f"pragma journal_mode = {'wal' if self._is_busy else 'delete'}").fetchall()
                made.close()
                scratch.replace(self.path)


class SharedJournal(Journal):
    """The same in a table of PostgreSQL, which servers on several machines can share."""

    OPTIONS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 10}

    def __init__(self, url: str, table: str, scrubbed: Callable[[Exception], str]) -> None:
        """`scrubbed` puts an error into words that hold no password."""
        try:
            import psycopg
        except ImportError:
            raise UserError("journal: the driver is missing. pip install 'risk-pipeline[postgresql]'") from None
        super().__init__(Path())
        self._url, self._name, self._scrubbed, self._errors = url, table, scrubbed, (psycopg.Error,)
        self.table, self._exists = f'"{table}"', False

    def _select(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        if self._opened_as:
            with suppress(Unavailable):  # the database may have restarted since this connection was last used
                return super()._select(query, values)
        return super()._select(query, values)

    def _run(self, statement: str, values: Sequence[Any] = ()) -> Any:
        return super()._run(statement.replace("?", "%s"), values)

    def _begin(self) -> None:
        self._run(f"begin; select pg_advisory_xact_lock(hashtext('{self._name}'))")

    def _sweep(self) -> None:
        self._run("vacuum {table}")

    def _failure(self, error: Exception) -> Unavailable:
        self._opened_as = None
        return Unavailable(f"journal: the database cannot be used: {self._scrubbed(error)}. Check it, and the URL.")

    def _connect(self, to_write: bool) -> bool:
        import psycopg

        if self._opened_as != os.getpid():
            options = self.OPTIONS | psycopg.conninfo.conninfo_to_dict(self._url)
            self._keep(psycopg.connect(autocommit=True, **options))  # type: ignore[arg-type]
            # A server that stalls in mid-write must not hold up the others for long.
            self._run("set idle_in_transaction_session_timeout = '10s'; set lock_timeout = '20s'")
            self._opened_as, self._exists = os.getpid(), False
        self._exists = self._exists or bool(self._run("select to_regclass(?)", (self.table,)).fetchone()[0])
        if to_write and not self._exists:
            self._begin()
            self._run("create table if not exists {table} (number bigint primary key, key text unique, record text)")
            self._run("commit")
        return self._exists or to_write
