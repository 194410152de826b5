"""How further files meet the main one: their keys, their dates, and what to take from them."""

from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise, permutations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.types import as_text
from risk_pipeline.draft import name_hints as hints
from risk_pipeline.draft.column_guesses import is_number, is_text, may_be_code, mostly, spread_rows
from risk_pipeline.draft.derived_guesses import IP_ADDRESS
from risk_pipeline.draft.draft_text import sql_name
from risk_pipeline.draft.given_files import File
from risk_pipeline.draft.time_guess import TimeGuess, times_in
from risk_pipeline.features.joins import on_a_scale
from risk_pipeline.names import fold
from risk_pipeline.workflow.values import format_duration

MOST_MEASURES, MOST_CODES, MOST_SUBSETS = 12, 4, 4
MOST_DIVIDED, MOST_RATIOS = 8, 3
MOST_CHILD_ROWS, LEAST_OVERLAP = 500_000, 0.3
LADDER = [timedelta(days=days) for days in (1, 7, 30, 90, 365)]
CLEAR = 2.5  # standard errors
FIXED_DATES = r"\b(birth\w*|dob|expir\w+|matur\w+)\b"  # they say nothing of when a row was written


@dataclass(frozen=True)
class JoinGuess:
    why: str
    settings: dict[str, Any] = field(default_factory=dict)
    off: bool = False  # it is only suggested, since it may well leak
    columns: pd.DataFrame | None = None  # what it adds to each row, where it takes a single one


def join_of(rows: pd.DataFrame, id: str | None, times: pd.Series | None, y: pd.Series, file: File) -> JoinGuess | None:
    """`rows` are the main table's, with what earlier joins add, and `y` has the labels that may be looked at."""
    if by_range := _by_range(rows, file, times is not None):
        return by_range
    if not (keys := _shared_key(rows, file.frame, file.name)):
        return None
    ours, theirs, share = keys
    other = file.frame.assign(**{theirs: _as_keys(file.frame[theirs])}).dropna(subset=theirs)
    dated = None if times is None else _known_from(other.drop(columns=theirs), times)
    settings: dict[str, Any] = {"table": file.key(), "key": ours} | (
        {"their_key": theirs} if fold(ours) != fold(theirs) else {}
    )
    why = f"{file.name}: {share:.0%} of the rows find their {ours} in it."
    is_single = other[theirs].is_unique or other.drop_duplicates()[theirs].is_unique
    if dated and not (is_single and ours == id):
        settings |= {"table": file.key(dated.date_format), "as_of": dated.column}
        why += f" CHECK that a row of it is wholly known from its {dated.column} on."
    elif times is not None and not (is_single and ours == id):
        settings["static"] = True
        why += " It has no date, so CHECK that its facts were there before the rows were scored."
    elif times is None:
        why += " CHECK that it holds nothing from after the rows were scored."
    if is_single:
        added = other.drop_duplicates(theirs).set_index(theirs).reindex(_as_keys(rows[ours])).set_axis(rows.index)
        added = added[[name for name in added if fold(name) not in map(fold, rows) and name != settings.get("as_of")]]
        return JoinGuess(why, settings, columns=added)
    ours_at = pd.DataFrame(
        {"key": _as_keys(rows[ours][y.index]), "at": None if times is None else times[y.index], "y": y}
    )
    settings |= _summaries(other, theirs, dated, ours_at)
    if off := "static" in settings and ours != id:
        why += " It is left out until you have, since such a table often holds what followed."
    return JoinGuess(why, settings, off)


def _as_keys(column: pd.Series) -> pd.Series:
    return as_text(pa.array(column, from_pandas=True)).to_pandas().set_axis(column.index)


