"""A workflow in its project, and one edition of its inputs. Neither ever changes: a reader swaps one for the next."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa

from risk_pipeline.dataset.edition import Edition
from risk_pipeline.dataset.newest import RECENT, newest_of
from risk_pipeline.errors import UserError
from risk_pipeline.features.assembly import assemble, derived_column
from risk_pipeline.features.layout import Layout, lay_out
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.inputs.conversion import with_types
from risk_pipeline.inputs.erased import Erased
from risk_pipeline.inputs.input_tables import Input, inputs
from risk_pipeline.inputs.manifest import MAIN, Manifest
from risk_pipeline.inputs.pieces import table_name
from risk_pipeline.inputs.staging import Staging
from risk_pipeline.names import TIME
from risk_pipeline.store.folder import WHOLE, Store
from risk_pipeline.workflow.schema import Workflow

Value = TypeVar("Value")
# What asking for a stale month does: it is made and stored; or made and set aside, for a plan; or it is an error.
Mode = Literal["write", "prepare", "look"]


class Memo:
    """Values that are worked out once, however many threads ask. A copy sent to a cluster's worker starts empty."""

    def __init__(self) -> None:
        self._known: dict[Any, Any] = {}
        self._making: dict[Any, threading.RLock] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()

    def forget(self, *topics: str) -> None:
        """Drop the values whose key is one of these, or begins with one."""
        self._known = {k: v for k, v in self._known.items() if (k[0] if isinstance(k, tuple) else k) not in topics}

    def __contains__(self, key: Any) -> bool:
        return key in self._known

    def __call__(self, key: Any, make: Callable[[], Value]) -> Value:
        with self._making.setdefault(key, threading.RLock()):
            if key not in self._known:
                self._known[key] = make()
            return self._known[key]


@dataclass(frozen=True, eq=False)
class Workspace:
    """A workflow and its store, before any data is looked at."""

    project: Path
    name: str
    workflow: Workflow
    store: Store

    @staticmethod
    def at(project: Path, name: str, workflow: Workflow) -> "Workspace":
        return Workspace(project, name, workflow, Store(project / Path(workflow.store).expanduser() / name))

    @property
    def recipe(self) -> str:
        return self.workflow.recipe

    @property
    def way_to_project(self) -> str:
        return Path(os.path.relpath(self.project, self.store.root)).as_posix()

    @cached_property
    def clock(self) -> Clock:
        return Clock.of(self.workflow.time)

    @cached_property
    def months(self) -> list[str]:
        return self.clock.months(self.workflow.months) if self.workflow.months else [WHOLE]

    @cached_property
    def inputs(self) -> dict[str, Input]:
        return inputs(self.workflow, derived_column)

    @cached_property
    def staging(self) -> Staging:
        return Staging(
            self.store, self.project, Erased(self.store, self.project, [self.name, table_name(self.workflow.table)])
        )

    def reads_as(self, manifest: Manifest) -> bool:
        """Whether the manifest's tables were read as this workflow reads them."""
        read_as = {role: table.reading for role, table in manifest.tables.items()}
        return read_as == {role: table.reading for role, table in self.inputs.items()}

    def as_accepted(self) -> "Views":
        """The inputs as the last run accepted them."""
        return Views(self, Edition.read(self.store))

    def accepted(self) -> "Snapshot":
        return self.as_accepted().of_file


@dataclass(frozen=True, eq=False)
class Views:
    """One edition of the inputs. The workflow file, and each version, sees it under its own definitions."""

    workspace: Workspace
    edition: Edition
    unfed: dict[int, UserError] = field(default_factory=dict)  # why the inputs could not be read for a version
    remember: Memo = field(default_factory=Memo, init=False)

    @property
    def of_file(self) -> "Snapshot":
        own = self.workspace
        if not own.reads_as(self.edition.file):
            state = "names other inputs than were last read" if self.edition.file.tables else "has not been run yet"
            raise UserError(f"{own.name} {state}. Run `risk-pipeline run {own.name}`, or materialize `sources`.")
        return self.remember("file", lambda: self.under(own.workflow, self.edition.file, own.store))

    def under(self, workflow: Workflow, manifest: Manifest, tables: Store) -> "Snapshot":
        own = self.workspace
        return Snapshot(own.project, own.name, workflow, own.store, tables, manifest, self)


