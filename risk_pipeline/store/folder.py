"""A workflow's folder of results, written so that a reader or a crash never meets half a file."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.core.stored import FORMAT
from risk_pipeline.errors import UserError

STAMP = b"risk_pipeline"
WHOLE = "all"  # the one partition of a workflow without time


def signature(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


def refuse_newer(record: dict[str, Any], path: Path) -> dict[str, Any]:
    if record["format"] > FORMAT:
        raise UserError(f"{path} has format {record['format']}, from a newer release. Upgrade risk-pipeline.")
    return record


@dataclass(frozen=True)
class Store:
    root: Path
    writable: bool = False  # only a run, which holds the lock, gets a store that it may write to

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    def scratch(self) -> Path:
        """A new path that the next run clears away."""
        return self.root / ".scratch" / uuid.uuid4().hex

    @contextmanager
    def replacing(self, target: Path) -> Iterator[Path]:
        """A scratch path for a file or a new folder, which takes the target's place if the block succeeds."""
        assert self.writable, "only a run writes"
        scratch = self.scratch()
        scratch.parent.mkdir(parents=True, exist_ok=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink(missing_ok=True)

    def clear_scratch(self) -> None:
        """Remove what killed runs left. Only the holder of the lock may."""
        shutil.rmtree(self.root / ".scratch", ignore_errors=True)

    def write(self, target: Path, data: bytes | memoryview | str) -> None:
        with self.replacing(target) as scratch:
            write_durably(scratch, data)

    def write_record(self, target: Path, record: dict[str, Any]) -> None:
        self.write(target, as_record(record))

    def month_file(self, table: str, month: str) -> Path:
        return self.root / table / f"{month}.parquet"

    def write_table(
        self, target: Path, table: pa.Table, stamp: dict[str, Any] | None = None, durable: bool = False
    ) -> None:
        """The stamp says what the table was made from. It is in the file, so the two cannot part."""
        stamped = table.replace_schema_metadata({STAMP: json.dumps({"format": FORMAT, **(stamp or {})})})
        text = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
        with self.replacing(target) as scratch:
            pq.write_table(stamped, scratch, compression="lz4", use_dictionary=text, write_statistics=False)
            if durable:  # what can be made again need not wait for the disk
                with scratch.open("ab") as file:
                    os.fsync(file.fileno())

    def stamp(self, table: str, month: str) -> dict[str, Any]:
        """Empty where the month is absent or unreadable, either of which means that it is made anew."""
        path = self.month_file(table, month)
        try:
            return refuse_newer(json.loads(pq.read_metadata(path).metadata[STAMP]), path)
        except (OSError, pa.ArrowInvalid, KeyError, TypeError):
            return {}

    def read_month(self, table: str, month: str, columns: list[str] | None = None, inputs: str = "") -> pa.Table:
        """With `inputs`, a file that was made from others counts as not there."""
        wanted = None if columns is None else list(dict.fromkeys(columns))
        with pq.ParquetFile(self.month_file(table, month)) as file:
            if inputs and json.loads(file.metadata.metadata[STAMP])["inputs"] != inputs:
                raise FileNotFoundError(f"{table}/{month} has been replaced")
            return file.read(wanted).replace_schema_metadata()


def write_durably(path: Path, data: bytes | memoryview | str) -> None:
    with path.open("wb") as file:
        file.write(data.encode() if isinstance(data, str) else data)
        file.flush()
        os.fsync(file.fileno())


def as_record(record: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **record}, indent=1, ensure_ascii=False) + "\n"


def read_record(path: Path) -> dict[str, Any]:
    """A JSON file of the store, or nothing if it is absent."""
    if not path.exists():
        return {}
    try:
        return refuse_newer(json.loads(path.read_bytes()), path)
    except json.JSONDecodeError:
        raise UserError(f"{path} is damaged. Restore it from a backup.") from None
