"""Publishing a workflow's tables to a database, or to Parquet or Delta tables in any folder or bucket."""

import re
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from risk_pipeline.inputs.remote_secrets import with_variables
from risk_pipeline.inputs.remote_storage import Place, reaching
from risk_pipeline.publishing.destination import Destination, Found, Parts, Published, Wanted
from risk_pipeline.store.folder import signature
from risk_pipeline.workflow.sections.publish import STORAGE, Publish

RowTest = Callable[[pa.Table], np.ndarray]  # says which of a table's rows are meant


class Publisher:
    def __init__(self, settings: Publish, default_file: Path, workflow_name: str, project: Path = Path()) -> None:
        self.prefix = _plain(settings.prefix or f"{workflow_name}_")
        self.place = settings.path or settings.url or default_file.name  # safe to show
        self.destination: Destination
        if settings.path or settings.format or STORAGE.match(with_variables(self.place)):
            folder = Place.of(self.place, project)
            with reaching(f"publish to {self.place}", folder.url):  # each library loads only where it is used
                if settings.format == "delta":
                    from risk_pipeline.publishing.delta_tables import DeltaTables

                    self.destination = DeltaTables(workflow_name, folder, self.prefix)
                else:
                    from risk_pipeline.publishing.parquet_tables import ParquetTables

                    self.destination = ParquetTables(workflow_name, folder, self.prefix)
        else:
            from risk_pipeline.inputs.database import resolved, sqlite_url
            from risk_pipeline.publishing.sql_tables import SqlTables

            url = resolved(settings.url, project) if settings.url else sqlite_url(default_file)
            self.destination = SqlTables(workflow_name, url, self.place)

    def publish(self, name: str, parts: Parts, key: list[str], indexes: list[str]) -> Published:
        """Make the table hold these parts and no others. `key` is unique, and `indexes` speed up look-ups."""
        return self.destination.write(self.prefix + _plain(name), Wanted(parts, key, indexes))

    def signature(self) -> str:
        """Changes when a published table, or any of its rows or columns, goes missing. It loads no rows."""
        tables = sorted(self.destination.tables().items())
        return signature([(name, found.state.model_dump(), sorted(found.counts.items())) for name, found in tables])

    def find(self, is_meant: RowTest) -> dict[str, int]:
        """How many such rows each of the workflow's tables holds, leaving out the tables that hold none."""
        tables = self.destination.tables().items()
        return {name: total for name, found in tables if (total := sum(self._count(name, found, is_meant).values()))}

    def erase(self, is_meant: RowTest) -> dict[str, int]:
        """Remove such rows from every table, and from its old files. Returns what `find` would have."""
        removed, tables = {}, self.destination.tables()

        def others(name: str, part: str) -> pa.Table:
            rows = self.destination.read(name, part, tables[name].state.shape)
            return rows.filter(~is_meant(rows))

        for name, found in tables.items():
            if any((counts := self._count(name, found, is_meant)).values()):
                digests = {part: digest for part, (digest, _) in found.state.parts.items() if not counts.get(part)}
                changed = uuid.uuid4().hex  # the digest of no month, so the next publish writes these parts again
                parts = {part: (digests.get(part, changed), partial(others, name, part)) for part in found.counts}
                self.destination.write(name, Wanted(parts, found.state.key, found.state.indexes))
                removed[name] = sum(counts.values())
        self.destination.purge(list(tables))
        return removed

    def _count(self, name: str, found: Found, is_meant: RowTest) -> dict[str, int]:
        return {
            part: int(is_meant(self.destination.read(name, part, found.state.shape)).sum()) for part in found.counts
        }


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name).lower()
