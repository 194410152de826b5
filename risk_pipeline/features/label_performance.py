"""Monthly arrears laid out by account and month on book, which labels, vintage curves and roll rates are read from."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from risk_pipeline.core.compiled import together
from risk_pipeline.errors import UserError
from risk_pipeline.features.label_arrears import MOST_DAYS, NO_MONTH, PIECE, days_past_due, month_numbers, months_of
from risk_pipeline.features.label_keys import Keys, refuse_many_unmatched
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.workflow.sections.label import Label, Performance

OUTCOMES = ("good", "bad", "indeterminate", "outcome window not over", "no performance in the window")
GOOD, BAD, INDETERMINATE, IMMATURE, NO_PERFORMANCE = range(len(OUTCOMES))
BUCKETS = (0, 1, 30, 60, 90, 120, 150, 180)  # the fewest days past due of each
MOST_MONTHS_ON_BOOK = 120
STRAY = 0.01  # the months at the table's end count only once they hold this share of its busiest month's records
LATEST_START = 3  # a table that begins more months than this after an account did may have missed its arrears


@dataclass(frozen=True)
class Book:
    """Rows that share a key and a month share an account. Accounts stand in the order of their months."""

    settings: Performance
    account: np.ndarray  # of each row
    opened: np.ndarray  # each account's month 0, in months since January 1970 if `is_dated`
    observed: np.ndarray  # each account's last month on book that is over
    edges: np.ndarray  # the fewest days past due of each state
    states: np.ndarray  # months on book by accounts: 0 for no record, else 1 + the position in `edges`
    is_dated: bool
    last_month: int | None
    fates: dict[str, int]  # what became of the table's rows
    missing_months: list[int]  # single months without any record

    def state_of(self, days: int) -> int:
        return int(np.searchsorted(self.edges, days)) + 1

    @cached_property
    def outcomes(self) -> np.ndarray:
        """Each account's position in OUTCOMES."""
        settings = self.settings
        worst = self.states[: settings.window + 1].max(axis=0)
        conditions = {
            NO_PERFORMANCE: worst == 0,
            IMMATURE: self.observed < settings.window,
            BAD: worst >= self.state_of(settings.bad),
            INDETERMINATE: worst >= self.state_of(settings.indeterminate or settings.bad),
        }
        return np.select(list(conditions.values()), np.array(list(conditions), np.int8), np.int8(GOOD))

    @property
    def labels(self) -> np.ndarray:
        """Each row's label."""
        return np.where(self.outcomes <= BAD, self.outcomes, np.nan).astype(np.float32)[self.account]


@dataclass(frozen=True)
class _Records:
    """The performance table as a grid, with a line for each month that occurs in it and a column for each key."""

    months: np.ndarray  # rising
    states: np.ndarray

    @classmethod
    def of(cls, keys: Keys, month: np.ndarray, days: np.ndarray, edges: np.ndarray) -> "_Records":
        """A record that is repeated counts at its worst."""
        first = int(month.min()) if len(month) else 0
        occurs = np.zeros(int(month.max(initial=first)) - first + 1, bool)
        pieces = [slice(start, start + PIECE) for start in range(0, len(month), PIECE)]
        for piece in pieces:
            occurs[(month[piece] - first).astype(np.intp)] = True
        line_starts, width = (occurs.cumsum() - 1) * (keys.count + 1), keys.count + 1
        state = np.searchsorted(edges, np.arange(MOST_DAYS + 1), "right").astype(np.uint8)
        states = np.zeros(occurs.sum() * width, np.uint8)
        for piece in pieces:
            np.maximum.at(states, line_starts.take(month[piece] - first) + keys.theirs[piece], state.take(days[piece]))
        return cls(np.flatnonzero(occurs) + first, states.reshape(-1, width))

    @cached_property
    def first_months(self) -> np.ndarray:
        """Of each key, or NO_MONTH."""
        first = np.full(self.states.shape[1], NO_MONTH)
        for month, line in zip(self.months[::-1], self.states[::-1], strict=True):
            np.copyto(first, month, where=line > 0)
        return first

    @property
    def count_months_on_book(self) -> bool:
        """Most accounts then begin at 0 or 1. Other counts number the months of the calendar."""
        first = self.first_months[self.first_months != NO_MONTH]
        return bool(first.min() >= 0 and np.mean(first <= 1) > 0.5)


