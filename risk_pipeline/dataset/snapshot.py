"""A workflow in its project, and one edition of its inputs. Neither ever changes: a reader swaps one for the next."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.features.assembly import assemble
from risk_pipeline.features.layout import Layout, lay_out
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.inputs.input_tables import Input, inputs
from risk_pipeline.inputs.manifest import MAIN, Manifest
from risk_pipeline.inputs.staging import Staging, with_types
from risk_pipeline.store.folder import WHOLE, Store
from risk_pipeline.workflow.schema import Workflow

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Workspace:
    """A workflow and its store, before any data is looked at."""

    project: Path
    name: str
    workflow: Workflow
    store: Store
    tables: Store  # where rows and features lie: the store itself, or a folder in it for other settings

    @staticmethod
    def at(project: Path, name: str, workflow: Workflow) -> "Workspace":
        store = Store(project / "data" / "store" / name)
        return Workspace(project, name, workflow, store, store)

    @property
    def recipe(self) -> str:
        return self.workflow.recipe

    @cached_property
    def clock(self) -> Clock:
        return Clock.of(self.workflow.time)

    @cached_property
    def months(self) -> list[str]:
        return self.clock.months(self.workflow.months) if self.workflow.months else [WHOLE]

    @cached_property
    def inputs(self) -> dict[str, Input]:
        return inputs(self.workflow)

    @cached_property
    def staging(self) -> Staging:
        return Staging(self.store, self.project)

    def with_inputs(self, manifest: Manifest) -> "Snapshot":
        return Snapshot(self.project, self.name, self.workflow, self.store, self.tables, manifest)

    def accepted(self) -> "Snapshot":
        """The inputs as the last run accepted them."""
        manifest = self.staging.accepted()
        read_as = {role: table.reading for role, table in manifest.tables.items()}
        if read_as != {role: table.reading for role, table in self.inputs.items()}:
            state = "names other inputs than were last read" if read_as else "has not been run yet"
            raise UserError(f"{self.name} {state}. Run `risk-pipeline run {self.name}`, or materialize `sources`.")
        return self.with_inputs(manifest)


@dataclass(frozen=True, eq=False)
class Snapshot(Workspace):
    """A workspace with one edition of its inputs. All that follows from them is worked out once, when asked for."""

    manifest: Manifest
    only_stored: bool = False  # asking for a month that is stale is then an error, and does not make it
    _known: dict[Any, Any] = field(default_factory=dict, init=False)
    _making: dict[Any, threading.RLock] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """A cluster's worker gets the snapshot without what was worked out here."""
        return Snapshot, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    def remember(self, key: Any, make: Callable[[], Value]) -> Value:
        with self._making.setdefault(key, threading.RLock()):  # threads that want one thing make it once
            if key not in self._known:
                self._known[key] = make()
            return self._known[key]

    @cached_property
    def as_stored(self) -> "Snapshot":
        """A twin that makes nothing, for asking what is stale."""
        twin = Snapshot(self.project, self.name, self.workflow, self.store, self.tables, self.manifest, True)
        vars(twin).update(_known=self._known, _making=self._making)
        return twin

    @cached_property
    def sides(self) -> dict[str, pa.Table]:
        """The joined tables and the label's reports."""
        tables = self.manifest.tables
        return {role: self.staging.read(tables[role], WHOLE, self.clock.zone) for role in tables if role != MAIN}

    @property
    def layout(self) -> Layout:
        """Found by assembling no rows at all, so it costs nothing and cannot disagree with the real thing.

        It refuses a column that the workflow names and the tables lack.
        """

        def of_no_rows() -> Layout:
            tables = self.manifest.tables
            empty = {role: with_types(pa.table({}), table.types, role, "UTC") for role, table in tables.items()}
            return lay_out(assemble(empty.pop(MAIN), empty, self.workflow, self.inputs), self.workflow)

        return self.remember("layout", of_no_rows)

    @property
    def as_of(self) -> np.datetime64:
        """When the labels were taken. A stray date in the future does not make every label mature."""
        if self.workflow.label.as_of:
            return self.clock.instant(self.workflow.label.as_of)
        main, latest = self.manifest.main, max(self.months[-1], str(np.datetime64("today", "M")))
        newest = [copy.newest for month in main.months if month <= latest for copy in main.copies(month)]
        return np.datetime64(max(filter(None, newest), default="NaT"), "us")