def _shared_key(rows: pd.DataFrame, other: pd.DataFrame, table: str) -> tuple[str, str, float] | None:
    """Our column and theirs that hold the same values, and the share of our rows that meet."""

    def distinct(frame: pd.DataFrame) -> dict[str, pd.Index]:
        varied = (n for n in frame if may_be_code(frame[n]) and spread_rows(frame[n]).nunique() >= 3)
        return {name: pd.Index(frame[name].dropna().unique()) for name in varied}

    def merit(ours: str, theirs: str) -> float:
        a, b = our_values[ours], their_values[theirs]
        is_named = fold(ours) in (fold(theirs), fold(f"{table}{theirs}"), fold(f"{table.removesuffix('s')}{theirs}"))
        is_key = (
            hints.is_id(ours)
            or hints.is_id(theirs)
            or is_text(rows[ours])
            or len(b) == len(other)
            or len(a) == len(rows)
        )
        if (a.dtype.kind in "if") != (b.dtype.kind in "if"):
            a, b = (pd.Index(_as_keys(each.to_series())) if is_named else each[:0] for each in (a, b))
        if not is_key or not len(a) or not (shared := b.get_indexer(a[:: 1 + len(a) // 2000]) >= 0).any():
            return 0
        of_ours, of_theirs = shared.mean(), min(1, shared.mean() * len(a) / len(b))
        # Whole numbers that count up from 1 overlap by chance, so without a common name both sides must be covered.
        by_chance = b.dtype.kind in "if" and b.max() - b.min() < 20 * len(b)
        overlap = min(of_ours, of_theirs) if by_chance and not is_named else max(of_ours, of_theirs)
        is_fine = len(b) >= 20 or len(b) == len(other)
        return (overlap + is_named / 2) * np.log(1 + len(a) * of_ours) * (overlap >= LEAST_OVERLAP and is_fine)

    our_values, their_values = distinct(rows), distinct(other)
    merits = {(ours, theirs): merit(ours, theirs) for ours in our_values for theirs in their_values}
    if not any(merits.values()):
        return None
    ours, theirs = max(merits, key=merits.__getitem__)
    met = _as_keys(spread_rows(rows[ours])).isin(_as_keys(their_values[theirs].to_series()))
    return ours, theirs, float(met.mean())


def _known_from(other: pd.DataFrame, times: pd.Series) -> TimeGuess | None:
    """The latest of its dates that falls in our own period: by then the whole row had happened."""
    found = [each for each in times_in(other) if each.times.count() > len(other) / 2 and each.times.min() < times.max()]
    found = [each for each in found if each.times.quantile(0.99) > times.min() - timedelta(days=3650)]
    found = [each for each in found if not hints.says(each.column, FIXED_DATES)]
    return max(found, key=lambda each: each.times.median(), default=None)


def _by_range(rows: pd.DataFrame, file: File, is_timed: bool) -> JoinGuess | None:
    """Two neighbouring columns that cut a scale into ranges, and the column of ours that falls into them."""

    def on_scale(column: pd.Series) -> np.ndarray | None:
        is_scale = is_number(column) or mostly(column, IP_ADDRESS)
        return (
            on_a_scale(pa.chunked_array([as_text(pa.array(column)) if is_text(column) else column]), "")
            if is_scale
            else None
        )

    for pair in pairwise(file.frame):
        first, last = (on_scale(file.frame[name]) for name in pair)
        if first is None or last is None or len(first) < 3:
            continue
        first, last = first[order := np.argsort(first)], last[order]
        if not ((first <= last).all() and (first < last).mean() > 0.9 and (first[1:] >= last[:-1]).all()):
            continue
        fits = {}
        for name in rows:
            if (values := on_scale(spread_rows(rows[name]).dropna())) is not None and len(values):
                at = first.searchsorted(values, "right") - 1
                inside = (at >= 0) & (values <= last[at])
                is_named = bool(set(hints.words(name).split()) & set(hints.words(f"{file.name} {pair[0]}").split()))
                fits[name] = (inside.mean() > 0.5) * len(np.unique(at[inside])) * (1 + is_named), inside.mean()
        if fits and fits[best := max(fits, key=fits.__getitem__)][0] >= min(len(first), 20) / 2:
            why = f"{file.name}: {fits[best][1]:.0%} of the rows have their {best} in one of its ranges."
            settings = {"table": file.key(), "range": {"column": best, "between": list(pair)}}
            why += " CHECK that the ranges held at the time." * is_timed
            return JoinGuess(why, settings | ({"static": True} if is_timed else {}))
    return None


def _summaries(other: pd.DataFrame, key: str, dated: TimeGuess | None, ours: pd.DataFrame) -> dict[str, Any]:
    """Every measure gets the usual summaries, and the run chooses among them. `ours` has a key, time and label."""
    some = spread_rows(other.drop(columns=[key, *([dated.column] if dated else [])]), 20_000)
    dates = [name for name in some if some[name].dtype.kind == "M"]
    # A date that is sometimes later than `as_of` would show the future. Rows wait for it, unless few have it.
    later = [name for name in dates if dated and (other[name].dt.tz_localize(None) > dated.times).any()]
    later = hints.named(later, "", but=FIXED_DATES)
    waited_for = [name for name in later if other[name].count() > len(other) / 2]
    dates = [name for name in dates if name in waited_for or name not in later]
    pairs = [(name, dated.column) for name in dates] if dated else list(pairwise(dates))
    derive = {
        hints.fresh(f"days {a} to {b}", other): f"days_between({sql_name(a)}, {sql_name(b)})" for a, b in pairs[:3]
    }

    def is_serial(column: pd.Series) -> bool:
        return column.median() > 1e6 or (len(column) > 1000 and column.is_unique)

    varied = [name for name in some if some[name].nunique() > 1]
    numbers = [name for name in varied if is_number(some[name]) and not hints.is_id(name)]
    numbers = [name for name in numbers if not (may_be_code(some[name]) and is_serial(some[name]))]
    texts = [name for name in varied if is_text(some[name])]

    children = _Children(other, key, dated.times if dated else None, ours)
    telling = sorted(numbers, key=lambda name: -children.evidence(children.rows[name]))[:MOST_MEASURES]
    derive |= _ratios(some[telling], children, [*other, *derive])
    usual = ["min", "mean", "max", "sum", "deviation", *(["last", "trend"] if dated else [])]
    aggregate = {name: usual for name in [*derive, *numbers] if name in derive or name in telling}
    aggregate |= {name: ["distinct"] for name in texts[:MOST_CODES]}
    subsets = children.subsets([name for name in texts if some[name].nunique() <= 20])
    settings = {"not_before": waited_for, "derive": derive, "aggregate": aggregate or True}
    settings |= {"over": children.windows(), "subsets": subsets}
    return {name: value for name, value in settings.items() if value}


def _ratios(measures: pd.DataFrame, children: "_Children", taken: list[str]) -> dict[str, str]:
    """Ratios that tell more than either of their columns, as what was paid of what was owed does."""
    rows, gains = children.rows, {}
    alone = {name: children.evidence(rows[name]) for name in measures}
    for top, bottom in permutations(list(alone)[:MOST_DIVIDED], 2):
        if (measures[bottom] > 0).mean() > 0.8 and (bottom, top) not in gains:
            together = children.evidence(rows[top] / rows[bottom].where(rows[bottom] != 0))
            gains[top, bottom] = together - max(alone[top] + 1, alone[bottom] + 1, CLEAR)
    best = sorted((pair for pair in gains if gains[pair] > 0), key=lambda pair: -gains[pair])[:MOST_RATIOS]
    return {hints.fresh(f"{a} per {b}", taken): f"{sql_name(a)} / nullif({sql_name(b)}, 0)" for a, b in best}


class _Children:
    """The rows of a child table that came before some of our labelled rows, each with its parent."""

    def __init__(self, other: pd.DataFrame, key: str, times: pd.Series | None, ours: pd.DataFrame) -> None:
        per_parent = ours["key"].map(other[key].value_counts()).mean()
        ours = spread_rows(ours, int(MOST_CHILD_ROWS / max(1, np.nan_to_num(per_parent))) + 1)
        met = ours.reset_index(names="parent").merge(other[key].rename("key").rename_axis("child").reset_index())
        self.age = None if times is None else met["at"] - times[met["child"]].to_numpy()
        met = met if self.age is None else met[self.age > timedelta(0)]
        self.parent, self.y, self.rows = met["parent"], ours["y"], other.loc[met["child"]].set_axis(met.index)

    def evidence(self, values: pd.Series) -> float:
        """By how many standard errors a parent's mean of these values goes with its label."""
        ranks = values.groupby(self.parent).mean().dropna().rank()
        varies = ranks.nunique() > 1 and self.y[ranks.index].nunique() > 1
        return abs(ranks.corr(self.y[ranks.index])) * np.sqrt(len(ranks)) if varies else 0

    def subsets(self, codes: list[str]) -> dict[str, str]:
        """Conditions for the values whose share of a parent's rows tells bad from good."""
        levels = {}
        for name in codes:
            values = list(self.rows[name].dropna().unique())
            for value in values[:1] if len(values) == 2 else values:
                levels[name, value] = self.evidence(self.rows[name] == value)
        found: dict[str, str] = {}
        for name, value in sorted(levels, key=lambda each: -levels[each])[:MOST_SUBSETS]:
            is_word = len(value) > 2 and hints.words(value).replace(" ", "").isalpha()
            words, text = hints.words(value if is_word else f"{name} {value}").split()[:3], value.replace("'", "''")
            if levels[name, value] >= CLEAR:
                found[hints.fresh(" ".join(words), found)] = f"{sql_name(name)} = '{text}'"
        return found

    def windows(self) -> list[str]:
        """A window should hold a few rows for most parents, and leave some out."""
        if self.age is None or self.parent.empty:
            return []
        age = self.age[self.parent.index].groupby(self.parent)
        pace, length = (age.max() / age.size()).median(), age.max().quantile(0.75)
        found = [format_duration(each) for each in LADDER if 2 * pace <= each <= length / 1.5][-3:]
        return [*found, "all"] if found else []
