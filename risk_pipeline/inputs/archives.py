"""The text of a file that may be compressed, as UTF-8."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.cells import Cells
from risk_pipeline.inputs.kinds import CUT, check_expansion
from risk_pipeline.names import suggestion

STREAMS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SUFFIXES = (*STREAMS, ".zip")
TEXT_SUFFIXES = (".csv", ".tsv", ".psv", ".tab", ".dat", ".data", ".asc", ".txt")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


def _member(archive: zipfile.ZipFile, cells: Cells) -> zipfile.ZipInfo:
    files = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX|$)", name)]
    tables = [name for name in files if name.lower().endswith((*TEXT_SUFFIXES, *JSON_SUFFIXES))] or files
    if wanted := cells.source.sheet:
        if wanted in files:
            return archive.getinfo(wanted)
        if len(tables) != 1:
            raise UserError(f"{cells.where} holds no file '{wanted}'. {suggestion(wanted, files)}")
    tables = [name for name in tables if not name.lower().endswith((".txt", ".json"))] or tables  # notes, as a rule
    if len(tables) != 1:
        problem = f"holds {len(tables)} delimited files ({', '.join(files[:10])})"
        raise UserError(f"{cells.where} {problem}. Unpack it, or name one with the table's `sheet`.")
    return archive.getinfo(tables[0])


def _unpacked(path: Path, cells: Cells) -> tuple[bytes, str]:
    size, suffix = path.stat().st_size, path.suffix.lower()
    if suffix not in SUFFIXES:
        return path.read_bytes(), path.name
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                member = _member(archive, cells)
                check_expansion(member.file_size, size, cells.where)
                return archive.read(member), member.filename
        with STREAMS[suffix](path) as file, io.BytesIO() as data:
            while data.write(file.read(2**24)):
                check_expansion(data.tell(), size, cells.where)
            return data.getvalue(), path.stem
    except (zipfile.BadZipFile, OSError, EOFError, zlib.error, lzma.LZMAError, RuntimeError) as error:
        raise UserError(f"{cells.where} cannot be unpacked: {error}. {CUT}") from None


def read_text(path: Path, cells: Cells) -> tuple[bytes, str]:
    """The text, and the suffix of the file that was packed or of the file itself."""
    data, name = _unpacked(path, cells)
    marked = json.detect_encoding(data)  # the standard library's reader of byte-order marks
    encoding = cells.source.encoding if marked == "utf-8" else marked
    try:
        data = data if encoding == "utf-8" and data.isascii() else data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        if b"\0\0" not in data and (b"\0" not in data or marked != "utf-8"):
            line = data.count(b"\n", 0, error.start) + 1
            raise UserError(
                f"{cells.where}, line {line:,}: the text is not {encoding.upper()}. Save it as UTF-8, or "
                "name its encoding, as in table: {path: ..., encoding: gbk} for Chinese, cp949 for Korean "
                "or cp1252 for Western European. `init` and `score` take --encoding."
            ) from None
    if b"\0" in data:
        raise UserError(
            f"{cells.where} holds zero bytes, so it is damaged or is not text. {CUT} "
            "A workbook or a Parquet, SAS, Stata or SPSS file needs its usual suffix."
        )
    return data, Path(name).suffix.lower()
