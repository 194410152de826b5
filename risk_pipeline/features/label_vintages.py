"""Vintage curves and roll rates: the counts that a lender chooses the outcome window and the threshold of bad by."""

from itertools import pairwise

import numpy as np
import pandas as pd

from risk_pipeline.features.label_performance import Book

CLOSED = "no record"


def vintages(book: Book, accounts: np.ndarray, days: int) -> pd.DataFrame:
    """For each month of opening and month on book that is over: its accounts, and those that had reached `days`.

    `accounts` is a mask. One that has closed stays in the count, and one that has no record at all is left out.
    """
    states, width = book.states, len(book.states)
    accounts = accounts & states.any(axis=0)
    first_bad, is_late = np.full(states.shape[1], width), states.max(axis=0) >= book.state_of(days)
    first_bad[is_late] = (states[:, is_late] >= book.state_of(days)).argmax(axis=0)
    begins = np.diff(book.opened[accounts], prepend=2**30) != 0
    opened, cohort = book.opened[accounts][begins], begins.cumsum() - 1
    end = np.minimum(book.observed[accounts] + 1, width)

    def up_to_each_month(months: np.ndarray, among: np.ndarray | slice) -> np.ndarray:
        cells = np.bincount(cohort[among] * (width + 1) + months[among], minlength=len(opened) * (width + 1))
        return cells.reshape(-1, width + 1).cumsum(axis=1)[:, :width]

    is_bad = is_late[accounts]
    observed = np.bincount(cohort)[:, None] - up_to_each_month(end, slice(None))
    bad = up_to_each_month(first_bad[accounts], is_bad) - up_to_each_month(end, is_bad)
    row, month_on_book = np.nonzero(observed)
    counts = {"accounts": observed[row, month_on_book], "bad": bad[row, month_on_book]}
    return pd.DataFrame({"opened": opened[row], "month on book": month_on_book, **counts})


def bucket_names(book: Book) -> list[str]:
    edges = book.edges.tolist()
    return ["current", *(f"{low}-{high - 1} days" for low, high in pairwise(edges[1:])), f"{edges[-1]}+ days"]


def roll_counts(book: Book, accounts: np.ndarray) -> pd.DataFrame:
    """How often an account went from one bucket (the rows) to another in the next month (the columns)."""
    size = len(book.edges) + 1
    counts, observed = np.zeros(size * size, np.int64), np.clip(book.observed, 0, len(book.states)).astype(np.uint8)
    for month, (before, after) in enumerate(pairwise(book.states)):
        moves = (before * np.uint8(size) + after) * (accounts & (observed > month))
        stays_current = moves == size + 1  # which nearly all do, and a mask is much faster to count
        counts += np.bincount(moves[(moves > 0) ^ stays_current], minlength=size * size)
        counts[size + 1] += np.count_nonzero(stays_current)
    names = bucket_names(book)
    return pd.DataFrame(counts.reshape(size, size)[1:], names, [CLOSED, *names])[[*names, CLOSED]]


def later_outcomes(book: Book, accounts: np.ndarray, months: int) -> pd.DataFrame:
    """Of the accounts that first reached each bucket, how many were bad, and how many current, so many months on."""
    states, records = book.states, []
    for state, name in enumerate(bucket_names(book)[1:], 2):
        reached = np.flatnonzero(accounts & (states.max(axis=0) >= state))
        later = (states[:, reached] >= state).argmax(axis=0) + months
        seen = later <= np.minimum(book.observed[reached], len(states) - 1)
        reached, later = reached[seen], later[seen]
        # An account that has closed by then keeps its last state.
        recorded = np.where(states[:, reached] > 0, np.arange(len(states))[:, None], 0)
        last = states[np.maximum.accumulate(recorded, axis=0)[later, np.arange(len(reached))], reached]
        records.append(
            (name, len(reached), int((last >= book.state_of(book.settings.bad)).sum()), int((last == 1).sum()))
        )
    return pd.DataFrame(records, columns=["bucket", "accounts", "bad", "current"])
