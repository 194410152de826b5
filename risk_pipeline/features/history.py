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
THREADS_FROM = 20_000  # rows; for fewer, starting threads costs more than they save
SCOPES_AT_ONCE = 4  # each holds a few arrays as long as the rows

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


def _spread(rows: pd.DataFrame, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    return in_threads(work, items) if len(rows) >= THREADS_FROM else list(map(work, items))


def _each(rows: pd.DataFrame, work: Callable[[Any], Any], items: Iterable[Hashable]) -> dict[Any, Any]:
    distinct = list(dict.fromkeys(items))
    return dict(zip(distinct, _spread(rows, work, distinct), strict=True))


def _codes(rows: pd.DataFrame, of: str | Entity) -> np.ndarray:
    return group_codes(rows, of.key if isinstance(of, Entity) else [of])


def _whole_table(features: list[Feature], rows: pd.DataFrame, wanted: slice | np.ndarray) -> dict[Feature, Any]:
    groups = _each(rows, lambda key: Groups(group_codes(rows, key), wanted), (each.entity.key for each in features))
    jobs = _grouped(features, lambda feature: (feature.entity.key, feature.of, feature.statistic == "distinct"))

    def statistics(job: tuple[tuple[str, ...], str | None, bool]) -> Statistics:
        key, of, is_distinct = job
        if of is None:
            return groups[key].of_rows()
        if is_distinct:
            return {"distinct": groups[key].distinct(_codes(rows, of))}
        return groups[key].of_values(arrays.numbers(rows[of], ranked=True), {f.statistic for f in jobs[job]})

    return {f: found[f.statistic] for job, found in _each(rows, statistics, jobs).items() for f in jobs[job]}


class _Scope:
    """Which rows each wanted row looks at: those of its key, perhaps in another role or under a condition."""

    def __init__(self, feature: Feature, past: "_Past", is_wanted: np.ndarray) -> None:
        rows, key = past.rows, feature.entity.key
        self.rows, self.is_among = None, None
        if feature.role or feature.where:
            ours, theirs = (
                arrays.shared_codes(rows, key, feature.role.key) if feature.role else [group_codes(rows, key)] * 2
            )
            if feature.where:
                theirs = theirs * rows[feature.where.column].to_numpy(bool)
            count = max(ours.max(initial=0), theirs.max(initial=0)) + 1
            self.rows, self.is_among = KeyOrder(theirs, past.time, is_wanted, past.compile, count), ours == theirs
        else:
            ours, count = group_codes(rows, key), 1
        self.asking = KeyOrder(ours, past.time, is_wanted, past.compile, count)

    def timeline(self, piece: tuple[int, int]) -> Timeline:
        return Timeline(self.rows, *piece, self.asking, self.is_among) if self.rows else Timeline(self.asking, *piece)


class _Past:
    def __init__(self, plan: Plan, rows: pd.DataFrame, compile: bool) -> None:
        self.plan, self.rows, self.compile = plan, rows, compile
        self.time = arrays.microseconds(rows[TIME])
        self.changes = arrays.label_changes(rows) if any(each.reads_labels for each in plan.features) else None
        inner = dict.fromkeys(f.of for f in plan.features if isinstance(f.of, Feature))
        self.of_others = compute(replace(plan, features=[*inner]), rows, compile=compile) if inner else {}
        self.inputs = _each(rows, self._input, ((f.of, f.statistic == "distinct") for f in plan.features if f.of))

    def _input(self, use: tuple[Any, bool]) -> np.ndarray:
        of, is_distinct = use
        if isinstance(of, Feature):
            return self.of_others[of.name].astype(np.float64)
        return _codes(self.rows, of) if is_distinct else arrays.numbers(self.rows[of], ranked=False)

    def features(self, wanted: slice | np.ndarray) -> dict[Feature, np.ndarray]:
        is_wanted = np.zeros(len(self.rows), bool)
        is_wanted[wanted] = True
        count = len(is_wanted[wanted])
        # Arrow's allocator has pages at hand, where NumPy's would ask the system for new ones.
        block = np.frombuffer(pa.allocate_buffer(4 * len(self.plan.features) * count), np.float32)
        result = dict(zip(self.plan.features, np.split(block, len(self.plan.features)), strict=True))
        groups = list(_grouped(self.plan.features, lambda feature: feature.scope).values())
        for at in range(0, len(groups), SCOPES_AT_ONCE):
            self._fill(result, groups[at : at + SCOPES_AT_ONCE], is_wanted, wanted)
        return result

    def _fill(
        self,
        result: dict[Feature, np.ndarray],
        groups: list[list[Feature]],
        is_wanted: np.ndarray,
        wanted: slice | np.ndarray,
    ) -> None:
        scopes = _spread(self.rows, lambda group: _Scope(group[0], self, is_wanted), groups)
        places = [scope.asking.places[wanted] for scope in scopes]

        def fill_in_key_order(at: int, piece: tuple[int, int]) -> None:
            timeline = scopes[at].timeline(piece)
            for features in _grouped(groups[at], lambda each: (each.of, each.reads_labels)).values():
                found = self._statistics(timeline, features)
                for feature in features:
                    values = found[feature.window][feature.statistic]
                    if feature.usual_in:
                        usual = found[feature.usual_in]["mean"]
                        values = values / np.where(usual == 0, np.nan, usual)
                    result[feature][timeline.places] = values

        def put_in_row_order(at: int, feature: Feature) -> None:
            values = result[feature]
            values[scopes[at].asking.nobody] = np.nan
            values.copy().take(places[at], out=values, mode="wrap")  # copying brings them into the cache

        pieces = [(at, piece) for at, scope in enumerate(scopes) for piece in scope.asking.pieces]
        _spread(self.rows, lambda job: fill_in_key_order(*job), pieces)
        _spread(
            self.rows, lambda job: put_in_row_order(*job), [(at, f) for at, group in enumerate(groups) for f in group]
        )

    def _statistics(self, timeline: Timeline, features: list[Feature]) -> dict[timedelta | None, Statistics]:
        """By window, for features that share a key and a column, and so most of their work."""
        asked, of = defaultdict(set), features[0].of
        for feature in features:
            asked[feature.window].add(feature.statistic)
            if feature.usual_in:
                asked[feature.usual_in].add("mean")
        if self.changes and features[0].reads_labels:
            within = timeline.labels(self.changes)
            return {window: self._with_rate(within(window and window + self.plan.delay)) for window in asked}
        if of is None:
            return {window: timeline.of_rows(window, names) for window, names in asked.items()}
        found: dict[timedelta | None, Statistics] = {window: {} for window in asked}
        if any(feature.statistic != "distinct" for feature in features):
            values = timeline.arranged(self.inputs[of, False])
            found = {window: timeline.of_values(*values, window, names) for window, names in asked.items()}
        for window in (window for window in asked if "distinct" in asked[window]):
            found[window]["distinct"] = timeline.distinct(self.inputs[of, True], window)
        return found

    def _with_rate(self, found: Statistics) -> Statistics:
        prior, smoothing = self.plan.prior, self.plan.smoothing
        return found | {"bad_rate": (found["bad"] + prior * smoothing) / (found["known"] + smoothing)}
