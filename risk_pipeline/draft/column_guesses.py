"""What single columns are: the id, the amount, codes and special values."""

from typing import TypeVar

import numpy as np
import pandas as pd

from risk_pipeline.draft import name_hints as hints

Rows = TypeVar("Rows", pd.Series, pd.DataFrame)
SENTINELS = (-99999, -9999, -999, -99, 99, 999, 9999, 99999, 999999, 9999999)


def spread_rows(rows: Rows, most: int = 5000) -> Rows:
    """Evenly spaced rows, for what does not need them all."""
    return rows.iloc[:: 1 + len(rows) // most]


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "if"


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def may_be_code(column: pd.Series) -> bool:
    return is_text(column) or (is_number(column) and (spread_rows(column.dropna()) % 1 == 0).all())


def is_long_number(column: pd.Series) -> bool:
    """Nothing is measured to so many digits, so a value that comes back names the same thing, as an address does."""
    some = spread_rows(column).dropna()
    return column.dtype.kind == "f" and some.abs().median() > 1e8 and (some.round(3) != some).mean() > 0.5


def mostly(column: pd.Series, pattern: str) -> bool:
    some = spread_rows(column, 500).dropna()
    return is_text(column) and len(some) > 0 and some.str.fullmatch(pattern).mean() >= 0.8


def unique_keys(frame: pd.DataFrame) -> list[str]:
    """The columns that tell all rows apart, the best id first.

    Rows that repeat exactly do not count against a key, since a run collapses them.
    """
    found = []
    for name, column in frame.items():
        if not may_be_code(column) or column.hasnans or column[:2000].nunique() < len(column[:2000]) / 2:
            continue
        steps = np.diff(np.sort(spread_rows(column))) if is_number(column) else None
        is_serial = steps is not None and len(column) >= 100 and (steps.sum() < 20 * len(column) or column.min() >= 1e7)
        if hints.is_id(str(name)) or is_serial or (len(column) >= 100 and mostly(column, r"[\w-]+")):
            repeats = frame[:20_000][column[:20_000].duplicated(keep=False)].drop_duplicates()
            if repeats[name].is_unique and frame[column.duplicated(keep=False)].drop_duplicates()[name].is_unique:
                found.append(str(name))

    def merit(name: str) -> tuple[bool, bool, bool]:
        return not is_position(name), not hints.says(name, hints.CLIENT), hints.is_id(name)

    return sorted(found, key=merit, reverse=True)


def is_position(name: str) -> bool:
    """The index that pandas writes, which numbers every file afresh."""
    return hints.says(name, r"^(unnamed \d+|index)$")


def amount_of(frame: pd.DataFrame, by_values: bool) -> str | None:
    """By its name or, `by_values`, as the first of the columns that look most like money."""
    sums = [str(name) for name, column in frame.items() if is_number(column) and (spread_rows(column) < 0).mean() < 0.1]
    sums = [name for name in sums if frame[name].count() > len(frame) / 2]
    others = r"\d$|income|salary|balance|收入"  # a number marks one of a series, such as last month's bill
    if (found := hints.named(sums, hints.MONEY, but=others)) or not by_values:
        return next(iter(found), None)
    plain = hints.named(sums, "", but=f"{others}|{hints.CODE}|{hints.LATITUDE}|{hints.LONGITUDE}")
    likeness = {name: _likeness_to_money(spread_rows(frame[name]).dropna()) for name in plain}
    return max(filter(likeness.get, plain), key=likeness.__getitem__, default=None)


def _likeness_to_money(some: pd.Series) -> int:
    """Amounts are in hundredths and skewed. Skewed whole numbers are more often counts, unless they are large."""
    if some.nunique() < 50 or not np.allclose(some, some.round(2), rtol=1e-6):
        return 0
    in_cents, is_skewed = (some.round(1) != some.round(2)).any(), some.skew() > 0.5
    if hints.says(str(some.name), r"\bvalue\b") or (in_cents and is_skewed):
        return 2
    return int(in_cents or (is_skewed and some.quantile(0.05) >= 5))


def categories_of(frame: pd.DataFrame) -> list[str]:
    numeric = (name for name in hints.named(frame, hints.CODE, but=hints.COUNT) if is_number(frame[name]))
    return [name for name in numeric if may_be_code(frame[name]) and 2 < frame[name].nunique() <= len(frame) / 2]


def special_values_of(frame: pd.DataFrame) -> dict[str, list[int]]:
    """Codes among measures: a few negatives set apart from zero, or a row of nines far from the rest."""
    found = {}
    for name, column in frame.items():
        if not is_number(column) or len(values := np.unique(column.dropna())) < 4:
            continue
        negative = values[values < 0]
        codes = negative if len(negative) <= 3 and (negative % 1 == 0).all() else negative[:0]
        if len(codes) and codes.max() == -1 and len(values) < 20:  # a short scale that runs through zero
            codes = codes[:0]
        rest = np.abs(values[~np.isin(values, [*codes, *SENTINELS])])
        far = [value for value in SENTINELS if value in values and abs(value) > 3 * rest.max(initial=0)]
        if 2 < len(below := values[values < 90]) < len(values) and values[-1] <= 99 and below.max() < 30:
            far += list(values[values >= 90])  # the 96 to 99 of surveys and bureaus
        if common := [int(value) for value in sorted({*codes, *far}) if (column == value).sum() >= 3]:
            found[name] = common
    return found
