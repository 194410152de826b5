"""From a workflow's `table` to pieces that can be fingerprinted and read.

Every table comes back with unique names and only these types: int64, float32, float64, string,
timestamp[us] (in UTC where the source gave offsets), and null for a column without values. Its
metadata counts the rows that were no data under b"set_aside", and lists the orders that its dates
showed under b"day_first", both as JSON.
"""

import functools
import glob
import importlib
import pkgutil
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from risk_pipeline import samples
from risk_pipeline.errors import UserError
from risk_pipeline.inputs import excel, parquet
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.conversion import conform, typed
from risk_pipeline.inputs.formats import NOT_DATA, is_table, natural_order, read_local, suffix_of
from risk_pipeline.inputs.kinds import Hints, Kind, Piece, fingerprint, kind_of
from risk_pipeline.inputs.lake_tables import is_lake_table
from risk_pipeline.inputs.remote_files import outside_pieces
from risk_pipeline.names import suggestion
from risk_pipeline.workflow.sections.sources import MEANING, Source

__all__ = ["Hints", "Kind", "Piece", "conform", "kind_of", "pieces", "read_file", "table_name"]

AHEAD, SMALL_PIECE_BYTES = 8, 16 * 2**20


def pieces(source: Source, project: Path, time_column: str | None = None) -> list[Piece]:
    """A piece for each file, for each month of a query that has `time_column`, or for a sample."""
    if source.url:
        from risk_pipeline.inputs.queries import query_pieces

        return query_pieces(source, project, table_name([source]), time_column)
    if source.sample:
        return [_sample_piece(source)]
    pattern = str(source.path)
    if "://" in pattern or source.snapshot is not None or is_lake_table(project / Path(pattern).expanduser()):
        return outside_pieces(source, project)
    files = _files(pattern, project)
    _refuse_parts_of_tables(files, pattern)
    return [piece for path in files for piece in _file_pieces(path, project, source)]


def read_ahead(pieces: Sequence[Piece], hints: Hints) -> Iterator[tuple[Piece, Callable[[], pa.Table]]]:
    """Each piece with the way to its rows. Small remote files are fetched a few at a time, since they mostly wait."""
    started: dict[int, Future[pa.Table]] = {}
    with ThreadPoolExecutor(AHEAD) as pool:
        for at, piece in enumerate(pieces):
            if "://" not in piece.name:
                yield piece, functools.partial(piece.read, hints)
                continue
            rows = started.pop(at, None) or pool.submit(piece.read, hints)
            if not rows.exception() and rows.result().nbytes < SMALL_PIECE_BYTES:
                following = [n for n in range(at + 1, min(at + 1 + AHEAD, len(pieces))) if "://" in pieces[n].name]
                started |= {n: pool.submit(pieces[n].read, hints) for n in following if n not in started}
            yield piece, rows.result


def table_name(sources: list[Source]) -> str:
    source = sources[0]
    if source.query:
        found = re.search(r"(?:\bfrom\s+|^(?=\S+$))([\w.\"`]+)", source.query.strip(), re.I)
        name = found[1].split(".")[-1] if found else ""
    else:
        stems = (re.sub(r"\[.*?]|\..*", "", part) for part in reversed(Path(source.path or "").parts))
        stem = next((stem for stem in stems if re.search(r"[^\W_]", stem) and "=" not in stem), "")
        name = source.sheet or source.part or source.sample or stem
    return re.sub(r"[\W_]+", "_", name).strip("_") or "joined"


def read_file(path: Path, hints: Hints, like: Source | None = None) -> pa.Table:
    """One file, whose spelling of text, numbers and dates is that of the source `like`."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check its path.")
    spelling = {"encoding", *MEANING} - {"names"}
    if like and like.path and Path(like.path).suffix == path.suffix:
        spelling |= {"delimiter"} | ({"names", "header_row"} if like.names else set())
        spelling |= {"sheet"} if like.sheet and like.sheet in excel.sheet_names(path) else set()
    source = Source(path=str(path), **(like.model_dump(include=spelling) if like else {}))
    return read_local(path, str(path), source, None, hints)


def _files(pattern: str, project: Path) -> list[Path]:
    whole = project / Path(pattern).expanduser()
    matches = [whole] if whole.exists() else [project / each for each in _globbed(pattern, project)]
    files = {path for path in matches if path == whole or not path.name.startswith(NOT_DATA)}
    for folder in [path for path in files if path.is_dir()]:
        inside = (Path(each) for each in _globbed("**", folder))
        visible = (each for each in inside if not any(part.startswith(NOT_DATA) for part in each.parts))
        files |= {folder / each for each in visible if is_table(each)}
    if found := [path for path in files if path.is_file()]:
        return sorted(found, key=natural_order)
    beside = [path.name for path in whole.parent.glob("*")]
    remedy = suggestion(whole.name, beside) if beside else "Paths are relative to the project's folder."
    raise UserError(f"No file matches {pattern}. {remedy}")


def _refuse_parts_of_tables(files: list[Path], pattern: str) -> None:
    """A lakehouse table's folder also holds the files of deleted rows, and of writes that never finished."""
    for folder in sorted(
        {folder for parent in {path.parent for path in files} for folder in (parent, *parent.parents)}
    ):
        if "=" not in folder.name and is_lake_table(folder):
            raise UserError(f"{pattern} reaches into the lakehouse table {folder}. Name the table's own folder.")


def _globbed(pattern: str, folder: Path) -> list[str]:
    return glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207


def _file_pieces(path: Path, project: Path, source: Source) -> list[Piece]:
    name = (path.relative_to(project) if path.is_relative_to(project) else path).as_posix()
    name += f", sheet {source.sheet}" if source.sheet else ""
    status = path.stat()
    runs: dict[str, list[int] | None] = {name: None}
    if status.st_size > parquet.LARGE_FILE_BYTES and suffix_of(path) in parquet.SUFFIXES:
        runs = {f"{name}, part {n}": run for n, run in enumerate(parquet.row_group_runs(path, name), 1)}
    state = fingerprint(source, status.st_size, status.st_mtime_ns)
    return [Piece(each, state, functools.partial(read_local, path, each, source, run)) for each, run in runs.items()]


@functools.lru_cache(maxsize=2)
def _generated(name: str, rows: int | None, seed: int) -> dict[str, pa.Table]:
    generate = importlib.import_module(f"{samples.__name__}.{name}").generate
    frames = generate(rows, seed) if rows else generate(seed=seed)
    return {part: pa.Table.from_pandas(frame, preserve_index=False) for part, frame in frames.items()}


def _sample_piece(source: Source) -> Piece:
    sample, folder = str(source.sample), Path(samples.__file__).parent
    code = {each.name: (folder / f"{each.name}.py").read_bytes() for each in pkgutil.iter_modules([str(folder)])}
    known = [name for name, text in code.items() if b"\ndef generate(" in text]
    if sample not in known:
        raise UserError(f"There is no generated sample '{sample}'. {suggestion(sample, known)}")
    name = f"generated {sample}" + (f", {source.part}" if source.part else "")

    def read(hints: Hints) -> pa.Table:
        tables = _generated(sample, source.rows, source.seed)
        part = source.part or next(iter(tables))
        if part not in tables:
            raise UserError(f"The sample '{sample}' has no part '{part}'. {suggestion(part, tables)}")
        return typed(tables[part], hints, Cells(name, source, hints.zone))

    return Piece(name, fingerprint(source, code[sample]), read)
