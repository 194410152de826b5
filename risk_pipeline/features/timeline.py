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
from risk_pipeline.features.arrays import LabelChanges

MICROSECOND = timedelta(microseconds=1)
PIECE_ROWS = 2**15
SPARE = np.zeros(3, np.int64)  # the rows that `loops.first_within` may read past the end
LONG_TIES = 16  # from this mean length on, sorting each group alone beats one sort by two keys
MOMENTS = {"count", "sum", "mean", "deviation", "excess", "ratio", "trend"}
Statistics = dict[str, np.ndarray]


class KeyOrder:
    """Rows sorted by a key's codes and then time, and cut between codes into pieces that fit the cache.

    The rows of each code must come in time order. Two orders that share their codes need the same `code_count`.
    """

    def __init__(
        self, codes: np.ndarray, time: np.ndarray, is_wanted: np.ndarray, compile: bool, code_count: int = 1
    ) -> None:
        self.time, self.is_wanted, self.compile = time, is_wanted, compile
        self.sizes = np.bincount(codes, minlength=code_count)
        wanted = self.sizes if is_wanted.all() else np.bincount(codes[is_wanted], minlength=len(self.sizes))
        self.starts = np.zeros((len(wanted) + 1, 2), np.int64)
        self.starts[:-1, 0], self.starts[:-1, 1] = self.sizes, wanted
        self.starts.cumsum(0, out=self.starts)
        self.order = np.empty_like(codes)
        self.places = self.run(loops.by_key, codes, is_wanted, self.starts, self.order, np.empty_like(codes))
        self.nobody = slice(0, wanted[0])

    @cached_property
    def pieces(self) -> list[tuple[int, int]]:
        if len(self.order) <= PIECE_ROWS and self.sizes[0] < len(self.order):
            return [(1, len(self.sizes))]
        cuts = np.searchsorted(self.starts[1:, 0], np.arange(self.sizes[0], len(self.order), PIECE_ROWS), "right")
        return list(pairwise([*np.unique(cuts).tolist(), len(self.sizes)]))

    def run(self, loop: Callable[..., None], *arrays: Any) -> np.ndarray:
        (compiled(loop) if self.compile else loop)(*arrays)
        return arrays[-1]


