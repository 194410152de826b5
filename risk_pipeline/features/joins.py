"""Left joins that never multiply rows: by key, as of a time, or summarised."""

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import group_codes, key_codes, repeated, shown
from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.features.history import is_worth_compiling
from risk_pipeline.features.timeline import KeyOrder, Timeline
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
    our_time, their_time = (t[TIME].to_numpy() if join.as_of else np.zeros(len(t), "M8[us]") for t in (rows, other))
    is_ours = np.bincount(our_codes + 1, minlength=len(codes) + 1)[their_codes + 1] > 0
    kept = np.flatnonzero(is_ours & (their_codes >= 0) & ~np.isnat(their_time))
    kept = kept[np.lexsort((their_time[kept], their_codes[kept]))]
    other, their_codes, their_time = other.take(kept), their_codes[kept], their_time[kept]
    if not join.as_of and not join.aggregate:
        _refuse_repeats(
            other.select([*their_key, *join.columns]) if join.columns else other, their_codes, their_key, name
        )

    # A summary takes earlier rows only, since a row of the same instant, or day, may be this one's own outcome.
    our_time = clock.midnights(our_time) if by_day else our_time
    match = _latest(our_codes, our_time, their_codes, their_time, bool(join.aggregate and join.as_of))
    values = other.select([name for name in other.column_names if name not in (*their_key, join.as_of, TIME)])
    values = values if join.columns is None else values.select(join.columns)
    if join.aggregate:
        added = _summaries(values, their_codes, join, match)
    else:
        found = values.take(pa.array(match, mask=match < 0))
        added = [(column, column, found[column]) for column in found.column_names]
    if join.as_of:
        age = rows[TIME].to_numpy() - np.append(their_time, np.datetime64("NaT", "us"))[match]
        added.append(("days_since", None, pa.array(age / np.timedelta64(1, "D"), from_pandas=True)))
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


def _summaries(values: pa.Table, codes: np.ndarray, join: Join, match: np.ndarray) -> list[Added]:
    """Each matched row's own history, which is that of all the rows of its key up to it. The codes are sorted."""
    numeric = [f.name for f in values.schema if pa.types.is_integer(f.type) or pa.types.is_floating(f.type)]
    usual: dict[str, list[Summary]] = {name: USUAL if name in numeric else ["distinct"] for name in values.schema.names}
    asked = join.aggregate if isinstance(join.aggregate, dict) else usual
    place, is_matched = np.arange(len(codes)), np.bincount(match + 1, minlength=len(codes) + 1)[1:] > 0
    order = KeyOrder(codes, place, is_matched, is_worth_compiling(len(codes) * sum(map(len, asked.values()))))
    timeline, answer = Timeline(order, 0, len(order.sizes)), np.append(order.places, -1)[match]
    added: list[Added] = [("rows", None, pa.array(np.append(timeline.of_rows(None, ())["count"], 0)[answer]))]
    for column, summaries in asked.items():
        is_number = column in numeric
        if not is_number and not {"count", "distinct", "last"}.issuperset(summaries):
            raise UserError(f"join.aggregate: '{column}' holds no numbers. Ask for count, distinct or last.")
        filled = np.where(values[column].is_valid().to_numpy(), place, np.nan)
        numbers = values[column].to_numpy().astype(np.float64) if is_number else filled
        found = timeline.of_values(*timeline.arranged(numbers), None, set(summaries) - {"last"})
        if "distinct" in summaries:
            found["distinct"] = timeline.distinct(group_codes(values, [column]), None)
        if "last" in summaries:  # its place, so that a value of any type can be fetched
            found["last"] = timeline.of_values(*timeline.arranged(filled), None, ["max"])["max"]
        for summary in summaries:
            of_none = 0.0 if summary in ("count", "sum", "distinct") else np.nan
            picked = pa.array(np.append(found[summary], of_none)[answer], from_pandas=True)
            picked = values[column].take(picked.cast(pa.int64())) if summary == "last" else picked
            added.append((f"{column}_{summary}", column, picked))
    return added
