"""Rows sorted by key and then time, and the statistics of their windows."""

from collections.abc import Callable, Collection
from datetime import timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from risk_pipeline.core.compiled import compiled
from risk_pipeline.core.keys import dense
from risk_pipeline.features import loops

MICROSECOND = timedelta(microseconds=1)
PIECE_ROWS = 2**15
LONG_TIES = 16  # from this mean length on, sorting each group alone beats one sort by two keys
MOMENTS = {"count", "sum", "mean", "deviation", "excess", "ratio"}
Statistics = dict[str, np.ndarray]


class KeyOrder:
    """Rows sorted by a key's codes and then time, and cut between codes into pieces that fit the cache."""

    def __init__(self, codes: np.ndarray, time: np.ndarray, is_wanted: np.ndarray, compile: bool) -> None:
        self.time, self.is_wanted, self.compile = time, is_wanted, compile
        self.sizes = np.bincount(codes, minlength=1)
        wanted = self.sizes if is_wanted.all() else np.bincount(codes[is_wanted], minlength=len(self.sizes))
        self.starts = np.column_stack([np.append(each, 0).cumsum() for each in (self.sizes, wanted)])
        self.order = np.empty_like(codes)
        self.places = self.run(loops.by_key, codes, is_wanted, self.starts, self.order, np.empty_like(codes))
        self.nobody = slice(0, wanted[0])
        cuts = np.searchsorted(self.starts[1:, 0], np.arange(self.sizes[0], len(codes), PIECE_ROWS), "right")
        self.pieces = list(pairwise([*np.unique(cuts).tolist(), len(self.sizes)]))

    def run(self, loop: Callable[..., None], *arrays: Any) -> np.ndarray:
        (compiled(loop) if self.compile else loop)(*arrays)
        return arrays[-1]


class Timeline:
    """The rows of some codes. Statistics come for the wanted ones, which stand at `places` among all wanted rows.

    A row's window is the rows from `low` up to `high`, which is the first row of its own instant.
    """

    def __init__(self, rows: KeyOrder, first_code: int, end_code: int) -> None:
        self._run = rows.run
        self._lows: dict[timedelta | None, np.ndarray] = {}
        within, self.places = map(slice, rows.starts[first_code], rows.starts[end_code])
        self.order = rows.order[within]
        # A row's key is the place of its code's first row.
        self.key = np.repeat(rows.starts[first_code:end_code, 0] - within.start, rows.sizes[first_code:end_code])
        self._padded = np.zeros(len(self.order) + 3, np.int64)
        self.time = rows.time.take(self.order, out=self._padded[:-3], mode="wrap")
        wants_all = self.places.stop - self.places.start == len(self.order)
        self._wanted = slice(None) if wants_all else np.flatnonzero(rows.is_wanted.take(self.order))
        self.at = np.arange(len(self.order))[self._wanted]
        self.now, self._first = self.time[self._wanted], self.key[self._wanted]

    def _first_within(self, length: int) -> np.ndarray:
        return self._run(loops.first_within, self._padded, self._first, self.now, length, np.empty_like(self.at))

    @cached_property
    def high(self) -> np.ndarray:
        return self._first_within(1) if len(self._ties[0]) else self.at

    def low(self, window: timedelta | None) -> np.ndarray:
        if window not in self._lows:
            self._lows[window] = self._first_within(window // MICROSECOND) if window else self._first
        return self._lows[window]

    @cached_property
    def _ties(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that share key and instant with another, and a number for each such group."""
        repeats = np.zeros(len(self.key) + 1, dtype=bool)
        repeats[1:-1] = (self.time[1:] == self.time[:-1]) & (self.key[1:] == self.key[:-1])
        rows = np.flatnonzero(repeats[:-1] | repeats[1:])
        return rows, np.cumsum(~repeats[rows])

    def arranged(self, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A column in key order, with ties by value so that their order is of no account; and own values."""
        values = column.take(self.order)
        rows, group = self._ties
        if not len(rows):
            return values, values[self._wanted]
        own = values[self._wanted].copy()
        if len(rows) > LONG_TIES * group[-1]:  # as with dates and large firms
            firsts, lasts = rows[np.diff(group, prepend=0) != 0], rows[np.diff(group, append=0) != 0]
            for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
                values[first : last + 1].sort()
        else:
            values[rows] = values[rows[np.lexsort((values[rows], group))]]
        return values, own

    def of_rows(self, window: timedelta | None, wanted: Collection[str]) -> Statistics:
        low, high = self.low(window), self.high
        found = {"count": high - low + 1}
        for name, row in (("since", high - 1), ("age", low)):
            if name in wanted:
                found[name] = np.where(high > low, (self.now - self.time.take(row)) / loops.DAY, np.nan)
        return found

    def of_values(
        self, values: np.ndarray, own: np.ndarray, window: timedelta | None, wanted: Collection[str]
    ) -> Statistics:
        low, high, found = self.low(window), self.high, {}
        if not MOMENTS.isdisjoint(wanted):
            clock = self.time, self.now, window // MICROSECOND if window else 0
            tails, out = np.empty(3 * len(values) + 3), np.empty((5, len(own)))
            *totals, usual = self._run(loops.moments, values, own, low, high, *clock, tails, out)
            found = dict(zip(("count", "sum", "mean", "deviation"), totals, strict=True))
            if "excess" in wanted:
                found["excess"] = own - usual
            if "ratio" in wanted:
                found["ratio"] = own / np.where(usual == 0, np.nan, usual)
        for name, sign in (("max", 1), ("min", -1)):
            if name in wanted:
                scratch = np.empty_like(self.order), np.empty(len(own))
                earlier = self._run(loops.greatest, values if sign > 0 else -values, low, high, *scratch)
                found[name] = sign * np.fmax(earlier, sign * own)
        if "last" in wanted or "change" in wanted:
            filled = np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(values))))
            row = filled.take(high - 1)
            found["last"] = np.where((high > low) & (row >= low), values.take(row), np.nan)
            found["change"] = own - found["last"]
        return found

    def distinct(self, codes: np.ndarray, window: timedelta | None) -> np.ndarray:
        codes = dense(codes.take(self.order))
        latest, out = np.full(codes.max(initial=0) + 1, -1), np.empty(len(self.at), dtype=np.float32)
        return self._run(loops.distinct, codes, codes.take(self.at), self.low(window), self.high, latest, out)

    def labels(self, label: np.ndarray, seen_from: np.ndarray) -> Callable[[timedelta | None], Statistics]:
        """A function that gives label history among the rows within a span of each wanted row."""
        label, seen_from = label.take(self.order), seen_from.take(self.order)
        in_order = ((seen_from[1:] >= seen_from[:-1]) | (self.key[1:] != self.key[:-1])).all()
        arrivals = np.arange(len(label)) if in_order else np.lexsort((seen_from, self.key))

        def within(span: timedelta | None) -> Statistics:
            rows, out = (self.key, self.time, label, seen_from), np.empty((4, len(self.at)), dtype=np.float32)
            self._run(loops.known_labels, *rows, arrivals, self.at, self.low(span), out)
            return dict(zip(("known", "bad", "since_bad", "since_good"), out, strict=True))

        return within
