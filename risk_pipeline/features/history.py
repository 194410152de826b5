"""The history engine: for each row, statistics of the rows that share a key with it.

A row sees itself and strictly earlier rows, in the window (t - w, t]. Its features depend on those rows alone,
to the last bit, so a month, a backfill and a single new row all agree.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.types import as_text
from risk_pipeline.features.keys import key_codes
from risk_pipeline.features.loops import DAY
from risk_pipeline.features.planning import plan
from risk_pipeline.features.plans import Entity, Feature, Plan
from risk_pipeline.features.timeline import Statistics, Timeline
from risk_pipeline.features.whole_table import Groups
from risk_pipeline.names import GOOD_FROM, KNOWN_AT, LABEL, TIME

__all__ = ["Plan", "compute", "plan", "related"]

COMPILE_FROM = 300_000  # rows times features; below it, plain Python is done before Numba has loaded


def compute(
    plan: Plan, rows: pd.DataFrame, wanted: slice | np.ndarray = slice(None)
) -> dict[str, np.ndarray]:
    """The plan's features for `rows[wanted]`, as float32. `rows` is in time order."""
    jobs = defaultdict(list)  # the features that share a key and a column, and so most of their work
    for feature in plan.features:
        jobs[feature.entity.key, feature.looks_ahead, feature.reads_labels, feature.of].append(feature)
    found = {}
    if jobs:
        engine = _Engine(plan, rows, wanted)
        for features in in_threads(lambda job: dict(engine.run(job)), jobs.values()):
            found.update(features)
    return {feature.name: found[feature] for feature in plan.features}


