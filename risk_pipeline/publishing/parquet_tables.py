"""Publishing each table as one Parquet file. No storage can replace several files at once, but each can replace one."""

import tempfile
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.inputs.remote_storage import Place
from risk_pipeline.progress import tracked
from risk_pipeline.publishing.destination import Change, Found, TableState
from risk_pipeline.publishing.folder_tables import FolderTables
from risk_pipeline.publishing.shapes import PART, Shape, arrow_schema

FILE = "data.parquet"
_STATE = b"risk_pipeline_published"
_DRAFT = ".draft-"


class ParquetTables(FolderTables):
    def found(self, folder: Place) -> Found | None:
        try:
            with self.files.open((folder / FILE).path, cache_type="none") as file:
                footer = pq.read_metadata(file)
            state = TableState.model_validate_json((footer.metadata or {})[_STATE])
        except (FileNotFoundError, NotADirectoryError, KeyError, pa.ArrowInvalid):
            return None
        if footer.num_rows != sum(count for _, count in state.parts.values()):  # edited, with our record kept
            with self.files.open((folder / FILE).path, cache_type="none") as file:
                counts = pq.read_table(file, columns=[PART])[PART].value_counts().to_pylist()
            return Found(state, {each["values"]: each["counts"] for each in counts})
        return Found(state, {part: count for part, (_, count) in state.parts.items() if count})

    def commit(self, folder: Place, change: Change) -> None:
        change.load_all()
        schema = arrow_schema(change.shape).with_metadata({_STATE: change.state.model_dump_json()})
        with tempfile.TemporaryDirectory() as scratch:
            with pq.ParquetWriter(local := Path(scratch, FILE), schema) as writer:
                for part in tracked(change.parts_to_write(), f"publishing {change.name}"):
                    writer.write_table(change.rows(part))
            if self.files.async_impl:  # object storage, where a file appears only once it is whole
                self.files.put_file(str(local), (folder / FILE).path)
                return
            self._remove_drafts(folder)
            self.files.makedirs(folder.path, exist_ok=True)
            self.files.put_file(str(local), draft := (folder / f"{_DRAFT}{uuid.uuid4().hex}").path)
            self.files.mv(draft, (folder / FILE).path)

    def read(self, name: str, part: str, shape: Shape) -> pa.Table:
        with self.reaching(f"read {name} in"), self.files.open((self.place / name / FILE).path) as file:
            return pq.read_table(file, filters=[(PART, "=", part)]).drop_columns(PART)

    def purge(self, names: list[str]) -> None:
        with self.reaching("erase from"):
            for name in self.names(self.place):
                if name.startswith(self.prefix):  # a first publish that died has left a draft and no table
                    self._remove_drafts(self.place / name)

    def _remove_drafts(self, folder: Place) -> None:
        for name in self.names(folder):
            if name.startswith(_DRAFT):
                self.files.rm_file((folder / name).path)
