"""Naming several columns at once."""

from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Note, ReportBlock
from risk_pipeline.names import fold, suggestion
from risk_pipeline.selection.shared.options import Groups


def matching(patterns: list[str], columns: list[str]) -> list[str]:
    """The columns that any pattern names. Globs are exact; a plain name may be spelled loosely."""
    names = {fold(pattern) for pattern in patterns}
    return [c for c in columns if fold(c) in names or any(fnmatchcase(c, glob) for glob in patterns)]


def unmatched(patterns: list[str], columns: list[str]) -> list[ReportBlock]:
    """A warning about names that match nothing. It is no error, as an earlier step may have dropped them."""
    strays = [pattern for pattern in patterns if not matching([pattern], columns)]
    if not strays:
        return []
    text = f"No column that reached this step matches {', '.join(strays)}. {suggestion(strays[0], columns)}"
    return [Note(text, warning=True)]


def by_missing_pattern(X: pd.DataFrame) -> list[list[str]]:
    """Groups of columns that are missing on exactly the same rows."""
    groups: dict[bytes, list[str]] = {}
    for name, column in X.items():
        groups.setdefault(np.packbits(column.isna().to_numpy()).tobytes(), []).append(name)
    return list(groups.values())


def grouped(X: pd.DataFrame, groups: Groups) -> tuple[list[list[str]], list[ReportBlock]]:
    """Every column in one group (the first that names it, or its own), and any warning."""
    if groups == "missing_pattern":
        # Complete columns share no pattern worth the name.
        found = [group for group in by_missing_pattern(X) if X[group[0]].hasnans]
        warnings = []
    else:
        found = [matching(patterns, list(X)) for patterns in groups]
        warnings = unmatched([pattern for patterns in groups for pattern in patterns], list(X))
    owner = {name: position for position, group in reversed(list(enumerate(found))) for name in group}
    units: dict[int | str, list[str]] = {}
    for name in X:
        units.setdefault(owner.get(name, name), []).append(name)
    return list(units.values()), warnings


def title(group: list[str]) -> str:
    return ", ".join(group[:3]) + (f" and {len(group) - 3} more" if len(group) > 3 else "")
