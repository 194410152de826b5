"""Delta Lake and Iceberg tables as sources: the data files of one snapshot, each a piece of its own.

A data file never changes, so a night reads only those that a new snapshot has added, or has deleted rows from.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.conversion import typed
from risk_pipeline.inputs.kinds import Hints, Piece, fingerprint
from risk_pipeline.inputs.remote_secrets import with_variables
from risk_pipeline.inputs.remote_storage import Place, reaching
from risk_pipeline.workflow.sections.sources import Source

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_MARKERS = {"delta": "_delta_log", "hudi": ".hoodie"}
_ICEBERG_FILE = ".metadata.json"


def is_lake_table(folder: Path) -> bool:
    """Whether a local folder is a lakehouse table, whose files must not be read as they lie."""
    with suppress(OSError):
        is_marked = any((folder / marker).is_dir() for marker in _MARKERS.values())
        return is_marked or any((folder / "metadata").glob(f"*{_ICEBERG_FILE}"))
    return False


def lake_format(files: "AbstractFileSystem", folder: str) -> str | None:
    """The same for a folder anywhere: `delta`, `iceberg` or `hudi`."""
    if "://" in folder:  # a web server has no folders to look into
        return None
    with suppress(PermissionError):  # rights often end at a prefix
        for name, marker in _MARKERS.items():
            if files.isdir(f"{folder}/{marker}"):
                return name
        metadata = f"{folder}/metadata"
        if files.isdir(metadata) and any(path.endswith(_ICEBERG_FILE) for path in files.ls(metadata, detail=False)):
            return "iceberg"
    return None


def lake_pieces(table_format: str, source: Source, place: Place | None) -> list[Piece]:
    """`place` is the table's folder, or None for a table in an Iceberg catalog."""
    shown, url = (place.shown, place.url) if place else (str(source.path), with_variables(str(source.path)))
    if table_format == "hudi":
        raise UserError(f"{shown} is a Hudi table, which cannot be read. Export it as Parquet, Delta or Iceberg.")
    snapshot: Any
    with reaching(f"read {shown}" + f" at `snapshot: {source.snapshot}`" * (source.snapshot is not None), url):
        if place and table_format == "delta":
            from risk_pipeline.inputs.lake_delta import DeltaSnapshot

            snapshot = DeltaSnapshot(place, source.snapshot)
        else:
            from risk_pipeline.inputs.lake_iceberg import IcebergSnapshot

            snapshot = IcebergSnapshot(place or url, source.snapshot)
        files = snapshot.files() or {"no rows": (str(snapshot.schema), snapshot.schema.empty_table)}

    def read(load: Callable[[], pa.Table], name: str, hints: Hints) -> pa.Table:
        with reaching(f"read {name}", url):
            rows = load()
        return typed(rows, hints, Cells(name, source, hints.zone))

    unpinned, pieces = source.model_copy(update={"snapshot": None}), []
    for file, (facts, load) in files.items():
        name, state = f"{shown}, {file}", fingerprint(unpinned, facts)
        pieces.append(Piece(name, state, partial(read, load, name), f"{shown} at {snapshot.name}"))
    return pieces