def book(ours: pa.Table, time: np.ndarray | None, table: pa.Table, label: Label, name: str, clock: Clock) -> Book:
    """`ours` holds each row's key, and the table's first columns hold the same. Its rows may come in any order."""
    settings = label.performance
    assert settings
    theirs = table.select(range(ours.num_columns))
    (month, is_dated), keys, days = together(
        lambda: month_numbers(table[settings.month], settings, name, clock),
        lambda: Keys.of(ours, theirs),
        lambda: days_past_due(table[settings.days_past_due], settings, name),
    )
    if len(table) and (keys.theirs.min() < 0 or month.min() == NO_MONTH or days.min() < 0):
        whole = (keys.theirs >= 0) & (month != NO_MONTH) & (days >= 0)
        theirs, keys, month, days = (
            theirs.filter(whole),
            replace(keys, theirs=keys.theirs[whole]),
            month[whole],
            days[whole],
        )
    # The highest of the user's own buckets has no upper end.
    highest = max(filter(None, settings.buckets.values()), default=0) if settings.buckets else MOST_DAYS
    usual = [low for low in BUCKETS if low <= max(highest, days.max(initial=1))]
    edges = np.unique([*usual, settings.bad, settings.indeterminate or 0])
    records = _Records.of(keys, month, days, edges)

    is_on_book = not is_dated and len(month) > 0 and (bool(settings.month_zero) or records.count_months_on_book)
    if time is not None and not (is_dated or is_on_book) and len(month):
        records = replace(records, months=records.months + _month_zero(records.months, label, name, clock))
    if time is not None:
        starts, is_dated = months_of(clock.local(time)), True
    else:
        starts = np.zeros(len(ours), int) if is_on_book else records.first_months[keys.ours]
    unmatched = _unmatched(keys, records, ours, theirs, settings, name, None if time is None or is_on_book else starts)
    fates = {
        "used": len(month) - unmatched,
        "meets no row": unmatched,
        "has no key, month or arrears": len(table) - len(month),
    }

    account, key, opened = _accounts(keys, starts)
    states, covered = _by_month_on_book(records, key, opened, settings.window, is_on_book)
    last_month = None
    if is_on_book and time is None:  # there is no calendar, so an account's records say how old it is
        observed = len(states) - 1 - (states[::-1] > 0).argmax(axis=0)
    else:
        last_month = _last_month(covered, label, clock, is_dated)
        observed = last_month - opened
        if time is not None and not is_on_book and covered:
            observed[opened + LATEST_START < min(covered)] = -1
        for own in _cohorts(opened):
            states[max(observed[own.start] + 1, 0) :, own] = 0
    missing = (
        [] if is_on_book else [each + 1 for each in sorted(covered) if each + 1 not in covered and each + 2 in covered]
    )
    return Book(settings, account, opened, observed, edges, states, is_dated, last_month, fates, missing)


def _unmatched(
    keys: Keys,
    records: _Records,
    ours: pa.Table,
    theirs: pa.Table,
    settings: Performance,
    name: str,
    starts: np.ndarray | None,
) -> int:
    """How many records meet no row. With the rows' months, an account that began outside them is no surprise."""
    has_records: np.ndarray = records.states.max(axis=0, initial=0) > 0
    is_lost = has_records.copy()
    is_lost[keys.ours] = False
    if not is_lost.any():
        return 0
    lost = np.flatnonzero(is_lost[keys.theirs])
    examples, first = lost[np.unique(keys.theirs[lost], return_index=True)[1]], records.first_months[is_lost]
    if len(ours):
        must = 0 if starts is None else int(((first > starts.min() + 1) & (first <= starts.max())).sum())
        matched, may = int(has_records.sum()) - len(first), len(first) if starts is None else must
        refuse_many_unmatched(settings, name, ours, theirs.take(examples), matched, may, must)
    return len(lost)


def _month_zero(month: np.ndarray, label: Label, name: str, clock: Clock) -> int:
    if month.max() <= 0 and label.as_of:  # they count back from the month in which the table was taken
        return int(np.datetime64(clock.month_of(clock.instant(label.as_of))).astype(int))
    raise UserError(
        f"label.performance: the months of {name} are counts from {month.min()} to {month.max()}. Say which month 0 "
        "is, as in `month_zero: 2024-06`, or write `month_zero: opening` if they are months on book."
    )


def _accounts(keys: Keys, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's account; then each account's key and month 0, in the order of those months."""
    width = keys.count + 1
    packed = starts.astype(np.int64) * width + np.where(keys.ours < 0, keys.count, keys.ours)
    if (packed[1:] > packed[:-1]).all():
        return np.arange(len(packed)), packed % width, starts
    distinct, account = np.unique(packed, return_inverse=True)
    return account, distinct % width, distinct // width


def _cohorts(opened: np.ndarray) -> list[slice]:
    ends = [0, *(np.flatnonzero(np.diff(opened)) + 1).tolist(), len(opened)]
    return [slice(*pair) for pair in pairwise(ends)] if len(opened) else []


def _by_month_on_book(
    records: _Records, key: np.ndarray, opened: np.ndarray, window: int, is_on_book: bool
) -> tuple[np.ndarray, Counter[int]]:
    """The accounts' states, and how many records each month of the calendar has."""
    oldest = 0 if is_on_book else opened[opened != NO_MONTH].min(initial=-NO_MONTH)
    ages = int(np.clip(records.months.max(initial=NO_MONTH) - oldest, window, MOST_MONTHS_ON_BOOK)) + 1
    states, covered = np.zeros((ages, len(key)), np.uint8), Counter[int]()
    for own in _cohorts(opened):
        start = int(opened[own.start])
        for age, line in zip((records.months - (0 if is_on_book else start)).tolist(), records.states, strict=True):
            if 0 <= age < ages:
                line.take(key[own], out=states[age, own], mode="wrap")
                covered[start + age] += int(np.count_nonzero(states[age, own])) if is_on_book else 0
    if not is_on_book:
        covered = Counter(dict(zip(records.months.tolist(), map(np.count_nonzero, records.states), strict=True)))
    return states, +covered


def _last_month(covered: Counter[int], label: Label, clock: Clock, is_dated: bool) -> int:
    """The last month that is over and that the table covers. A few records dated later do not move it."""
    if not covered:
        return NO_MONTH
    months = sorted(covered, reverse=True)
    from_there_on = np.cumsum([covered[month] for month in months])
    last = months[int(np.argmax(from_there_on >= STRAY * max(covered.values())))]
    if not is_dated:
        return last
    ends: list[np.datetime64] = [np.datetime64("now", "us")]
    if label.as_of:  # a month is over on its last day
        ends.append(clock.instant(label.as_of + timedelta(days=1)))
    return min(last, int(np.datetime64(clock.month_of(min(ends))).astype(int)) - 1)
