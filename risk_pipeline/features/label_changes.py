"""How a row's verdict changed over time, as stored rows hold it and as history reads it.

LABEL and KNOWN_AT hold the last verdict. The few rows that had others before it list them in EARLIER, as in
`2024-01-08T00:00:00.000000 good;2024-02-01T09:30:00.000000 bad`.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.names import EARLIER, KNOWN_AT, LABEL, TIME

BAD, GOOD, NO_LABEL = 1, 0, -1
WORDS = pa.array(["none", "good", "bad"])  # by verdict + 1
Changes = tuple[np.ndarray, np.ndarray, np.ndarray]  # each one's row, instant in microseconds, and new verdict


def as_verdicts(labels: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(labels), NO_LABEL, labels).astype(np.int8)


def as_labels(verdicts: np.ndarray) -> np.ndarray:
    return np.where(verdicts == NO_LABEL, np.nan, verdicts).astype(np.float32)


def written(changes: Changes, rows: int) -> pa.Array:
    """EARLIER for this many rows, from changes that are sorted by row and time."""
    row, at, verdict = changes
    instants = pa.array(np.datetime_as_string(at.view("datetime64[us]")), pa.string())
    texts = pc.binary_join_element_wise(instants, WORDS.take(verdict + 1), " ")
    starts = np.searchsorted(row, np.arange(rows + 1)).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(starts, texts, mask=pa.array(np.diff(starts) == 0)), ";")


def earlier_changes(earlier: pd.Series | np.ndarray) -> Changes:
    filled = np.flatnonzero(pd.notna(earlier))
    lists = pc.split_pattern(pa.array(np.asarray(earlier.take(filled), object), pa.string()), ";")
    pairs = pc.split_pattern(lists.flatten(), " ")
    at = pc.list_element(pairs, 0).cast(pa.timestamp("us")).cast(pa.int64()).to_numpy()
    verdict = pc.index_in(pc.list_element(pairs, 1), WORDS).to_numpy() - 1
    return filled[pc.list_parent_indices(lists).to_numpy()], at, verdict.astype(np.int8)


def changes(rows: pd.DataFrame) -> Changes:
    """Every change of verdict, each row's in time order. None is seen at its row's own instant."""
    time, known_at = (rows[name].to_numpy("datetime64[us]") for name in (TIME, KNOWN_AT))
    verdict = as_verdicts(rows[LABEL].to_numpy(np.float32, na_value=np.nan))
    verdict[np.isnat(known_at)] = NO_LABEL
    earlier = rows[EARLIER] if EARLIER in rows and rows[EARLIER].notna().any() else None
    return all_changes(time.view(np.int64), known_at.view(np.int64), verdict, earlier)


def all_changes(
    time: np.ndarray, known_at: np.ndarray, verdict: np.ndarray, earlier: pd.Series | np.ndarray | None
) -> Changes:
    """`changes` from plain arrays, with instants in microseconds."""
    found = np.arange(len(time)), known_at, verdict
    if earlier is None:
        return found[0], np.maximum(known_at, time + 1), verdict
    row, at, verdict = map(np.concatenate, zip(earlier_changes(earlier), found, strict=True))
    return row, np.maximum(at, time[row] + 1), verdict


def verdicts_at(instants: np.ndarray, last: np.ndarray, known_at: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Each row's verdict as it stood at that row's instant."""
    row, at, verdict = earlier_changes(earlier)
    arrived = np.flatnonzero(at <= instants.view(np.int64)[row])
    latest = arrived[np.diff(row[arrived], append=-1) != 0]
    standing = np.full(len(last), NO_LABEL, np.int8)
    standing[row[latest]] = verdict[latest]
    return np.where(known_at <= instants, last, standing)
