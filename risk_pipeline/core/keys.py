"""Comparing rows by some of their columns."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.types import as_text

NUMERAL = re.compile(r"[0-9]+(?:\.[0-9]+)?")
MIX = np.uint64(0x9E3779B97F4A7C15)
MISSING = np.uint64(0x51ED270B7F4A7C15)


def map_distinct(column: pa.Array | pa.ChunkedArray, function: Callable[[Any], Any]) -> pa.Array | pa.ChunkedArray:
    """The function of each value, called once for each distinct one. It keeps the type, and the missing values."""
    distinct = pc.unique(column).drop_null()
    mapped = pa.array([function(value) for value in distinct.to_pylist()], column.type)
    return column if mapped.equals(distinct) else mapped.take(pc.index_in(column, distinct))


def loose_text(text: str) -> str:
    """The form that all spellings of one key share: in lower case, and without zeros that only pad a number."""
    text = text.strip().lower()
    if not NUMERAL.fullmatch(text):
        return text
    whole, _, fraction = text.partition(".")
    return f"{whole.lstrip('0') or '0'}.{fraction.rstrip('0')}".rstrip(".")


def loose(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """`loose_text` of a column of any type, as text."""
    text = as_text(column)
    return text if pa.types.is_integer(column.type) else map_distinct(text, loose_text)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Like `to_pandas`, but whole numbers with gaps keep every digit."""
    gappy = [f.name for f in table.schema if pa.types.is_integer(f.type) and table[f.name].null_count]
    frame = table.to_pandas(split_blocks=True, ignore_metadata=True)
    for name in gappy:
        frame[name] = table[name].to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame


def row_hashes(table: pa.Table) -> np.ndarray:
    """A 64-bit hash of each row, the same in any batch and process."""
    hashes = np.zeros(len(table), np.uint64)
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_boolean(column.type):
            column = column.cast(pa.int64())
        if pa.types.is_null(column.type):
            values = np.zeros(len(table), np.uint64)
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            coded = pc.dictionary_encode(column.fill_null("")).combine_chunks()
            words = coded.dictionary.to_numpy(zero_copy_only=False)
            values = pd.util.hash_array(words, categorize=False)[coded.indices.to_numpy()]
        else:
            values = pd.util.hash_array(column.fill_null(0).to_numpy())
        if column.null_count:
            values[column.is_null().to_numpy()] = MISSING
        hashes = (hashes ^ (hashes >> np.uint64(29))) * MIX + values
    return hashes


def key_codes(rows: pa.Table | pd.DataFrame, key: Sequence[str] | None = None) -> np.ndarray:
    """`group_codes` from 0, with -1 for nobody."""
    return group_codes(rows, key) - 1


def group_codes(rows: pa.Table | pd.DataFrame, key: Sequence[str] | None = None) -> np.ndarray:
    """Equal codes, no greater than the row count, for rows that are equal in these columns, or in all.

    A key that is missing throughout is nobody, and gets 0. Where only a part is missing, that is a value.
    """
    names = key or (rows.column_names if isinstance(rows, pa.Table) else list(rows))
    codes = _column_codes(rows[names[0]])
    for name in names[1:]:
        further = _column_codes(rows[name])
        base = int(further.max(initial=0)) + 1
        codes = (dense(codes) if int(codes.max(initial=0)) * base >= 2**62 else codes) * base + further
    return dense(codes) if len(names) > 1 else codes


def dense(codes: np.ndarray) -> np.ndarray:
    """The same groups under small codes. 0 stays 0."""
    return np.where(codes == 0, 0, _column_codes(codes))


def _column_codes(column: pa.ChunkedArray | pd.Series | np.ndarray) -> np.ndarray:
    """From 1, and 0 for a missing value."""
    if isinstance(column, pa.ChunkedArray):
        return pc.dictionary_encode(column).combine_chunks().indices.fill_null(-1).to_numpy().astype(np.int64) + 1
    if column.dtype == np.int64 and len(values := np.asarray(column)):
        lowest = int(values.min())
        if int(values.max()) - lowest < len(values):  # close whole numbers need no hashing
            return values - lowest + 1
    return pd.factorize(column)[0] + 1


def among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return pc.is_in(pa.array(hashes), pa.array(others, pa.uint64())).to_numpy(zero_copy_only=False)


def repeated(values: np.ndarray) -> np.ndarray:
    """A mask of the values that occur more than once."""
    ordered = np.sort(values)
    return np.isin(values, ordered[1:][ordered[1:] == ordered[:-1]])


def shown(table: pa.Table, position: int) -> str:
    """One row's values, for a message."""
    return ", ".join(f"{name} = {table[name][position].as_py()}" for name in table.column_names)


def key_hashes(table: pa.Table) -> np.ndarray:
    """Like `row_hashes`, but 7, 7.0 and '7' hash alike, so stored hashes outlast a change of type."""

    def hashed(column: pa.ChunkedArray) -> np.ndarray:
        return row_hashes(pa.table([column], [""]))

    def whatever_its_type(column: pa.ChunkedArray) -> np.ndarray:
        if pa.types.is_floating(column.type):
            is_whole = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 1e18))
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            is_whole = pc.match_substring_regex(column, "^(0|-?[1-9][0-9]{0,17})$")
        else:
            return hashed(column)
        if not pc.any(is_whole).as_py():
            return hashed(column)
        whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
        if whole.null_count == column.null_count:
            return hashed(whole)
        return np.where(whole.is_valid(), hashed(whole), hashed(column))

    return row_hashes(pa.table([whatever_its_type(column) for column in table.columns], table.column_names))