def related(plan: Plan, past: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """A mask of the past rows that can affect a new row's features."""
    if plan.looks_ahead or not plan.features:
        return np.full(len(past), plan.looks_ahead)
    links = {(f.entity.key, f.of.entity.key) for f in plan.features if isinstance(f.of, Feature)}
    keys = {*map(tuple, plan.keys), *(further for _, further in links)}
    columns = list({column for key in keys for column in key})
    rows = pd.concat([past[columns], new[columns]], ignore_index=True)
    codes = {key: key_codes(rows, key) for key in keys}

    def sharing(key: tuple[str, ...], seeds: np.ndarray) -> np.ndarray:
        return np.isin(codes[key], codes[key][seeds]) & (codes[key] > 0)

    is_new = np.arange(len(rows)) >= len(past)
    near = {key: sharing(key, is_new) for key in keys}
    one_step_away = [sharing(further, near[key]) for key, further in links]
    return np.any([*near.values(), *one_step_away], axis=0)[: len(past)]


class _Engine:
    def __init__(self, plan: Plan, rows: pd.DataFrame, wanted: slice | np.ndarray) -> None:
        self.plan, self.rows = plan, rows
        time = _microseconds(rows[TIME])
        compile = len(rows) * len(plan.features) >= COMPILE_FROM

        def arrange(key: tuple[str, ...], looks_ahead: bool) -> Timeline | Groups:
            codes = key_codes(rows, key)
            return Groups(codes, wanted) if looks_ahead else Timeline(codes, time, wanted, compile)

        ways = list({(feature.entity.key, feature.looks_ahead) for feature in plan.features})
        self.arranged = dict(zip(ways, in_threads(lambda way: arrange(*way), ways), strict=True))
        if any(feature.reads_labels for feature in plan.features):
            self.verdicts = _verdicts(rows, time)

    def run(self, job: list[Feature]) -> Iterator[tuple[Feature, np.ndarray]]:
        first = job[0]
        arranged = self.arranged[first.entity.key, first.looks_ahead]
        if isinstance(arranged, Groups):
            found = self._whole_table(arranged, first.of, {feature.statistic for feature in job})
            yield from ((feature, found[feature.statistic]) for feature in job)
            return
        asked: dict[timedelta | None, set[str]] = defaultdict(set)
        for feature in job:
            asked[feature.window].add(feature.statistic)
        windows = (
            self._labels(arranged, asked) if first.reads_labels else self._past(arranged, first.of, asked)
        )
        for window, found in zip(asked, windows, strict=True):
            yield from ((f, arranged.in_row_order(found[f.statistic])) for f in job if f.window == window)

    def _past(
        self, timeline: Timeline, of: str | Entity | Feature | None, asked: dict[timedelta | None, set[str]]
    ) -> Iterator[Statistics]:
        if of is None:
            yield from (timeline.of_rows(window, statistics) for window, statistics in asked.items())
            return
        every = set().union(*asked.values())
        values = timeline.arranged(self._values(of)) if every != {"distinct"} else None
        codes = timeline.arranged(self._codes(of)) if "distinct" in every else None
        for window, statistics in asked.items():
            found = timeline.of_values(*values, window, statistics) if values else {}
            if codes and "distinct" in statistics:
                found["distinct"] = timeline.distinct(*codes, window)
            yield found

    def _labels(self, timeline: Timeline, asked: dict[timedelta | None, set[str]]) -> Iterator[Statistics]:
        plan, histories = self.plan, [timeline.labels(*verdict) for verdict in self.verdicts]
        for window in asked:
            found = [within(window and window + plan.delay) for within in histories]
            first, final = found[0], found[-1]
            rate = (final["bad"] + plan.prior * plan.smoothing) / (first["known"] + plan.smoothing)
            yield first | {"bad": final["bad"], "since_bad": final["since_bad"], "bad_rate": rate}

    def _whole_table(self, groups: Groups, of: str | Entity | Feature | None, asked: set[str]) -> Statistics:
        if of is None:
            return groups.of_rows()
        found = groups.of_values(self._values(of, ranked=True), asked) if asked != {"distinct"} else {}
        return found | ({"distinct": groups.distinct(self._codes(of))} if "distinct" in asked else {})

    def _codes(self, of: str | Entity | Feature) -> np.ndarray:
        assert not isinstance(of, Feature)
        return key_codes(self.rows, of.key if isinstance(of, Entity) else [of])

    def _values(self, of: str | Entity | Feature, ranked: bool = False) -> np.ndarray:
        if isinstance(of, Feature):
            return compute(replace(self.plan, features=[of]), self.rows)[of.name].astype(np.float64)
        return _numbers(self.rows[of], ranked)


def _verdicts(rows: pd.DataFrame, time: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each row's label, or -1, and the instant from which later rows see it.

    A row that is reported late has passed for good in the meantime, so then the first verdicts come before the
    final ones.
    """
    label = rows[LABEL].to_numpy(np.float32, na_value=np.nan)
    unknown = np.isnan(label) | rows[KNOWN_AT].isna().to_numpy()
    label, known_at = np.where(unknown, np.float32(-1), label).astype(np.int8), _microseconds(rows[KNOWN_AT])
    verdicts = [(label, known_at)]
    if GOOD_FROM in rows and (late := (rows[GOOD_FROM] < rows[KNOWN_AT]).to_numpy()).any():
        verdicts.insert(
            0, (np.where(late, 0, label), np.where(late, _microseconds(rows[GOOD_FROM]), known_at))
        )
    return [(label, np.maximum(known_at, time + 1)) for label, known_at in verdicts]


def _microseconds(column: pd.Series) -> np.ndarray:
    return np.array(column.to_numpy("datetime64[us]")).view(np.int64)


def _numbers(column: pd.Series, ranked: bool) -> np.ndarray:
    """A column as float64. Times count days. Text is its rank among all values, or else a fixed hash."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return np.where(column.isna(), np.nan, _microseconds(column) / DAY)
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        infinite = np.isinf(values)
        return np.where(infinite, np.nan, values) if infinite.any() else values
    codes, levels = pd.factorize(column)
    texts = as_text(pa.array(levels)).to_pylist()
    # A hash needs no other row, and 24 bits of it fit a float32.
    numbers = np.argsort(np.argsort(texts)) if ranked else [zlib.crc32(text.encode()) >> 8 for text in texts]
    return np.append(numbers, np.nan).take(codes)
