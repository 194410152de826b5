"""Left joins that never multiply rows: by key, as of a time, by range, or summarised."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import key_codes, repeated, shown
from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.features.child_summaries import Added, Keyed, summaries
from risk_pipeline.inputs.input_tables import Input
from risk_pipeline.names import TIME, fold, suggestion
from risk_pipeline.workflow.sections.join import Join

TICK = np.timedelta64(1, "us")
FEWEST_MISSPELT, MISSPELT_SHARE = 10, 0.25  # of distinct keys; fewer near misses are only counted as unmatched


class Joined(NamedTuple):
    columns: list[Added]
    met: np.ndarray  # for each of our rows, whether it found a row that was known at its time
    used: np.ndarray  # the positions of their rows that have one of our keys, or hold one of our values


def comparable(ours: pa.Table, theirs: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Two tables of keys with the same names and types, so that 7 meets 7.0 and '7'."""
    pairs = zip(ours.columns, theirs.columns, strict=True)
    alike = [(a, b) if a.type == b.type else (as_text(a), as_text(b)) for a, b in pairs]
    left, right = (pa.Table.from_arrays(list(side), ours.column_names) for side in zip(*alike, strict=True))
    return left, right


def require(column: str, key: str, columns: list[str]) -> None:
    if column not in columns:
        raise UserError(f"{key}: there is no column '{column}'. {suggestion(column, columns)}")


def join_table(
    rows: pa.Table, other: pa.Table, join: Join, side: Input, main: Input, is_needed: Callable[[str], bool] = bool
) -> Joined:
    """What `other` adds to `rows`. With `as_of`, both have their instants in TIME.

    `side` and `main` describe the two tables. A summary whose name is not needed is left empty.
    """
    their_key = join.their_key or join.key
    our_codes, their_codes, used = _met_by_key(rows, other, join, side.name)
    other, kept = _prepared(other.take(used), join, side.clock.zone)
    our_time, their_time = (t[TIME].to_numpy() if join.as_of else np.zeros(len(t), "M8[us]") for t in (rows, other))
    known, is_date = their_time, np.zeros(len(other), bool)
    if join.as_of:  # what has only a date may have happened at the very end of its day
        is_date = side.date_only(their_time)
        known = np.where(is_date, side.clock.day_ends(their_time) - TICK, their_time)
    for column in join.not_before:
        known = np.maximum(known, _passed(other, column, side))
    kept = np.flatnonzero(kept & ~np.isnat(known))
    kept = kept[np.lexsort((known[kept], their_codes[used[kept]]))]
    other, theirs = other.take(kept), Keyed(their_codes[used[kept]], known[kept])

    bounds = join.range.between if join.range else []
    values = other.select([c for c in other.column_names if c not in (*their_key, *bounds, join.as_of, TIME)])
    for column in [*(join.columns or ()), *(join.aggregate if isinstance(join.aggregate, dict) else ())]:
        require(column, f"join to {side.name}", values.column_names)
    values = values if join.columns is None else values.select(join.columns)
    if join.range:
        match = _in_range(rows[join.range.column], our_codes, other.select(bounds), theirs.codes, side.name)
        used = used[kept[np.unique(match[match >= 0])]]
    else:
        # A summary takes earlier rows only, since a row of the same instant, or day, may be this one's own outcome.
        match = _latest(Keyed(our_codes, our_time - TICK * bool(join.aggregate and join.as_of)), theirs)
    if is_date.any() and not join.aggregate and (has_only_date := main.date_only(our_time)).any():
        same_day = _latest(Keyed(our_codes, main.clock.day_ends(our_time) - TICK), theirs)
        match = np.where(has_only_date & np.append(is_date[kept], False)[same_day], same_day, match)

    if join.aggregate:
        ours = Keyed(our_codes, our_time if join.as_of else our_time + TICK)
        subsets = {
            name: _holds(sql, f"join.subsets.{name}", other, side.clock.zone) for name, sql in join.subsets.items()
        }
        added = summaries(values, theirs, ours, join, subsets, side.name, is_needed)
    else:
        if not join.as_of and not join.range:
            _refuse_repeats(other.select([*their_key, *values.column_names]), theirs.codes, their_key, side.name)
        found = values.take(pa.array(match, mask=match < 0))
        added = [Added(column, column, found[column]) for column in found.column_names]
    if join.as_of:
        age = our_time - np.append(their_time[kept], np.datetime64("NaT", "us"))[match]
        days = pa.array(age / np.timedelta64(1, "D"), from_pandas=True)
        added.append(Added("days_since", None, days, f"days since the latest row in {side.name}"))
    return Joined(added, match >= 0, used)


