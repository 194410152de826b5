"""What every reader shares: the kinds of column, what is known before reading, and the limits."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.inputs.contract import ColumnContract
from risk_pipeline.workflow.sections.sources import Source

Kind = Literal["integer", "number", "text", "time"]
Column: TypeAlias = pa.Array | pa.ChunkedArray

MAX_COLUMNS = 10_000
MAX_CELL_BYTES = 1_000_000
MAX_EXPANDED_BYTES = 16 * 2**30
MAX_EXPANSION = 200  # times a file's own size, once past SMALL_BYTES or SMALL_CELLS
SMALL_BYTES = 100 * 2**20
SMALL_CELLS = 10_000_000
CUT = "If it is still being written or copied, wait; otherwise save it again."


def kind_of(arrow_type: pa.DataType) -> Kind:
    """A column with no value at all (the null type) counts as the narrowest kind, `integer`."""
    if pa.types.is_dictionary(arrow_type):
        return kind_of(arrow_type.value_type)
    if pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type) or pa.types.is_null(arrow_type):
        return "integer"
    if pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type):
        return "number"
    return "time" if pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type) else "text"


def chunks_of(column: Column) -> list[pa.Array]:
    return getattr(column, "chunks", [column])


def sample(column: Column, size: int = 500) -> Column:
    """About so many values, or all, from evenly over the column. None of them is missing."""
    if (present := len(column) - column.null_count) <= size:
        return column.drop_null()
    step = (present // size + 1) | 1  # an odd step meets both halves of rows that alternate
    found = pa.concat_arrays([chunk.take(np.arange(0, len(chunk), step)) for chunk in chunks_of(column)]).drop_null()
    return found if len(found) else column.drop_null()[:size]


@dataclass(frozen=True)
class Hints:
    """What the workflow and the contract know about a table before it is read. Names are under `names.fold`."""

    kinds: Mapping[str, Kind] = field(default_factory=dict)
    expected: tuple[str, ...] = ()  # names in use, as they are written, which help to find the header
    zone: str = "UTC"  # of times without an offset, in a column where others have one
    rules: Mapping[str, ColumnContract] = field(default_factory=dict)
    conventions: Mapping[str, list[str]] = field(default_factory=dict)  # what earlier files have shown
    keys: Collection[str] = ()  # the keys and codes, of which every digit counts
    key_inputs: Collection[str] = ()  # the columns from which keys are derived
    amounts: Collection[str] = ()  # the columns that are no codes, whatever zeros they have
    time: str | None = None  # the column that says when a row happened, or became known
    dates_end_late: bool = False  # a bare date there stands for its last instant, as the other rows have times
    is_unused: Callable[[str], bool] = ().__contains__  # nothing reads the column, so it may hold anything
    remedies: Mapping[str, str] = field(default_factory=dict)  # for a stray word, where the usual ones would harm
    lenient: bool = False  # any column that cannot be read stays text, and is listed in the metadata b"doubts"
    bare_as_stored: bool = False  # a number without % that fits in two ways is in the contract's unit


@dataclass(frozen=True)
class Piece:
    """A part of a source that is read at once."""

    name: str  # stable, printable and free of secrets
    fingerprint: str  # changes when the content or the settings for reading it do
    read: Callable[[Hints], pa.Table]
    snapshot: str | None = None  # of the Delta or Iceberg table that it is part of, as "s3://b/pay at version 12"


def fingerprint(source: Source, *facts: object) -> str:
    settings = source.model_dump_json(exclude={"path"}, exclude_defaults=True)
    return hashlib.sha256(repr((settings, facts)).encode()).hexdigest()[:20]


def check_width(columns: int, where: str) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(f"{where} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Drop some.")


def expansion_limit(packed_bytes: int) -> int:
    return min(MAX_EXPANDED_BYTES, max(SMALL_BYTES, MAX_EXPANSION * packed_bytes))


def check_expansion(expanded_bytes: int, packed_bytes: int, where: str) -> None:
    if expanded_bytes > (limit := expansion_limit(packed_bytes)):
        raise UserError(
            f"{where} expands past {limit // 2**20:,} MiB, the limit for a compressed file of its size. "
            "If you trust it, unpack it, split it or save it as plain CSV."
        )


def check_cells(rows: int, columns: int, packed_bytes: int, where: str) -> None:
    if rows * columns > (limit := max(SMALL_CELLS, MAX_EXPANSION * packed_bytes)):
        raise UserError(
            f"{where} has {rows:,} rows of {columns:,} columns, past the {limit:,} cells allowed for a file of its "
            "size. Remove its empty rows and columns, or split it."
        )


def expanded_bytes(column: Column) -> int:
    """The size of a column's text once each row has its own copy. Other columns are limited by their cells."""
    if pa.types.is_primitive(column.type):
        return 0
    if not pa.types.is_dictionary(column.type) or kind_of(column.type) != "text":
        return column.nbytes
    total = 0
    for chunk in chunks_of(column):
        sizes = pc.binary_length(chunk.dictionary.cast(pa.large_binary()))
        longest = pc.max(sizes).as_py() or 0
        total += longest * len(chunk) if longest <= 8 else pc.sum(sizes.take(chunk.indices)).as_py() or 0
    return total
