"""The data files of a Delta table's version.

Delta's library reads the log. It cannot read one file at a time where columns are renamed or rows are marked as
deleted, as Spark and Databricks do by default, so those two steps are taken here.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.parquet import read_parquet
from risk_pipeline.inputs.remote_storage import Place, delta_options

_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"}
_FEATURES |= {"vacuumProtocolCheck", "variantType"}  # which change nothing for a reader of plain columns


class DeltaSnapshot:
    def __init__(self, place: Place, version: int | None) -> None:
        self.place, self.table = place, DeltaTable(place.url, version, delta_options())
        if unknown := set(self.table.protocol().reader_features or ()) - _FEATURES:
            raise UserError(f"{place.shown} uses the Delta feature {min(unknown)}, which cannot be read. Drop it.")
        self.name, self.schema = f"version {self.table.version()}", pa.schema(self.table.schema().to_arrow())
        is_mapped = self.table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
        self.stored_as = {
            field.name: field.metadata["delta.columnMapping.physicalName"] if is_mapped else field.name
            for field in self.table.schema().fields
        }

    def files(self, partition: dict[str, str] | None = None) -> dict[str, tuple[object, Callable[[], pa.Table]]]:
        """Oldest first, by name: what else decides the file's rows, and how to load them."""
        columns = self.stored_as, list(map(str, self.schema.types))
        actions = pa.table(self.table.get_add_actions())
        actions = actions.drop_columns([name for name in ("min", "max", "null_count") if name in actions.column_names])
        return {
            unquote(file["path"]): (
                (columns, file["size_bytes"], file.get("deletion_vector")),
                partial(self._load, file),
            )
            for file in actions.sort_by([("modification_time", "ascending"), ("path", "ascending")]).to_pylist()
            if not partition or file["partition"] == partition
        }

    def _load(self, file: dict[str, Any]) -> pa.Table:
        path, partition = unquote(file["path"]), file.get("partition") or {}
        data = self.place.files.cat_file(path if "://" in path else f"{self.place.path}/{path}")
        stored, columns = read_parquet(pa.BufferReader(data), f"{self.place.shown}, {path}"), []
        for field in self.schema:
            name = self.stored_as[field.name]
            if name not in stored.column_names:  # a partition's value, or a column that is newer than the file
                value = partition.get(field.name, partition.get(name))
                columns.append(pa.repeat(pa.scalar(value, field.type), len(stored)))
            else:
                is_plain = not pa.types.is_nested(field.type)
                columns.append(stored[name].cast(field.type, safe=False) if is_plain else stored[name])
        rows = pa.table(columns, self.schema.names)
        if not file.get("deletion_vector"):
            return rows
        [kept] = (mask for url, mask in self._rows_kept.items() if url.endswith(path) or unquote(url).endswith(path))
        return rows.filter(pa.concat_arrays([kept, pa.repeat(True, len(rows) - len(kept))]))

    @cached_property
    def _rows_kept(self) -> dict[str, pa.BooleanArray]:
        vectors = pa.table(self.table.deletion_vectors())
        masks = (mask.values for mask in vectors["selection_vector"])
        return dict(zip(vectors["filepath"].to_pylist(), masks, strict=True))
