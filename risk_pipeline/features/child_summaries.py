"""Summaries of a child table, such as an applicant's earlier transactions, by the history engine."""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from risk_pipeline.core.keys import group_codes
from risk_pipeline.errors import UserError
from risk_pipeline.features.history import is_worth_compiling
from risk_pipeline.features.plans import in_window
from risk_pipeline.features.timeline import KeyOrder, Statistics, Timeline
from risk_pipeline.workflow.sections.join import Join, Summary
from risk_pipeline.workflow.values import format_duration

USUAL: list[Summary] = ["sum", "mean", "max"]
WORDS = {
    "count": "rows with",
    "sum": "total",
    "mean": "mean",
    "deviation": "spread in",
    "min": "lowest",
    "max": "highest",
    "distinct": "different values of",
    "last": "latest",
    "trend": "daily trend in",
}


class Added(NamedTuple):
    """A column that a join adds."""

    name: str
    source: str | None  # the joined table's column that it shows or sums up
    values: pa.ChunkedArray | pa.Array
    words: str = ""


class Keyed(NamedTuple):
    codes: np.ndarray  # -1 for no key
    time: np.ndarray


def summaries(
    values: pa.Table,
    theirs: Keyed,
    ours: Keyed,
    join: Join,
    subsets: dict[str, np.ndarray],
    table: str,
    is_needed: Callable[[str], bool],
) -> list[Added]:
    """For each of our rows, summaries of their strictly earlier `values`, which are sorted by key and time."""
    numeric = [f.name for f in values.schema if pa.types.is_integer(f.type) or pa.types.is_floating(f.type)]
    usual: dict[str, list[Summary]] = {name: USUAL if name in numeric else ["distinct"] for name in values.schema.names}
    asked = join.aggregate if isinstance(join.aggregate, dict) else usual
    for column, names in asked.items():
        if column not in numeric and not {"count", "distinct", "last"}.issuperset(names):
            raise UserError(f"join.aggregate: '{column}' holds no numbers. Ask for count, distinct or last.")
    work = (len(values) + len(ours.codes)) * (1 + len(asked)) * len(join.over) * (1 + len(subsets))
    compile, count = is_worth_compiling(work), max(ours.codes.max(initial=0), theirs.codes.max(initial=0)) + 3
    by_time = np.argsort(ours.time, kind="stable")

    def in_order(codes: np.ndarray, time: np.ndarray) -> KeyOrder:
        return KeyOrder(codes, time.view(np.int64), np.ones(len(codes), bool), compile, count)

    asking, places, added = in_order(ours.codes[by_time] + 1, ours.time[by_time]), np.empty_like(by_time), []
    places[by_time] = asking.places
    for subset, mask in ({"": np.ones(len(values), bool)} | subsets).items():
        rows = in_order(np.where(mask, theirs.codes + 1, count - 1), theirs.time)  # none of ours has the last code
        timeline = Timeline(rows, 0, count, asking, np.zeros(len(by_time), bool))
        among = f"in {table} where {join.subsets[subset]}" if subset else f"in {table}"
        for window in join.over:
            span, when = (format_duration(window), f" {in_window(window)}") if window else ("", "")
            name = _named(subset, "rows", span)
            added.append(
                Added(name, None, pa.array(timeline.of_rows(window, ())["count"][places]), f"rows {among}{when}")
            )
            for column, names in asked.items():
                wanted: set[str] = {each for each in names if is_needed(_named(subset, column, each, span))}
                found = _statistics(timeline, values, column, window, wanted)
                for each in names:
                    numbers = found[each][places] if each in wanted else np.full(len(places), np.nan)
                    picked = pa.array(numbers, pa.float64(), from_pandas=True)
                    picked = values[column].take(picked.cast(pa.int64())) if each == "last" else picked
                    words = f"{WORDS[each]} {column} {among}{when}"
                    added.append(Added(_named(subset, column, each, span), column, picked, words))
    return added


def is_level(words: str) -> bool:
    """Whether a summary of this meaning is in its column's own unit, so that its ratio to an amount makes sense."""
    return words.startswith(tuple(WORDS[each] for each in ("sum", "mean", "min", "max", "last")))


def _named(*parts: str) -> str:
    return "_".join(filter(None, parts))


def _statistics(
    timeline: Timeline, values: pa.Table, column: str, window: timedelta | None, wanted: set[str]
) -> Statistics:
    """`last` is the position of the latest value, so that one of any type can be fetched."""
    found, is_filled = {}, values[column].is_valid().to_numpy()[timeline.order]
    if of_numbers := wanted - {"last", "distinct"}:
        numbers = values[column].to_numpy()[timeline.order] if of_numbers != {"count"} else 0.0
        nothing = np.full(len(timeline.now), np.nan)
        found = timeline.of_values(np.where(is_filled, numbers, np.nan).astype(np.float64), nothing, window, of_numbers)
    if "distinct" in wanted:
        codes = group_codes(values, [column])
        found["distinct"] = timeline.distinct(codes, window, np.zeros(len(timeline.now), np.int64)).astype(np.float64)
    if "last" in wanted:
        found["last"] = np.append(timeline.order, np.nan)[timeline.last_with(is_filled, window)]
    return found
