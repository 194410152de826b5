"""The data files of an Iceberg table's snapshot, found through its catalog or its folder."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.table import StaticTable, Table
from pyiceberg.utils.config import Config

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.remote_storage import Place

_FORM = "iceberg://CATALOG/NAMESPACE.TABLE"
# The same library as for plain files, so that one set of variables serves all sources.
_THROUGH_FSSPEC: dict[str, Any] = {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}


class IcebergSnapshot:
    def __init__(self, where: Place | str, snapshot_id: int | None) -> None:
        """`where` is the table's folder, or its name in the form iceberg://CATALOG/NAMESPACE.TABLE."""
        self.table = _in_catalog(where) if isinstance(where, str) else _in_folder(where)
        self.scan = self.table.scan(snapshot_id=snapshot_id)
        self.schema, snapshot = self.scan.projection().as_arrow(), self.scan.snapshot()
        self.name = f"snapshot {snapshot.snapshot_id if snapshot else 'none'}"

    def files(self) -> dict[str, tuple[object, Callable[[], pa.Table]]]:
        """Oldest first, by name: what else decides the file's rows, and how to load them."""
        columns = self.scan.projection()
        reader = ArrowScan(self.table.metadata, self.table.io, columns, self.scan.row_filter)
        return {
            task.file.file_path.removeprefix(self.table.location()).lstrip("/"): (
                (str(columns), task.file.file_size_in_bytes, sorted(each.file_path for each in task.delete_files)),
                partial(reader.to_table, [task]),
            )
            for task in reversed(list(self.scan.plan_files()))
        }


def _in_catalog(url: str) -> Table:
    catalog, _, name = url.partition("://")[2].partition("/")
    if not (settings := Config().get_catalog_config(catalog)) or not name:
        raise UserError(
            f"{url} names no table of a known catalog. Write {_FORM}, and describe the catalog in "
            f".pyiceberg.yaml or in variables such as PYICEBERG_CATALOG__{catalog.upper()}__URI."
        )
    properties: dict[str, Any] = _THROUGH_FSSPEC | settings
    return load_catalog(catalog, **properties).load_table(name)


def _in_folder(place: Place) -> Table:
    """A catalog knows which metadata file is current. Without one, the folder's hint or its highest number says."""
    names = [PurePosixPath(path).name for path in place.files.ls(f"{place.path}/metadata", detail=False)]
    if "version-hint.text" in names:
        return StaticTable.from_metadata(place.url, _THROUGH_FSSPEC)
    numbered: dict[int, list[str]] = {}
    for name in names:
        if name.endswith(".metadata.json"):
            numbered.setdefault(int(number[1]) if (number := re.match(r"v?(\d+)[-.]", name)) else 0, []).append(name)

    def opened(name: str) -> Table:
        return StaticTable.from_metadata(f"{place.url}/metadata/{name}", _THROUGH_FSSPEC)

    # A number is there twice after a commit that failed, or once the table has been dropped and made again.
    table = opened(numbered[last := max(numbered)][0])
    twice = max((number for number in numbered if number and len(numbered[number]) > 1), default=-1)
    rivals = (opened(name).metadata.last_updated_ms for name in numbered.get(twice, ()))
    if twice == last or any(time > table.metadata.last_updated_ms for time in rivals):
        raise UserError(
            f"The Iceberg folder {place.shown} does not show which snapshot is current. "
            f"Name the table by its catalog, as {_FORM}."
        )
    return table
