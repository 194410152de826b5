"""Comparing rows by some of their columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MIX = np.uint64(0x9E3779B97F4A7C15)
MISSING = np.uint64(0x51ED270B7F4A7C15)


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


def key_codes(table: pa.Table) -> np.ndarray:
    """Exact codes from 0, equal where the rows are. A row that is missing throughout is nobody: -1."""
    codes = np.zeros(len(table), np.int64)
    nobody = np.ones(len(table), bool)
    for position, column in enumerate(table.columns):
        coded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
        codes = codes * len(coded.dictionary) + coded.indices.to_numpy()
        if position:
            codes = pd.factorize(codes)[0]
        nobody &= column.is_null().to_numpy()
    return np.where(nobody, -1, codes)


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
        whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
        return np.where(whole.is_valid(), hashed(whole), hashed(column))

    return row_hashes(pa.table([whatever_its_type(column) for column in table.columns], table.column_names))
