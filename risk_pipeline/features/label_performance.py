"""Monthly arrears laid out by account and month on book, which labels, vintage curves and roll rates are read from."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa

from risk_pipeline.core.compiled import together
from risk_pipeline.errors import UserError
from risk_pipeline.features.label_arrears import NO_MONTH, days_past_due, month_numbers, months_of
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
    """Rows that share a key and a month share an account. Rows without a key have the last, which is empty."""

    settings: Performance
    account: np.ndarray  # of each row
    opened: np.ndarray  # each account's month 0, in months since January 1970 if `is_dated`
    observed: np.ndarray  # each account's last month on book that is over
    edges: np.ndarray  # the fewest days past due of each state
    states: np.ndarray  # months on book by accounts: 0 for no record, else 1 + the position in `edges`
    is_dated: bool
    last_month: int | None
    fates: dict[str, int]  # what became of the table's rows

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
        return np.select(list(conditions.values()), list(conditions), GOOD).astype(np.int8)

    @property
    def labels(self) -> np.ndarray:
        """Each row's label."""
        return np.where(self.outcomes <= BAD, self.outcomes, np.nan).astype(np.float32)[self.account]


def book(ours: pa.Table, time: np.ndarray | None, table: pa.Table, label: Label, name: str, clock: Clock) -> Book:
    """`ours` holds each row's key, and the table's first columns hold the same. Its rows may come in any order."""
    settings = label.performance
    assert settings
    theirs = table.select(range(ours.num_columns))
    keys, ((month, is_dated), days) = together(
        lambda: Keys.of(ours, theirs),
        lambda: (
            month_numbers(table[settings.month], settings, name, clock),
            days_past_due(table[settings.days_past_due], settings, name),
        ),
    )
    fates = {"used": 0, "has no key, month or arrears": 0}
    code, places = keys.theirs, None
    if not (whole := (code >= 0) & (month != NO_MONTH) & (days >= 0)).all():
        code, month, days, places = code[whole], month[whole], days[whole], np.flatnonzero(whole)
        fates["has no key, month or arrears"] = len(whole) - len(code)
    first = np.full(keys.count + 1, -NO_MONTH, np.int32)  # each key's first month
    np.minimum.at(first, code, month)

    is_on_book = not is_dated and _counts_months_on_book(month, first, settings)
    if not is_dated and not is_on_book and time is not None:
        zero = _month_zero(month, label, name, clock)
        month, first, is_dated = month + zero, np.where(first == -NO_MONTH, first, first + zero), True
    starts = months_of(clock.local(time)) if time is not None else np.where(is_on_book, 0, first[keys.ours])
    is_ours = np.zeros(keys.count + 1, bool)
    is_ours[keys.ours] = True
    unmatched = np.flatnonzero(~is_ours & (first != -NO_MONTH))
    if len(unmatched) and len(ours):
        example = np.zeros(keys.count, np.int64)
        example[code] = np.arange(len(code)) if places is None else places
        in_our_time = (
            is_dated and time is not None and (first[unmatched] > starts.min() + 1) & (first[unmatched] <= starts.max())
        )
        accounts = int((first != -NO_MONTH).sum())
        refuse_many_unmatched(settings, name, ours, theirs.take(example[unmatched]), int(np.sum(in_our_time)), accounts)

    account, key, opened = _accounts(keys.ours, starts)
    pairs, record = _pairs(key, code, keys.count)
    fates["meets no row"] = len(code) - int(np.count_nonzero(is_ours[code])) if len(unmatched) else 0
    met_month, met_days = month[record], days[record]
    on_book = met_month if is_on_book else met_month - opened[pairs]
    if is_on_book and time is None:  # there is no calendar, so an account's records say how old it is
        last_month, observed = None, np.full(len(key), -1, np.int32)
        np.maximum.at(observed, pairs, on_book)
    else:
        calendar = on_book + opened[pairs] if is_on_book else month
        is_dated = is_dated or is_on_book
        last_month = _last_month(calendar, label, clock, is_dated)
        observed = last_month - opened
        if time is not None and not is_on_book and len(month):
            observed[opened + LATEST_START < month.min()] = -1

    width = int(np.clip(on_book.max(initial=0), settings.window, MOST_MONTHS_ON_BOOK)) + 1
    limit = np.minimum(observed, width - 1)
    if not (counts := (on_book >= 0) & (on_book <= limit[pairs])).all():
        pairs, on_book, met_days = pairs[counts], on_book[counts], met_days[counts]
    fates["used"] = len(pairs) if isinstance(record, slice) else int(np.count_nonzero(np.bincount(record[counts])))
    fates["before the row's month, or not yet over"] = len(table) - sum(fates.values())
    edges = np.unique([*BUCKETS, settings.bad, settings.indeterminate or 0])
    state = np.searchsorted(edges, np.arange(2**15), "right").astype(np.uint8)[met_days]
    states = np.zeros((width, len(key)), np.uint8)
    np.maximum.at(
        states.reshape(-1), on_book.astype(np.int64) * len(key) + pairs, state
    )  # repeats count at their worst
    return Book(settings, account, opened, observed, edges, states, is_dated, last_month, fates)


