"""Publishing to Delta tables: a partition for each part, and one commit for all that changed."""

from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, write_deltalake

from risk_pipeline.inputs.lake_delta import DeltaSnapshot
from risk_pipeline.inputs.remote_storage import Place, delta_options
from risk_pipeline.progress import tracked
from risk_pipeline.publishing.destination import Change, Found, TableState
from risk_pipeline.publishing.folder_tables import FolderTables
from risk_pipeline.publishing.shapes import PART, Shape, arrow_schema

_OWNER = "Published by the risk-pipeline workflow "  # the description outlasts the commits, which expire
_STATE = "risk_pipeline.state"
_UPKEEP = ("OPTIMIZE", "VACUUM", "SET TBLPROPERTIES")  # operations that change no row
_NO_STATISTICS = {"delta.dataSkippingNumIndexedCols": "0"}  # they would copy ids into the log, which is never erased


class DeltaTables(FolderTables):
    def found(self, folder: Place) -> Found | None:
        if not any(name.endswith(".json") for name in self.names(folder / "_delta_log")):
            return None
        table = _opened(folder)
        state, is_edited = None, False
        for commit in table.history():
            if _STATE in commit:
                state = TableState.model_validate_json(commit[_STATE])
                break
            is_edited |= not commit.get("operation", "").startswith(_UPKEEP)
        if not state:
            if not (description := table.metadata().description or "").startswith(_OWNER):
                return None
            state = TableState(workflow=description.removeprefix(_OWNER))
        counts: dict[str, int] = {}
        there = set(self.files.find(folder.path))
        for file in pa.table(table.get_add_actions()).to_pylist():
            if f"{folder.path}/{unquote(file['path'])}" in there:
                part = file["partition"][PART]
                counts[part] = counts.get(part, 0) + (file["num_records"] or 0)
        return Found(state.distrusted() if is_edited else state, counts)

    def commit(self, folder: Place, change: Change) -> None:
        parts = tracked(change.parts_to_write(), f"publishing {change.name}")
        batches = (batch for part in parts for batch in change.rows(part).to_batches())
        kept = ", ".join("'" + part.replace("'", "''") + "'" for part in change.kept)
        write_deltalake(
            folder.url,
            pa.RecordBatchReader.from_batches(arrow_schema(change.shape), batches),
            mode="overwrite",
            partition_by=PART,
            predicate=f"{PART} NOT IN ({kept})" if kept else None,
            schema_mode="overwrite" if change.is_reshaped else None,
            description=_OWNER + self.workflow,
            configuration=_NO_STATISTICS,
            commit_properties=CommitProperties(custom_metadata={_STATE: change.state.model_dump_json()}),
            storage_options=delta_options(),
        )
        _opened(folder).vacuum(dry_run=False, full=True)  # keeps a week of old files, unless the table says more

    def read(self, name: str, part: str, shape: Shape) -> pa.Table:
        with self.reaching(f"read {name} in"):
            files = DeltaSnapshot(self.place / name, None).files({PART: part})
            return pa.concat_tables(load() for _, load in files.values()).drop_columns(PART)

    def purge(self, names: list[str]) -> None:
        with self.reaching("erase from"):
            for name in names:
                _opened(self.place / name).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)


def _opened(folder: Place) -> DeltaTable:
    return DeltaTable(folder.url, storage_options=delta_options())
