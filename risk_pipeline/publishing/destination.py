"""What every place that we publish to shares: the record of a table, and working out what must be written."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from risk_pipeline.core.spooling import spooled
from risk_pipeline.errors import UserError
from risk_pipeline.progress import tracked
from risk_pipeline.publishing import shapes
from risk_pipeline.publishing.shapes import Shape

Parts = Mapping[str, tuple[str, Callable[[], pd.DataFrame | pa.Table]]]  # by name: a digest, and how to load it


class TableState(BaseModel):
    """What a table holds. It is kept with the table, and changes in the same step as the rows."""

    workflow: str
    shape: Shape = {}
    key: list[str] = []
    indexes: list[str] = []
    parts: dict[str, tuple[str, int]] = {}  # digest and rows
    has_whole_key: bool | None = None  # no value of the key is missing. None until the table has been written so

    def distrusted(self) -> "TableState":
        """The record of a table that is ours, but must be written whole."""
        return self.model_copy(update={"parts": {}, "has_whole_key": None})


@dataclass(frozen=True)
class Found:
    """A table as it is now, which others may have changed."""

    state: TableState
    counts: dict[str, int]  # of rows, by part


@dataclass(frozen=True)
class Published:
    table: str
    rows: int  # in the table now
    rows_written: int
    written: list[str]  # parts
    deleted: list[str]


@dataclass(frozen=True)
class Wanted:
    """What a table should hold. `key` is unique, and `indexes` speed up look-ups."""

    parts: Parts
    key: list[str]
    indexes: list[str]


class Destination(ABC):
    """A database or a folder, as one workflow sees it."""

    def __init__(self, workflow: str) -> None:
        self.workflow = workflow

    @abstractmethod
    def write(self, name: str, wanted: Wanted) -> Published:
        """Readers see the old table or the new one, whole, whenever this is stopped."""

    @abstractmethod
    def tables(self) -> dict[str, Found]:
        """The workflow's tables. This reads no rows and writes nothing."""

    @abstractmethod
    def read(self, name: str, part: str, shape: Shape) -> pa.Table:
        """One part's rows, without the columns that publishing added."""

    @abstractmethod
    def purge(self, names: list[str]) -> None:
        """Remove whatever still holds rows that were deleted from these tables."""

    def not_ours(self, name: str) -> UserError:
        return UserError(
            f"The table {name} was not made by the workflow {self.workflow}, so it is left alone. "
            "Set another `publish.prefix`, or rename that table."
        )


class Change:
    """The way from a table as it was found to the one that is wanted. Only the parts that differ are loaded."""

    def __init__(self, name: str, found: Found, wanted: Wanted) -> None:
        self.name, self.old, self.wanted = name, found.state, wanted
        old, now = (
            found.state,
            {part: (digest, found.counts.get(part, 0)) for part, (digest, _) in wanted.parts.items()},
        )
        self.kept = [part for part in now if old.parts.get(part) == now[part]]
        self.removed = sorted(found.counts.keys() - now.keys())
        self.counts = {part: now[part][1] for part in self.kept}
        self.to_write: dict[str, int] = {}
        self._rows: dict[str, Callable[[], pa.Table]] = {}
        self._shapes: dict[str, Shape] = {}
        self.has_whole_key = bool(wanted.key) and (old.key != wanted.key or old.has_whole_key is not False)
        self._load([part for part in now if part not in self.kept])
        shape = shapes.widest([old.shape if self.kept or not now else {}, *self._shapes.values()])
        self.shape = shape | {column: old.shape.get(column, "empty") for column in shape if shape[column] == "empty"}
        self.is_reshaped = self.state.model_copy(update={"parts": old.parts}) != old
        if self.is_reshaped:
            self.load_all()
            self.shape = shapes.widest(self._shapes[part] for part in now) or self.shape

    @property
    def is_needed(self) -> bool:
        return bool(self.shape and (self.is_reshaped or self.removed or self.state != self.old or self.to_write))

    @property
    def state(self) -> TableState:
        return TableState(
            workflow=self.old.workflow,
            shape=self.shape,
            key=self.wanted.key,
            indexes=self.wanted.indexes,
            parts={part: (digest, self.counts[part]) for part, (digest, _) in self.wanted.parts.items()},
            has_whole_key=self.has_whole_key,
        )

    @property
    def published(self) -> Published:
        written = sum(self.to_write.values())
        return Published(self.name, sum(self.counts.values()), written, sorted(self.to_write), self.removed)

    def load_all(self) -> None:
        self._load(self.kept)
        self.kept = []

    def rows(self, part: str) -> pa.Table:
        """The rows that remain to be written, in the table's types."""
        return shapes.fitted(self._rows[part](), self.shape, part)

    def write_only(self, part: str, rows: pa.Table) -> None:
        self._rows[part], self.to_write[part] = spooled(rows), len(rows)

    def parts_to_write(self) -> list[str]:
        return [part for part in self.wanted.parts if self.to_write.get(part)]

    def _load(self, parts: list[str]) -> None:
        for part in tracked(parts, f"preparing {self.name}"):
            rows = shapes.as_arrow(self.wanted.parts[part][1]())
            self.counts[part], self._shapes[part] = len(rows), shapes.shape_of(rows)
            self.has_whole_key &= not any(rows[column].null_count for column in self.wanted.key)
            self.write_only(part, rows)