@dataclass(frozen=True, eq=False)
class Snapshot(Workspace):
    """One edition of the inputs under one set of definitions. What follows from them is worked out when asked for."""

    tables: Store  # where its rows and features lie: the store itself, or a folder in it for other definitions
    manifest: Manifest
    views: Views
    mode: Mode = "write"
    remember: Memo = field(default_factory=Memo, init=False)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """A cluster's worker gets the snapshot without what was worked out here."""
        return Snapshot, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    def in_mode(self, mode: Mode) -> "Snapshot":
        """A twin that shares all that is worked out here."""

        def twin() -> Snapshot:
            found = replace(self, mode=mode)
            vars(found)["remember"] = self.remember
            return found

        self.remember(("mode", self.mode), lambda: self)
        return self.remember(("mode", mode), twin)

    @cached_property
    def months(self) -> list[str]:
        """The months that are scored: those of the workflow that retention has not passed."""
        return self._months_from(self.views.edition.kept_from)

    @cached_property
    def history_months(self) -> list[str]:
        """The months whose rows history may read. Retention keeps them for as long as a window reaches them."""
        return self._months_from(self.views.edition.kept_from and min(self.manifest.main.months[:1] + self.months))

    def _months_from(self, first: str | None) -> list[str]:
        months = self.clock.months(self.workflow.months) if self.workflow.months else [WHOLE]
        return [month for month in months if month >= (first or "")] or months[-1:]

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """Each with its contract."""
        return self.staging.bound(inputs(self.workflow, derived_column), self.manifest)

    @property
    def sides(self) -> dict[str, pa.Table]:
        """The joined tables."""
        tables = self.manifest.tables
        return self.remember(
            "sides",
            lambda: {role: self.staging.read(tables[role], WHOLE, self.clock.zone) for role in tables if role != MAIN},
        )

    @property
    def layout(self) -> Layout:
        """Found by assembling no rows at all, so it costs nothing and cannot disagree with the real thing.

        It refuses a column that the workflow names and the tables lack.
        """

        def of_no_rows() -> Layout:
            tables = self.manifest.tables
            empty = {role: with_types(pa.table({}), table.types, role, "UTC") for role, table in tables.items()}
            main = empty.pop(MAIN)
            # Only rows can show what type a Python function gives.
            if not all(isinstance(how, str) for how in self.workflow.derive.values()) and tables[MAIN].months:
                main, empty = (
                    self.staging.read(tables[MAIN], tables[MAIN].months[0], self.clock.zone)[:1000],
                    self.sides,
                )
            return lay_out(assemble(main, empty, self.workflow, self.inputs), self.workflow)

        return self.remember("layout", of_no_rows)

    @property
    def recent_times(self) -> np.ndarray:
        """In order, the times of the latest rows, up to the moment when the inputs were read."""

        def read() -> np.ndarray:
            main, now = self.manifest.main, np.datetime64(self.views.edition.read_at or "now", "us")
            found = np.empty(0, "datetime64[us]")
            for month in reversed(main.months if self.workflow.time else []):
                if month <= self.clock.month_of(now) and len(found) < RECENT:
                    times = self.staging.read(main, month, self.clock.zone, [TIME])[TIME].to_numpy()
                    found = np.concatenate([np.sort(times[times <= now]), found])
            return found

        return self.remember("recent times", read)

    @property
    def newest(self) -> np.datetime64:
        """How far the data has come. Neither a row from the future nor a few stray ones move it."""
        return newest_of(self.recent_times)

    @property
    def as_of(self) -> np.datetime64:
        """When the labels were taken."""
        if self.manifest.labels.as_of:
            return np.datetime64(self.manifest.labels.as_of, "us")
        return self.clock.instant(self.workflow.label.as_of) if self.workflow.label.as_of else self.newest
