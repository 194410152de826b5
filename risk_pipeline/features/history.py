"""The history engine: for each row, statistics of the rows that share a key with it.

A row sees itself and strictly earlier rows, in the window (t - w, t]. Its features depend on those rows
alone, to the last bit, so a month, a backfill and a single new row all agree.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sized
from dataclasses import dataclass, replace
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

__all__ = ["Plan", "Steps", "compute", "plan"]

COMPILE_FROM = 300_000  # rows times features; below it, plain Python is done before Numba has loaded
THREADS_FROM = 20_000  # rows; for fewer, starting threads costs more than they save
FEW = 1000  # wanted rows, for which all of a scope's features fit the cache together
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
    found = _whole_table([feature for feature in plan.features if feature.looks_ahead], rows, wanted)
    if past := [feature for feature in plan.features if not feature.looks_ahead]:
        steps = Steps(replace(plan, features=past))
        found |= zip(steps.features, steps.run(arrays.OfFrame(rows), wanted, compile), strict=True)
    return {feature.name: found[feature] for feature in plan.features}


def _grouped(features: Iterable[Feature], by: Callable[[Feature], Hashable]) -> dict[Any, list[Feature]]:
    groups = defaultdict(list)
    for feature in features:
        groups[by(feature)].append(feature)
    return groups


def _spread(rows: Sized, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    return in_threads(work, items) if len(rows) >= THREADS_FROM else list(map(work, items))


def _each(rows: Sized, work: Callable[[Any], Any], items: Iterable[Hashable]) -> dict[Any, Any]:
    distinct = list(dict.fromkeys(items))
    return dict(zip(distinct, _spread(rows, work, distinct), strict=True))


def key_of(of: str | Entity) -> tuple[str, ...]:
    """The columns whose different values a `distinct` counts."""
    return of.key if isinstance(of, Entity) else (of,)


def _whole_table(features: list[Feature], rows: pd.DataFrame, wanted: slice | np.ndarray) -> dict[Feature, Any]:
    groups = _each(rows, lambda key: Groups(group_codes(rows, key), wanted), (each.entity.key for each in features))
    jobs = _grouped(features, lambda feature: (feature.entity.key, feature.of, feature.statistic == "distinct"))

    def statistics(job: tuple[tuple[str, ...], str | None, bool]) -> Statistics:
        key, of, is_distinct = job
        if of is None:
            return groups[key].of_rows()
        if is_distinct:
            return {"distinct": groups[key].distinct(group_codes(rows, key_of(of)))}
        return groups[key].of_values(arrays.numbers(rows[of], ranked=True), {f.statistic for f in jobs[job]})

    return {f: found[f.statistic] for job, found in _each(rows, statistics, jobs).items() for f in jobs[job]}


class _Scope:
    """Which rows each wanted row looks at: those of its key, perhaps in another role or under a condition."""

    def __init__(self, feature: Feature, rows: arrays.Rows, is_wanted: np.ndarray, compile: bool) -> None:
        self.rows, self.is_among = None, None
        if feature.role or feature.where:
            keys = feature.entity.key, feature.past_key
            ours, theirs = rows.shared_codes(*keys) if feature.role else [rows.codes(keys[0])] * 2
            if feature.where:
                theirs = theirs * rows.holds(feature.where.column)
            count = max(ours.max(initial=0), theirs.max(initial=0)) + 1
            self.rows, self.is_among = KeyOrder(theirs, rows.time, is_wanted, compile, count), ours == theirs
        else:
            ours, count = rows.codes(feature.entity.key), 1
        self.asking = KeyOrder(ours, rows.time, is_wanted, compile, count)

    def timeline(self, piece: tuple[int, int]) -> Timeline:
        return Timeline(self.rows, *piece, self.asking, self.is_among) if self.rows else Timeline(self.asking, *piece)


@dataclass
class _Column:
    """Features that share their scope and what they summarise, and so most of their work."""

    features: list[tuple[int, Feature]]  # each with its line in the result
    asked: dict[timedelta | None, set[str]]  # the statistics of each window
    reads_labels: bool
    values: int | None  # places in `Steps.inputs`
    codes: int | None


class Steps:
    """The work for a plan that does not look ahead. It is laid out once, since a server runs it for every row."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.features: list[Feature] = []  # in the order of the result's lines
        self.inputs = list(dict.fromkeys((f.of, f.statistic == "distinct") for f in plan.features if f.of))
        self._scopes: list[tuple[range, list[_Column]]] = []
        for group in _grouped(plan.features, lambda feature: feature.scope).values():
            first = len(self.features)
            columns = list(map(self._column, _grouped(group, lambda each: (each.of, each.reads_labels)).values()))
            self._scopes.append((range(first, len(self.features)), columns))
        inner = [of for of, _ in self.inputs if isinstance(of, Feature)]
        self._inner = Steps(replace(plan, features=inner)) if inner else None
        self._reads_labels = any(feature.reads_labels for feature in plan.features)

    def _column(self, features: list[Feature]) -> _Column:
        asked, first = defaultdict(set), len(self.features)
        for feature in features:
            asked[feature.window].add(feature.statistic)
            if feature.usual_in:
                asked[feature.usual_in].add("mean")
        self.features += features
        uses = {
            f.statistic == "distinct": self.inputs.index((f.of, f.statistic == "distinct")) for f in features if f.of
        }
        return _Column([*enumerate(features, first)], asked, features[0].reads_labels, uses.get(False), uses.get(True))

    def run(self, rows: arrays.Rows, wanted: slice | np.ndarray, compile: bool | None = None) -> np.ndarray:
        """A line of float32 for each of `features`, with a value for each wanted row."""
        if compile is None:
            compile = is_worth_compiling(len(rows) * len(self.features))
        inner = self._inner
        of_others = dict(zip(inner.features, inner.run(rows, slice(None), compile), strict=True)) if inner else {}

        def read(use: tuple[Any, bool]) -> np.ndarray:
            of, is_distinct = use
            if isinstance(of, Feature):
                return of_others[of].astype(np.float64)
            return rows.codes(key_of(of)) if is_distinct else rows.numbers(of)

        inputs, changes = _spread(rows, read, self.inputs), rows.label_changes() if self._reads_labels else None
        is_wanted = np.zeros(len(rows), bool)
        is_wanted[wanted] = True
        shape = len(self.features), len(is_wanted[wanted])
        # Arrow's allocator has pages at hand, where NumPy's would ask the system for new ones.
        result = np.frombuffer(pa.allocate_buffer(4 * shape[0] * shape[1]), np.float32).reshape(shape)

        def fill_in_key_order(job: tuple[_Scope, list[_Column], tuple[int, int]]) -> None:
            scope, columns, piece = job
            timeline = scope.timeline(piece)
            for column in columns:
                found = self._statistics(timeline, column, inputs, changes)
                for line, feature in column.features:
                    values = found[feature.window][feature.statistic]
                    if feature.usual_in:
                        usual = found[feature.usual_in]["mean"]
                        values = values / np.where(usual == 0, np.nan, usual)
                    result[line, timeline.places] = values

        def put_in_row_order(job: tuple[slice, np.ndarray, np.ndarray]) -> None:
            nobody, places, lines = job
            lines[..., nobody] = np.nan
            lines.copy().take(places, -1, lines, "wrap")  # copying brings them into the cache

        for at in range(0, len(self._scopes), SCOPES_AT_ONCE):
            some, pieces, turns = self._scopes[at : at + SCOPES_AT_ONCE], [], []
            scopes = _spread(rows, lambda each: _Scope(self.features[each[0][0]], rows, is_wanted, compile), some)
            for scope, (own, columns) in zip(scopes, some, strict=True):
                pieces += [(scope, columns, piece) for piece in scope.asking.pieces]
                lines, places = result[own.start : own.stop], scope.asking.places[wanted]
                turns += [(scope.asking.nobody, places, each) for each in (lines if shape[1] > FEW else [lines])]
            _spread(rows, fill_in_key_order, pieces)
            _spread(rows, put_in_row_order, turns)
        return result

    def _statistics(
        self, timeline: Timeline, column: _Column, inputs: list[np.ndarray], changes: arrays.LabelChanges | None
    ) -> dict[timedelta | None, Statistics]:
        asked = column.asked
        if changes and column.reads_labels:
            within = timeline.labels(changes)
            return {window: self._with_rate(within(window and window + self.plan.delay)) for window in asked}
        if column.values is None and column.codes is None:
            return {window: timeline.of_rows(window, names) for window, names in asked.items()}
        found: dict[timedelta | None, Statistics] = {window: {} for window in asked}
        if column.values is not None:
            values = timeline.arranged(inputs[column.values])
            found = {window: timeline.of_values(*values, window, names) for window, names in asked.items()}
        for window, names in asked.items():
            if column.codes is not None and "distinct" in names:
                found[window]["distinct"] = timeline.distinct(inputs[column.codes], window)
        return found

    def _with_rate(self, found: Statistics) -> Statistics:
        prior, smoothing = self.plan.prior, self.plan.smoothing
        return found | {"bad_rate": (found["bad"] + prior * smoothing) / (found["known"] + smoothing)}
