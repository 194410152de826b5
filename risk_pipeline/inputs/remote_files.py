"""Files in object storage as a source. A night lists them, and fetches only those that have changed."""

import glob
import tempfile
import uuid
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from risk_pipeline.errors import UserError
from risk_pipeline.inputs import parquet
from risk_pipeline.inputs.formats import NOT_DATA, is_table, natural_order, read_local
from risk_pipeline.inputs.kinds import Hints, Piece, fingerprint
from risk_pipeline.inputs.lake_tables import lake_format, lake_pieces
from risk_pipeline.inputs.remote_storage import Place, reaching
from risk_pipeline.workflow.sections.sources import Source

# What each kind of storage calls the fact that changes with a file's content, the most exact first.
_EDITION = ("ETag", "etag", "generation", "mtime", "modificationTime", "LastModified", "Last-Modified", "modify")
_FOLDERS_CHECKED = 20  # for being a lakehouse table, from the top; each costs requests


def outside_pieces(source: Source, project: Path) -> list[Piece]:
    """The pieces of a source that is a URL, or a Delta or Iceberg table on this machine."""
    written = str(source.path)
    if written.startswith("iceberg://"):
        return lake_pieces("iceberg", source, None)
    place = Place.of(written, project)
    with reaching(f"read {written}", place.url):
        is_pattern = "://" in place.url and glob.has_magic(place.path)
        if not is_pattern and (table_format := lake_format(place.files, place.path)):
            return lake_pieces(table_format, source, place)
        if source.snapshot is not None:
            raise UserError(f"{written} is not a Delta or Iceberg table, so it has no `snapshot`. Remove that key.")
        found = _listed(place)
        if not found:
            raise UserError(f"No file matches {written}. Check the bucket and the path, whose letter case counts.")
        _refuse_parts_of_tables(place, list(found))
        return [
            piece for path in sorted(found, key=natural_order) for piece in _pieces(place, path, found[path], source)
        ]


def _listed(place: Place) -> dict[str, dict[str, Any]]:
    """The data files that the pattern matches, or that lie in the folders that it matches."""
    found = {}
    matches = place.files.glob(place.path, detail=True)
    parts = PurePosixPath(place.path).parts
    named = next((depth for depth, part in enumerate(parts) if glob.has_magic(part)), len(parts))

    def is_hidden(path: str) -> bool:
        return any(part.startswith(NOT_DATA) for part in PurePosixPath(path).parts[named:])

    for path, facts in matches.items():
        if is_hidden(path):
            continue
        if facts["type"] != "directory":
            found[path] = facts
        elif str(PurePosixPath(path).parent) not in matches:  # or it is listed with its parent
            inside = place.files.find(path, detail=True)
            found |= {p: inside[p] for p in inside if is_table(PurePosixPath(p)) and not is_hidden(p)}
    return {path: facts for path, facts in found.items() if facts["type"] != "directory" and not path.endswith("/")}


def _refuse_parts_of_tables(place: Place, paths: list[str]) -> None:
    """A table's folder also holds the files of deleted rows, and of writes that never finished."""
    paths = [path for path in paths if "://" not in path]  # a web server has no folders to look into
    folders = {
        folder for path in paths for folder in PurePosixPath(path).parents if folder.name and "=" not in folder.name
    }
    for folder in sorted(folders, key=lambda folder: (len(folder.parts), folder))[:_FOLDERS_CHECKED]:
        if lake_format(place.files, str(folder)):
            table = place.name_of(str(folder))
            raise UserError(f"{place.shown} reaches into the lakehouse table {table}. Name the table's own folder.")


def _pieces(place: Place, path: str, facts: dict[str, Any], source: Source) -> list[Piece]:
    name = place.name_of(path) + (f", sheet {source.sheet}" if source.sheet else "")
    runs: dict[str, list[int] | None] = {name: None}
    if (facts["size"] or 0) > parquet.LARGE_FILE_BYTES and PurePosixPath(path).suffix.lower() in (
        "",
        *parquet.SUFFIXES,
    ):
        with place.files.open(path, cache_type="none") as file:
            if file.read(4) == b"PAR1":  # Hive's files have no suffix, whatever their format
                runs = {f"{name}, part {n}": run for n, run in enumerate(parquet.row_group_runs(file, name), 1)}
    edition = next((facts[key] for key in _EDITION if facts.get(key)), uuid.uuid4())  # without one, read it every time
    state = fingerprint(source, facts["size"], str(edition))
    return [Piece(each, state, partial(_read, place, path, each, source, run)) for each, run in runs.items()]


def _read(place: Place, path: str, name: str, source: Source, groups: list[int] | None, hints: Hints) -> pa.Table:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, PurePosixPath(place.name_of(path)).name)
        with reaching(f"read {name}", place.url):
            if groups is None:
                place.files.get_file(path, str(copy))
            else:
                with place.files.open(path, cache_type="none") as file:
                    pq.write_table(parquet.read_parquet(file, name, groups), copy, compression="lz4")
        return read_local(copy, name, source, None, hints)
