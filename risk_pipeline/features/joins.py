"""Left joins that never multiply rows: by key, as of a time, or summarised."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import key_codes, repeated, shown, to_frame
from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.names import TIME
from risk_pipeline.workflow.sections.join import Join, Summary

UTC = Clock()
USUAL: list[Summary] = ["sum", "mean", "max"]
Added = tuple[str, str | None, pa.ChunkedArray | pa.Array]  # name, the column that it shows or sums up, values


def comparable(ours: pa.Table, theirs: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Two tables of keys with the same names and types, so that 7 meets 7.0 and '7'."""
    pairs = zip(ours.columns, theirs.columns, strict=True)
    alike = [(a, b) if a.type == b.type else (as_text(a), as_text(b)) for a, b in pairs]
    left, right = (pa.Table.from_arrays(list(side), ours.column_names) for side in zip(*alike, strict=True))
    return left, right


def joined_columns(rows: pa.Table, other: pa.Table, join: Join, name: str, clock: Clock = UTC) -> list[Added]:
    """The columns that `other` adds to `rows`. With `as_of`, both have their instants in TIME."""
    their_key = join.their_key or join.key
    ours, theirs = comparable(rows.select(join.key), other.select(their_key))
    codes = key_codes(pa.concat_tables([ours, theirs]))
    our_codes, their_codes = codes[: len(rows)], codes[len(rows) :]
    by_day = bool(join.as_of and join.aggregate) and clock.are_dates(other[TIME].to_numpy())
    usable = np.isin(their_codes, our_codes) & (their_codes >= 0)
    if join.as_of:
        usable &= other[TIME].is_valid().to_numpy()
    kept = np.flatnonzero(usable)
    their_time = other[TIME].to_numpy()[kept] if join.as_of else np.zeros(len(kept), "datetime64[us]")
    order = np.lexsort((their_time, their_codes[kept]))
    other, their_codes, their_time = other.take(kept[order]), their_codes[kept[order]], their_time[order]
    if not join.as_of and not join.aggregate:
        _refuse_repeats(
            other.select([*their_key, *join.columns]) if join.columns else other, their_codes, their_key, name
        )

    our_time = rows[TIME].to_numpy() if join.as_of else np.zeros(len(rows), "datetime64[us]")
    # A summary takes earlier rows only, since a row of the same instant, or day, may be this one's own outcome.
    our_time = clock.midnights(our_time) if by_day else our_time
    match = _latest(our_codes, our_time, their_codes, their_time, bool(join.aggregate and join.as_of))
    found = pa.array(match, mask=match < 0)
    values = other.select([name for name in other.column_names if name not in (*their_key, join.as_of, TIME)])
    values = values if join.columns is None else values.select(join.columns)
    if join.aggregate:
        added = _summaries(values, their_codes, join, found)
    else:
        added = [(column, column, values[column].take(found)) for column in values.column_names]
    if join.as_of:
        age = pc.subtract(rows[TIME], other[TIME].take(found)).cast(pa.int64())
        added.append(("days_since", None, pc.divide(age.cast(pa.float64(), safe=False), 86400e6)))
    return added


def _refuse_repeats(other: pa.Table, codes: np.ndarray, key: list[str], name: str) -> None:
    twins = other.filter(repeated(codes))
    distinct = twins.take(np.unique(key_codes(twins), return_index=True)[1]).select(key)
    if (clashes := np.flatnonzero(repeated(key_codes(distinct)))).size:
        raise UserError(
            f"The joined table {name} has different rows for {shown(distinct, clashes[0])}. "
            "Keep one of them. Or give a `join` `as_of: COLUMN` for the latest, or `aggregate: true` for a summary."
        )


def _latest(
    our_codes: np.ndarray, our_time: np.ndarray, codes: np.ndarray, time: np.ndarray, strictly_earlier: bool
) -> np.ndarray:
    """For each of our rows, the position of the last sorted row of its key by its time, or -1."""
    instants = np.unique(time)
    width = len(instants) + 1
    known = np.searchsorted(instants, our_time, "left" if strictly_earlier else "right")
    last = np.searchsorted(codes * width + np.searchsorted(instants, time), our_codes * width + known) - 1
    return np.where(np.append(codes, -2)[last] == our_codes, last, -1)


def _summaries(values: pa.Table, codes: np.ndarray, join: Join, found: pa.Array) -> list[Added]:
    frame = to_frame(values)
    numeric = [name for name in frame if pd.api.types.is_numeric_dtype(frame[name])]
    usual: dict[str, list[Summary]] = {name: USUAL if name in numeric else ["distinct"] for name in frame}
    so_far = np.arange(1, len(codes) + 1) - np.searchsorted(codes, codes)
    added: list[Added] = [("rows", None, pa.array(so_far).take(found).fill_null(0))]
    for column, summaries in (join.aggregate if isinstance(join.aggregate, dict) else usual).items():
        for summary in summaries:
            if column not in numeric and summary not in ("count", "distinct", "last"):
                raise UserError(f"join.aggregate: '{column}' holds no numbers. Ask for count, distinct or last.")
            kind = values[column].type if summary == "last" else pa.float64()
            picked = pa.array(_running(frame[column], codes, summary), from_pandas=True).cast(kind).take(found)
            is_total = summary in ("count", "sum", "distinct")
            added.append((f"{column}_{summary}", column, picked.fill_null(0) if is_total else picked))
    return added


def _count(marked: np.ndarray, codes: np.ndarray) -> pd.Series:
    """At each row, how many of its key's rows so far are marked. The codes are sorted."""
    before = np.r_[0, np.cumsum(marked)]
    return pd.Series(before[1:] - before[np.searchsorted(codes, codes)])


def _running(column: pd.Series, codes: np.ndarray, summary: Summary) -> pd.Series:
    """At each row, the summary of its key's rows so far."""
    match summary:
        case "count":
            return _count(column.notna().to_numpy(), codes)
        case "distinct":
            values = pd.factorize(column)[0]
            is_repeat = pd.Index(codes * (len(values) + 1) + values).duplicated()
            return _count((values >= 0) & ~is_repeat, codes)
        case "last":
            return column.groupby(codes).ffill()
    numbers = column.astype("float64")
    if summary in ("min", "max"):
        return numbers.groupby(codes).transform(f"cum{summary}").groupby(codes).ffill()
    count = _count(column.notna().to_numpy(), codes)
    if summary == "deviation":
        shifted = (numbers - numbers.groupby(codes).transform("first")).fillna(0)  # keeps the squares small
        spread = (shifted**2).groupby(codes).cumsum() - shifted.groupby(codes).cumsum() ** 2 / count
        return (spread.clip(lower=0) / (count - 1).where(count > 1)) ** 0.5
    total = numbers.fillna(0).groupby(codes).cumsum()
    return total if summary == "sum" else total / count.where(count > 0)