class Timeline:
    """The rows of some codes, and the windows that the wanted rows of `asking` have on them.

    Those are the rows `asked`, which stand at `places` among all wanted rows. By default rows ask about their own
    key. They may also ask about another role, a filtered set or another table, and `is_among` then marks those that
    are among the rows that they ask about. A window runs from `low` up to `high`, the first row that is not earlier.
    """

    def __init__(
        self,
        rows: KeyOrder,
        first_code: int,
        end_code: int,
        asking: KeyOrder | None = None,
        is_among: np.ndarray | None = None,
    ) -> None:
        self._run = rows.run
        self._lows: dict[timedelta | None, np.ndarray] = {}
        edges = rows.starts[first_code : end_code + 1, 0] - rows.starts[first_code, 0]
        self.order = rows.order[rows.starts[first_code, 0] : rows.starts[end_code, 0]]
        self.key = edges[:-1].repeat(rows.sizes[first_code:end_code])  # the place of its code's first row
        self._padded = np.zeros(len(self.order) + 3, np.int64)
        self.time = rows.time.take(self.order, out=self._padded[:-3], mode="wrap")
        self._asks_others, asking = asking is not None, asking or rows
        within, self.places = map(slice, asking.starts[first_code].tolist(), asking.starts[end_code].tolist())
        wants_all = self.places.stop - self.places.start == within.stop - within.start
        wanted: Any = slice(None) if wants_all else asking.is_wanted.take(asking.order[within]).nonzero()[0]
        self.asked, self._wanted = asking.order[within][wanted], wanted
        self._is_among: Any = True if is_among is None else is_among.take(self.asked)
        if self._asks_others:
            self._code = np.repeat(np.arange(end_code - first_code), asking.sizes[first_code:end_code])[wanted]
            self.now, self._first, self._end = asking.time.take(self.asked), edges[self._code], edges[self._code + 1]
        else:
            self.now, self._first, self._end = self.time[wanted], self.key[wanted], np.arange(len(self.key))[wanted]
            self._code = self._first

    def _first_within(self, padded: np.ndarray, first: np.ndarray, end: np.ndarray, length: int) -> np.ndarray:
        return self._run(loops.first_within, padded, first, end, self.now, length, np.empty_like(first))

    @cached_property
    def high(self) -> np.ndarray:
        return self.low(MICROSECOND) if self._asks_others or len(self._ties[0]) else self._end

    def low(self, window: timedelta | None) -> np.ndarray:
        if window and window not in self._lows:
            self._lows[window] = self._first_within(self._padded, self._first, self._end, window // MICROSECOND)
        return self._lows[window] if window else self._first

    @cached_property
    def _ties(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that share key and instant with another, and a number for each such group."""
        repeats = np.zeros(len(self.key) + 1, dtype=bool)
        repeats[1:-1] = (self.time[1:] == self.time[:-1]) & (self.key[1:] == self.key[:-1])
        rows = (repeats[:-1] | repeats[1:]).nonzero()[0]
        return rows, (~repeats[rows]).cumsum()

    def arranged(self, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A column in key order, with ties by value so that their order is of no account; and own values."""
        values = column.take(self.order)
        rows, group = self._ties
        own = column.take(self.asked) if self._asks_others or len(rows) else values[self._wanted]
        if len(rows) and len(rows) > LONG_TIES * group[-1]:  # as with dates and large firms
            firsts, lasts = rows[np.diff(group, prepend=0) != 0], rows[np.diff(group, append=0) != 0]
            for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
                values[first : last + 1].sort()
        elif len(rows):
            values[rows] = values[rows[np.lexsort((values[rows], group))]]
        return values, own

    def of_rows(self, window: timedelta | None, wanted: Collection[str]) -> Statistics:
        low, high = self.low(window), self.high
        found = {"count": high - low + self._is_among}
        for name, row in (("since", high - 1), ("age", low)):
            if name in wanted:
                found[name] = np.where(high > low, (self.now - self._padded.take(row)) / loops.DAY, np.nan)
        return found

    def _moments(self, values: np.ndarray, own: np.ndarray, window: timedelta | None) -> np.ndarray:
        clock = self._code, self.time, self.now, window // MICROSECOND if window else 0
        tails, out = np.empty(3 * len(values) + 3), np.empty((5, len(own)))
        return self._run(loops.moments, values, own, self.low(window), self.high, *clock, tails, out)

    def of_values(
        self, values: np.ndarray, own: np.ndarray, window: timedelta | None, wanted: Collection[str]
    ) -> Statistics:
        low, high, found = self.low(window), self.high, {}
        counted = own if self._is_among is True else np.where(self._is_among, own, np.nan)
        if not MOMENTS.isdisjoint(wanted):
            *totals, usual = self._moments(values, counted, window)
            found = dict(zip(("count", "sum", "mean", "deviation"), totals, strict=True))
            if "excess" in wanted:
                found["excess"] = own - usual
            if "ratio" in wanted:
                found["ratio"] = own / np.where(usual == 0, np.nan, usual)
        if "trend" in wanted:
            found["trend"] = self._slope(values, counted, window, found["deviation"])
        for name, sign in (("max", 1), ("min", -1)):
            if name in wanted:
                scratch = np.empty_like(self.order), np.empty(len(own))
                earlier = self._run(loops.greatest, values if sign > 0 else -values, low, high, *scratch)
                found[name] = sign * np.fmax(earlier, sign * counted)
        if "last" in wanted or "change" in wanted:
            found["last"] = np.append(values, np.nan).take(self.last_with(~np.isnan(values), window))
            found["change"] = own - found["last"]
        return found

    def last_with(self, is_marked: np.ndarray, window: timedelta | None) -> np.ndarray:
        """The place of the last marked row in each window, or -1."""
        row = np.maximum.accumulate(np.append(-1, np.where(is_marked, np.arange(len(is_marked)), -1))).take(self.high)
        return np.where(row >= self.low(window), row, -1)

    def _slope(self, values: np.ndarray, own: np.ndarray, window: timedelta | None, spread: np.ndarray) -> np.ndarray:
        """The least-squares change a day. The variances of a sum and of a difference give the covariance."""
        days, today = self.time / loops.DAY, self.now / loops.DAY
        plus, minus, of_days = (
            self._moments(days + sign * values, today + sign * own, window)[3] ** 2 for sign in (1, -1, 0)
        )
        return (plus - minus) * (spread > 0) / (4 * np.where(of_days > 0, of_days, np.nan))

    def distinct(self, codes: np.ndarray, window: timedelta | None, own: np.ndarray | None = None) -> np.ndarray:
        """`own` holds the asked rows' codes, if they are not rows of `codes`."""
        if self._asks_others:
            own = codes.take(self.asked) * self._is_among if own is None else own
            codes, own = np.split(dense(np.append(codes.take(self.order), own)), [len(self.order)])
        else:
            codes = dense(codes.take(self.order))
            own = codes[self._wanted]
        latest, out = np.full(len(codes) + len(own) + 1, -1), np.empty(len(own), dtype=np.float32)
        return self._run(loops.distinct, codes, own, self.low(window), self.high, latest, out)

    def labels(self, changes: LabelChanges) -> Callable[[timedelta | None], Statistics]:
        """A function that gives label history among the rows within a span of each asked row."""
        changed, taken, first, end = np.arange(len(self.order)), self.order, self._first, self._end
        if changes.starts is not None:
            starts = changes.starts.take(self.order)
            sizes = changes.starts.take(self.order + 1) - starts
            before = np.append(0, sizes.cumsum())
            taken = np.repeat(starts - before[:-1], sizes) + np.arange(before[-1])
            changed, first, end = np.repeat(changed, sizes), before[first], before[end]
        at, verdict = changes.at.take(taken), changes.verdict.take(taken)
        key = self.key.take(changed)
        if not ((at[1:] >= at[:-1]) | (key[1:] != key[:-1])).all():
            arrivals = np.lexsort((at, key))
            changed, at, verdict = changed[arrivals], at[arrivals], verdict[arrivals]
        arrived = self._first_within(np.concatenate([at, SPARE]), first, end, 0)

        def within(span: timedelta | None) -> Statistics:
            state, out = np.full(len(self.order), -1, np.int8), np.empty((4, len(self.now)), dtype=np.float32)
            self._run(loops.known_labels, changed, verdict, arrived, self.low(span), self.time, self.now, state, out)
            return dict(zip(("known", "bad", "since_bad", "since_good"), out, strict=True))

        return within
