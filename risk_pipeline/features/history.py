"""The history engine: for each row, statistics of the rows that share a key with it.

A row sees itself and strictly earlier rows, in the window (t - w, t]. Its features depend on those rows
alone, to the last bit, so a month, a backfill and a single new row all agree.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.keys import group_codes
from risk_pipeline.features import arrays
from risk_pipeline.features.planning import plan
from risk_pipeline.features.plans import Entity, Feature, Plan
from risk_pipeline.features.timeline import KeyOrder, Statistics, Timeline
from risk_pipeline.features.whole_table import Groups
from risk_pipeline.names import TIME

__all__ = ["Plan", "compute", "plan"]

COMPILE_FROM = 300_000  # rows times features; below it, plain Python is done before Numba has loaded


_work_so_far = 0


def is_worth_compiling(work: int) -> bool:
    """Whether this much more work takes the process past COMPILE_FROM. Many small calls count as one large one."""
    global _work_so_far
    _work_so_far += work
    return _work_so_far >= COMPILE_FROM


def compute(
    plan: Plan, rows: pd.DataFrame, wanted: slice | np.ndarray = slice(None), compile: bool | None = None
) -> dict[str, np.ndarray]:
    """The plan's features for `rows[wanted]`, as float32. `rows` is in time order."""
    if compile is None:
        compile = is_worth_compiling(len(rows) * len(plan.features))
    found = _whole_table([feature for feature in plan.features if feature.looks_ahead], rows, wanted)
    if past := [feature for feature in plan.features if not feature.looks_ahead]:
        found |= _Past(replace(plan, features=past), rows, compile).features(wanted)
    return {feature.name: found[feature] for feature in plan.features}


def _grouped(features: Iterable[Feature], by: Callable[[Feature], Hashable]) -> dict[Any, list[Feature]]:
    groups = defaultdict(list)
    for feature in features:
        groups[by(feature)].append(feature)
    return groups


def _each(work: Callable[[Any], Any], items: Iterable[Hashable]) -> dict[Any, Any]:
    distinct = list(dict.fromkeys(items))
    return dict(zip(distinct, in_threads(work, distinct), strict=True))


def _codes(rows: pd.DataFrame, of: str | Entity) -> np.ndarray:
    return group_codes(rows, of.key if isinstance(of, Entity) else [of])


def _whole_table(features: list[Feature], rows: pd.DataFrame, wanted: slice | np.ndarray) -> dict[Feature, Any]:
    groups = _each(lambda key: Groups(group_codes(rows, key), wanted), (each.entity.key for each in features))
    jobs = _grouped(features, lambda feature: (feature.entity.key, feature.of, feature.statistic == "distinct"))

    def statistics(job: tuple[tuple[str, ...], str | None, bool]) -> Statistics:
        key, of, is_distinct = job
        if of is None:
            return groups[key].of_rows()
        if is_distinct:
            return {"distinct": groups[key].distinct(_codes(rows, of))}
        return groups[key].of_values(arrays.numbers(rows[of], ranked=True), {f.statistic for f in jobs[job]})

    return {f: found[f.statistic] for job, found in _each(statistics, jobs).items() for f in jobs[job]}


class _Past:
    def __init__(self, plan: Plan, rows: pd.DataFrame, compile: bool) -> None:
        self.plan, self.rows, self.compile = plan, rows, compile
        self.time = arrays.microseconds(rows[TIME])
        self.verdicts = arrays.verdicts(rows) if any(each.reads_labels for each in plan.features) else []
        self.inputs = _each(self._input, ((f.of, f.statistic == "distinct") for f in plan.features if f.of))

    def _input(self, use: tuple[Any, bool]) -> np.ndarray:
        of, is_distinct = use
        if isinstance(of, Feature):
            [values] = compute(replace(self.plan, features=[of]), self.rows, compile=self.compile).values()
            return values.astype(np.float64)
        return _codes(self.rows, of) if is_distinct else arrays.numbers(self.rows[of], ranked=False)

    def features(self, wanted: slice | np.ndarray) -> dict[Feature, np.ndarray]:
        is_wanted = np.zeros(len(self.rows), bool)
        is_wanted[wanted] = True
        by_key = _grouped(self.plan.features, lambda feature: feature.entity.key)
        orders = _each(lambda key: KeyOrder(group_codes(self.rows, key), self.time, is_wanted, self.compile), by_key)
        places = {key: order.places[wanted] for key, order in orders.items()}
        count = len(is_wanted[wanted])
        # Arrow's allocator has pages at hand, where NumPy's would ask the system for new ones.
        block = np.frombuffer(pa.allocate_buffer(4 * len(self.plan.features) * count), np.float32)
        result = dict(zip(self.plan.features, np.split(block, len(self.plan.features)), strict=True))

        def fill_in_key_order(key: tuple[str, ...], piece: tuple[int, int]) -> None:
            timeline = Timeline(orders[key], *piece)
            for features in _grouped(by_key[key], lambda each: (each.of, each.reads_labels)).values():
                found = self._statistics(timeline, features)
                for feature in features:
                    values = found[feature.window][feature.statistic]
                    if feature.usual_in:
                        usual = found[feature.usual_in]["mean"]
                        values = values / np.where(usual == 0, np.nan, usual)
                    result[feature][timeline.places] = values

        def put_in_row_order(feature: Feature) -> None:
            values, key = result[feature], feature.entity.key
            values[orders[key].nobody] = np.nan
            values.copy().take(places[key], out=values, mode="wrap")  # copying brings them into the cache

        in_threads(lambda job: fill_in_key_order(*job), [(key, each) for key in by_key for each in orders[key].pieces])
        in_threads(put_in_row_order, result)
        return result

    def _statistics(self, timeline: Timeline, features: list[Feature]) -> dict[timedelta | None, Statistics]:
        """By window, for features that share a key and a column, and so most of their work."""
        asked, of = defaultdict(set), features[0].of
        for feature in features:
            asked[feature.window].add(feature.statistic)
            if feature.usual_in:
                asked[feature.usual_in].add("mean")
        if features[0].reads_labels:
            histories = [timeline.labels(*verdict) for verdict in self.verdicts]
            return {window: self._labels(histories, window) for window in asked}
        if of is None:
            return {window: timeline.of_rows(window, names) for window, names in asked.items()}
        found: dict[timedelta | None, Statistics] = {window: {} for window in asked}
        if any(feature.statistic != "distinct" for feature in features):
            values = timeline.arranged(self.inputs[of, False])
            found = {window: timeline.of_values(*values, window, names) for window, names in asked.items()}
        for window in (window for window in asked if "distinct" in asked[window]):
            found[window]["distinct"] = timeline.distinct(self.inputs[of, True], window)
        return found

    def _labels(self, histories: list[Callable[..., Statistics]], window: timedelta | None) -> Statistics:
        plan = self.plan
        found = [within(window and window + plan.delay) for within in histories]
        first, final = found[0], found[-1]
        rate = (final["bad"] + plan.prior * plan.smoothing) / (first["known"] + plan.smoothing)
        return first | {"bad": final["bad"], "since_bad": final["since_bad"], "bad_rate": rate}