def _passed(other: pa.Table, column: str, side: Input) -> np.ndarray:
    """When each of a column's dates has passed. An empty one never does: that it stays empty is known only later."""
    require(column, "join.not_before", other.column_names)
    dates = side.clock.instants(other[column], f"{side.name}: column '{column}'").to_numpy(zero_copy_only=False)
    return np.where(dates == side.clock.midnights(dates), side.clock.day_ends(dates) - TICK, dates)


def _met_by_key(rows: pa.Table, other: pa.Table, join: Join, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shared codes for our rows and theirs, with -1 for no key, and the positions of their rows with one of ours."""
    if not join.key:
        return np.zeros(len(rows), np.int64), np.zeros(len(other), np.int64), np.arange(len(other))
    ours, theirs = comparable(rows.select(join.key), other.select(join.their_key or join.key))
    codes = key_codes(pa.concat_tables([ours, theirs]))
    our_codes, their_codes = codes[: len(rows)], codes[len(rows) :]
    is_ours, is_theirs = (np.bincount(each + 1, minlength=len(codes) + 1) > 0 for each in (our_codes, their_codes))
    is_ours[0] = is_theirs[0] = False
    met, fewest = int((is_ours & is_theirs).sum()), FEWEST_MISSPELT
    fewest = max(fewest, int(met * MISSPELT_SHARE / (1 - MISSPELT_SHARE)))
    if min(is_ours.sum(), is_theirs.sum()) - met >= fewest and pa.string() in ours.schema.types:
        unmet = ours.filter(~is_theirs[our_codes + 1]), theirs.filter(~is_ours[their_codes + 1])
        _refuse_misspelt(*unmet, fewest, not met, name)
    return our_codes, their_codes, np.flatnonzero(is_ours[their_codes + 1])


def _refuse_misspelt(ours: pa.Table, theirs: pa.Table, fewest: int, none_met: bool, name: str) -> None:
    """These keys met nothing. They would, but for case, punctuation or zeros; or, if no key meets, for letters."""

    def loosely(keys: pa.Table, noise: str) -> pa.ChunkedArray:
        parts = [pc.replace_substring_regex(pc.utf8_lower(as_text(each)), noise, "") for each in keys.columns]
        return pc.binary_join_element_wise(*(pc.utf8_ltrim(each, "0") for each in parts), "|")

    ours, theirs = (each.group_by(each.column_names, use_threads=False).aggregate([]) for each in (ours, theirs))
    for noise in [r"\.0+$|[^\pL\pN]", *[r"\D"] * none_met]:
        twin = pc.index_in(our_loose := loosely(ours, noise), loosely(theirs, noise), skip_nulls=True)
        near = np.flatnonzero(pc.and_(twin.is_valid(), pc.not_equal(our_loose, "")).fill_null(False))
        if len(pc.unique(twin.take(near))) >= max(fewest, min(len(ours), len(theirs)) / 2 * (noise == r"\D")):
            raise UserError(
                f"join: {len(near):,} keys miss the table {name} only by their spelling: our {shown(ours, near[0])} "
                f"is its {shown(theirs, twin[near[0]].as_py())}. Spell them alike, or `derive` a key as it spells them."
            )


def _prepared(other: pa.Table, join: Join, zone: str) -> tuple[pa.Table, np.ndarray]:
    """The joined table with its own derived columns, and a mask of the rows that meet `where`."""
    for name, sql in join.derive.items():
        from risk_pipeline.features import derive  # DuckDB is imported only where there are expressions

        if fold(name) in map(fold, other.column_names):
            raise UserError(f"join.derive.{name}: the joined table has this column already. Choose a new name.")
        other = other.append_column(name, derive.evaluate(sql, f"join.derive.{name}", other, zone))
    return other, _holds(join.where, "join.where", other, zone) if join.where else np.ones(len(other), bool)


def _holds(sql: str, key: str, rows: pa.Table, zone: str) -> np.ndarray:
    from risk_pipeline.features import derive

    return derive.condition(sql, key, rows, zone).to_numpy()


def _refuse_repeats(other: pa.Table, codes: np.ndarray, key: list[str], name: str) -> None:
    if not (is_twin := repeated(codes)).any():
        return
    twins = other.filter(is_twin)
    distinct = twins.take(np.unique(key_codes(twins), return_index=True)[1]).select(key)
    if (clashes := np.flatnonzero(repeated(key_codes(distinct)))).size:
        raise UserError(
            f"The joined table {name} has different rows for {shown(distinct, clashes[0])}. "
            "Keep one of them. Or give a `join` `as_of: COLUMN` for the latest, or `aggregate: true` for a summary."
        )


def _latest(ours: Keyed, theirs: Keyed) -> np.ndarray:
    """For each of our rows, the position of the last of their sorted rows with its key and no later time, or -1."""
    instants = np.unique(theirs.time)
    width = len(instants) + 1
    places = theirs.codes * width + np.searchsorted(instants, theirs.time)
    last = np.searchsorted(places, ours.codes * width + np.searchsorted(instants, ours.time, "right")) - 1
    return np.where(np.append(theirs.codes, -2)[last] == ours.codes, last, -1)


def _in_range(
    values: pa.ChunkedArray, our_codes: np.ndarray, bounds: pa.Table, codes: np.ndarray, name: str
) -> np.ndarray:
    """For each value, the position of the range that holds it among those of its key, or -1. An empty end is open."""
    value, first, last = (on_a_scale(column, name) for column in (values, *bounds.columns))
    first, last = np.where(np.isnan(first), -np.inf, first), np.where(np.isnan(last), np.inf, last)
    order = np.lexsort((first, codes))
    codes, first, last = codes[order], first[order], last[order]
    # One range may end where the next begins, as bands often do. That value belongs to the later one.
    overlaps = (codes[1:] == codes[:-1]) & ((first[1:] < last[:-1]) | (first[1:] == first[:-1]))
    for at in np.flatnonzero(overlaps)[:1]:
        raise UserError(
            f"The joined table {name} has ranges that overlap: {shown(bounds, order[at])} and "
            f"{shown(bounds, order[at + 1])}. Let each value lie in one range."
        )
    match = _latest(Keyed(our_codes, value), Keyed(codes, first))
    return np.where(value <= np.append(last, np.nan)[match], np.append(order, -1)[match], -1)


def on_a_scale(column: pa.ChunkedArray, name: str) -> np.ndarray:
    """Numbers, times and IP addresses as float64."""
    if column.type == pa.string():
        from risk_pipeline.features import derive

        numbers = derive.evaluate(
            "coalesce(ip_number(x), try_cast(x as double))", "join.range", pa.table({"x": column})
        )
        if numbers.null_count == len(column) and len(column) - column.null_count >= FEWEST_MISSPELT:
            example = column.drop_null()[0].as_py()
            raise UserError(f"join.range: {example!r} is no number, date or IPv4 address, so it cannot meet {name}.")
        column = numbers
    column = column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
    return column.cast(pa.float64(), safe=False).to_numpy()