def _counts_months_on_book(month: np.ndarray, first: np.ndarray, settings: Performance) -> bool:
    """Most accounts then begin at 0 or 1. Other counts number the months of the calendar."""
    if settings.month_zero or not len(month):
        return True
    return bool(month.min() >= 0 and np.mean(first[first != -NO_MONTH] <= 1) > 0.5)


def _month_zero(month: np.ndarray, label: Label, name: str, clock: Clock) -> int:
    if month.max() <= 0 and label.as_of:  # they count back from the month in which the table was taken
        return int(np.datetime64(clock.month_of(clock.instant(label.as_of))).astype(int))
    raise UserError(
        f"label.performance: the months of {name} are counts from {month.min()} to {month.max()}. Say which month 0 "
        "is, as in `month_zero: 2024-06`, or write `month_zero: opening` if they are months on book."
    )


def _accounts(code: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's account; then each account's key and month 0, in the order of the keys."""
    packed = np.where(code < 0, 2**62, (code << 22) + (starts - NO_MONTH))
    distinct, account = np.unique(np.append(packed, 2**62), return_inverse=True)
    return account[:-1], distinct >> 22, ((distinct & (2**22 - 1)) + NO_MONTH).astype(np.int32)


def _pairs(key: np.ndarray, code: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray | slice]:
    """Each account with each record of its key. A customer who has applied twice has two accounts."""
    starts = np.searchsorted(key, np.arange(count + 1))
    sizes = np.diff(starts)
    if (sizes == 1).all():
        return code, slice(None)
    if sizes.max() <= 1:
        account = np.where(sizes, starts[:-1], -1)[code]
        record = np.flatnonzero(account >= 0)
        return (account, slice(None)) if len(record) == len(code) else (account[record], record)
    each = sizes[code]
    record = np.repeat(np.arange(len(code)), each)
    return np.repeat(starts[code] - (each.cumsum() - each), each) + np.arange(len(record)), record


def _last_month(month: np.ndarray, label: Label, clock: Clock, is_dated: bool) -> int:
    """The last month that is over and that the table covers. A few records dated later do not move it."""
    if not len(month):
        return NO_MONTH
    first = int(month.min())
    records = np.bincount(month - first)
    from_there_on = records[::-1].cumsum()[::-1]
    last = first + int(np.flatnonzero(from_there_on >= STRAY * records.max())[-1])
    if not is_dated:
        return last
    ends: list[np.datetime64] = [np.datetime64("now", "us")]
    if label.as_of:  # a month is over on its last day
        ends.append(clock.instant(label.as_of + timedelta(days=1)))
    return min(last, int(np.datetime64(clock.month_of(min(ends))).astype(int)) - 1)
