"""Fetching rows by key, at a cost that does not depend on how many there are."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NOBODY = -(2**63)
MIX = np.int64(-0x61C8864680B583EB)  # odd, and near 2**64 over the golden ratio, which spreads close numbers
LOW = 2**32 - 1
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
FEW = 32  # values, among which it does not pay to look for repeats


def hashed(keys: pa.Table, columns: Sequence[str] | None = None) -> np.ndarray:
    """A hash of each row's key, or NOBODY where it has none. 7, 7.0 and '7' hash alike.

    It holds within one process. Hashes that are stored come from `key_hashes`, which is slower for one row.
    """
    parts = [_of_column(keys[name]) for name in columns or keys.column_names]
    hashes, is_nobody = parts[0], True
    for part in parts[1:]:
        hashes, is_nobody = (hashes ^ (hashes >> 29 & LOW)) * MIX + part, is_nobody & (part == NOBODY)
    return hashes if len(parts) == 1 else np.where(is_nobody & (parts[0] == NOBODY), NOBODY, hashes)


def _of_column(column: pa.ChunkedArray | pa.Array) -> np.ndarray:
    """A whole number is its own hash."""
    kind = column.type
    if pa.types.is_floating(kind):
        numbers = column.to_numpy().astype(np.float64)
        is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 1e18)
        hashes = np.where(is_whole, np.where(is_whole, numbers, 0).astype(np.int64), numbers.view(np.int64))
        return np.where(np.isnan(numbers), NOBODY, hashes)
    if not (pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_dictionary(kind)):
        column = column if kind == pa.int64() else column.cast(pa.int64())
        return (column.fill_null(NOBODY) if column.null_count else column).to_numpy()
    if len(column) <= FEW:
        return _of_texts(column.to_pylist())
    coded = pc.dictionary_encode(column).combine_chunks()
    return _of_texts([*coded.dictionary.to_pylist(), None])[coded.indices.fill_null(-1).to_numpy()]


def _of_texts(texts: list[str | None]) -> np.ndarray:
    is_whole = WHOLE_NUMBER.fullmatch
    return np.array([NOBODY if t is None else int(t) if is_whole(t) else hash(t) for t in texts], np.int64)


class KeyIndex:
    """One sorted number for each row, which holds 32 bits of its hash and then its position."""

    def __init__(self, hashes: np.ndarray) -> None:
        self.hashes, self._entries = hashes, hashes * MIX
        self._entries &= ~LOW
        self._entries |= np.arange(len(hashes), dtype=np.uint32)
        self._entries.sort()

    def positions(self, wanted: np.ndarray, first: int = 0, end: int = LOW) -> np.ndarray:
        """In order, the rows from `first` to `end` that have one of these hashes."""
        if len(wanted) == 1:
            key = wanted.item()
            high = (wanted * MIX).item() & ~LOW
            start, stop = self._entries.searchsorted((high | first, high | end)).tolist()
            found = self._entries[start : start if key == NOBODY else stop] & LOW
            return found[self.hashes.take(found) == key]
        wanted = np.unique(wanted[wanted != NOBODY])
        starts, stops = (self._entries.searchsorted(wanted * MIX & ~LOW | edge) for edge in (first, end))
        sizes = stops - starts
        found = self._entries[(stops - sizes.cumsum()).repeat(sizes) + np.arange(sizes.sum())] & LOW
        return np.sort(found[self.hashes.take(found) == wanted.repeat(sizes)])
