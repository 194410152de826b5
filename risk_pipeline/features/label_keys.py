"""Matching the keys of a label table with those of the rows, and refusing a table that misses too many."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.core.keys import key_codes, shown
from risk_pipeline.core.types import as_text
from risk_pipeline.errors import UserError
from risk_pipeline.features.joins import comparable
from risk_pipeline.workflow.sections.label import Performance, Reports

A_FEW = 5  # so many keys may always miss
MOST_MISSPELT = 0.01
MOST_UNEXPLAINED = 0.1
MOST_UNMATCHED = 1 / 3


@dataclass(frozen=True)
class Keys:
    """Codes that are equal where keys are, from 0 up to `count`. A missing key has -1."""

    ours: np.ndarray
    theirs: np.ndarray
    count: int

    @classmethod
    def of(cls, ours: pa.Table, theirs: pa.Table) -> "Keys":
        are_whole = [column.type for column in (*ours.columns, *theirs.columns)] == [pa.int64()] * 2
        if are_whole and len(theirs) and not theirs[0].null_count:  # whole numbers that lie close need no hashing
            numbers, own = theirs[0].to_numpy(), ours[0].drop_null().to_numpy()
            low, high = int(own.min(initial=numbers.min())), int(own.max(initial=numbers.max()))
            if high - low < 2 * len(ours):
                return cls(pc.subtract(ours[0], low).fill_null(-1).to_numpy(), numbers - low, high - low + 1)
        codes = key_codes(pa.concat_tables(comparable(ours, theirs)))
        return cls(codes[: len(ours)], codes[len(ours) :], int(codes.max(initial=-1)) + 1)

    def our_rows(self) -> np.ndarray:
        """For each of their rows, the position of a row of ours that has its key, or -1."""
        position = np.full(self.count + 1, -1)
        position[self.ours] = np.arange(len(self.ours))
        position[-1] = -1
        return position[self.theirs]


def _loosely(keys: pa.Table) -> pa.Table:
    """Without letter case, punctuation and leading zeros."""
    bare = (pc.replace_substring_regex(pc.utf8_lower(as_text(each)), r"[^\pL\pN]", "") for each in keys.columns)
    return pa.table([pc.utf8_ltrim(each, "0") for each in bare], keys.column_names)


def refuse_many_unmatched(
    table: Reports | Performance,
    name: str,
    ours: pa.Table,
    unmatched: pa.Table,
    matched: int,
    may_be_ours: int,
    must_be_ours: int,
) -> None:
    """`unmatched` holds the table's keys that meet no row, and `matched` counts the others.

    A table may reach further back or forward than our rows do. Going by their times, so many of the unmatched keys
    may belong to our rows, and so many of those must.
    """
    total, in_our_time = matched + len(unmatched), matched + may_be_ours
    if len(unmatched) <= A_FEW and (matched or not may_be_ours):
        return
    if table.max_unmatched is not None and len(unmatched) <= table.max_unmatched * total:
        return
    twins = Keys.of(_loosely(ours), _loosely(unmatched)).our_rows()
    misspelt = np.flatnonzero(twins >= 0)
    start = f"{table.where}: {len(unmatched):,} of the {total:,} keys in {name} meet no row, and would label nothing."
    allowance = f"add `max_unmatched: {min(1.0, np.floor(20 * len(unmatched) / total + 1) / 20):g}` to the table"
    if len(misspelt) > max(A_FEW, MOST_MISSPELT * in_our_time):
        raise UserError(
            f"{start} {len(misspelt):,} are only spelled differently: it has {shown(unmatched, misspelt[0])} where "
            f"the rows have {shown(ours, twins[misspelt[0]])}. Spell them alike or, if they do differ, {allowance}."
        )
    if (
        must_be_ours > max(A_FEW, MOST_UNEXPLAINED * in_our_time)
        or may_be_ours > max(A_FEW if matched else 0, MOST_UNMATCHED * in_our_time)
        or table.max_unmatched is not None
    ):
        raise UserError(
            f"{start} One is {shown(unmatched, len(unmatched) // 2)}, and the rows have keys such as {shown(ours, 0)}. "
            f"Check `key`. If it rightly covers other rows too, {allowance}."
        )
