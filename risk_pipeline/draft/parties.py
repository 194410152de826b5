"""The parties that come back, such as cards, devices and accounts, found by whether their past predicts later rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import combinations

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.keys import group_codes
from risk_pipeline.draft import key_search
from risk_pipeline.draft import name_hints as hints
from risk_pipeline.draft.column_guesses import is_long_number, is_number, is_text, may_be_code, mostly
from risk_pipeline.draft.early_rows import Evidence
from risk_pipeline.draft.key_search import Key, Piece
from risk_pipeline.features.arrays import shared_codes
from risk_pipeline.features.plans import Entity, Feature

FEWEST_VALUES, MANY_VALUES, LEAST_RECURRENCE = 30, 100, 0.01
MOST_PARTIES, MOST_TRIED, MOST_COMBINED = 4, 24, 14
LADDER = [timedelta(minutes=n) for n in (1, 10, 60)] + [timedelta(days=n) for n in (1, 7, 30, 90, 365)]
FEW_TICKS = {timedelta(hours=1): timedelta(hours=6), timedelta(days=1): timedelta(days=2)}


@dataclass
class Parties:
    keys: dict[Key, float] = field(default_factory=dict)  # the client first; each with its share of the loss, or 0
    roles: list[tuple[str, str]] = field(default_factory=list)  # columns that name the same parties

    @property
    def single(self) -> list[str]:
        return [key[0].column for key in self.keys if len(key) == 1 and not key[0].from_day]

    def add(self, columns: Iterable[str]) -> None:
        for name in columns:
            self.keys.setdefault((Piece(name),), 0.0)


def recurring(evidence: Evidence) -> list[str]:
    """The columns of many codes that come back."""
    rows = evidence.rows
    codes = (name for name in rows if may_be_code(rows[name]) or is_long_number(rows[name]))
    return [n for n in codes if evidence.levels(n) >= FEWEST_VALUES and evidence.recurrence(n) >= LEAST_RECURRENCE]


def evident(evidence: Evidence, keys: list[str]) -> list[str]:
    """Those that are ids by their form or name, whatever the labels show. One that follows from another is not."""
    found = [name for name in keys if _is_identifier(evidence.rows[name]) and not hints.says(name, hints.PERSONAL)]
    found.sort(key=lambda name: (-evidence.levels(name), not hints.is_id(name)))
    return [n for at, n in enumerate(found) if not any(evidence.follows_from(n, finer) for finer in found[:at])]


def _is_identifier(column: pd.Series) -> bool:
    if is_number(column):
        return hints.is_id(str(column.name)) or column.min() >= 1e9 or is_long_number(column)
    is_filled = column.count() > len(column) / 2
    return hints.is_id(str(column.name)) or (is_filled and mostly(column, r"\S+@\S+|\S*\d\S*\d\S*"))


def parties_of(evidence: Evidence, keys: list[str], amount: str | None, is_sparing: bool) -> Parties:
    """Of these recurring columns and of combinations: first those that predict, then those that plainly are parties.

    With `is_sparing`, only a client's id is taken unproven.
    """
    rows, certain = evidence.rows, evident(evidence, keys)[:MOST_PARTIES]
    # What follows from a party that comes back often has no history of its own to add.
    steady = [name for name in certain if evidence.recurrence(name) > 0.5]
    free = [name for name in rows if name not in certain and not hints.says(name, hints.PERSONAL)]
    free = [name for name in free if name != amount or not hints.says(name, hints.MONEY)]  # or it may count days
    free = [name for name in free if not any(evidence.follows_from(name, party) for party in steady)]
    others = sorted(set(keys) & set(free), key=lambda n: (evidence.is_measure(n), -evidence.levels(n), n))[:MOST_TRIED]
    codes = [name for name in others if not evidence.is_measure(name) and evidence.levels(name) >= MANY_VALUES]
    plain = (name for name in rows if is_number(rows[name]) or evidence.levels(name) < MANY_VALUES)
    evidence.start_from([name for name in plain if name not in (*certain, *codes) and rows[name].dtype.kind != "M"])

    tried = [*((Piece(name),) for name in (*certain, *others)), *_combinations(evidence, free)]
    found = Parties(_predictive(evidence, tried, certain, amount))
    if is_sparing and not found.keys:
        found.add(hints.named(certain, hints.CLIENT)[:1])
        return found
    found.add(certain)
    found.roles = _roles(evidence, found.single, [*certain, *codes])
    found.add(name for pair in found.roles for name in pair)
    for name in codes:  # a shop's name, or a bare number, is no evident id, but its history may still help
        is_party = (
            evidence.levels(name) >= 200 and evidence.recurrence(name) > 0.5 and rows[name].count() > len(rows) / 2
        )
        if is_party and len(found.keys) < 3 and not any(evidence.follows_from(name, each) for each in found.single):
            found.add([name] if found.keys or is_number(rows[name]) else [])
    order = sorted(found.keys, key=lambda key: _likeness_to_client(evidence, found, key), reverse=True)
    return Parties({key: found.keys[key] for key in order}, found.roles)


def _predictive(evidence: Evidence, tried: list[Key], certain: list[str], amount: str | None) -> dict[Key, float]:
    """One by one, the key whose history adds most to those before it, with the share of the loss that it removes."""
    features = dict(zip(tried, in_threads(lambda key: _history(evidence, key, amount), tried), strict=True))
    found: dict[Key, float] = {}
    while features and len(found) < MOST_PARTIES:
        gains = {key: evidence.gain(each) for key, each in features.items()}
        best = max(gains, key=lambda key: gains[key][0] * (1.2 if key[0].column in certain else 1) / 1.05 ** len(key))
        if not evidence.is_clear(gains[best][0]):
            break
        found[best], evidence.log_odds = evidence.share(gains[best][0]), gains[best][1]
        del features[best]
    return found


def _likeness_to_client(evidence: Evidence, found: Parties, key: Key) -> tuple[bool, ...]:
    """A combination stands in for a client's missing id. A client has attributes that follow from it."""
    name = key[0].column
    if len(key) > 1:
        return (not any(hints.says(each, hints.CLIENT) and hints.is_id(each) for each in found.single), True)
    attributes = sum(evidence.follows_from(other, name) for other in evidence.rows if evidence.levels(other) > 1)
    return hints.says(name, hints.CLIENT), False, attributes > 2, any(name == first for first, _ in found.roles)


def _key_codes(evidence: Evidence, key: Key) -> np.ndarray:
    assert evidence.times is not None
    day = evidence.times.astype("datetime64[D]").astype(np.int64)
    parts = {str(p): day - evidence.rows[p.column] if p.from_day else evidence.codes(p.column) for p in key}
    frame = pd.DataFrame(parts)
    return group_codes(frame.where((frame != 0) | np.array([p.from_day for p in key])))


def _history(evidence: Evidence, key: Key, amount: str | None) -> list[np.ndarray]:
    codes, entity = _key_codes(evidence, key), Entity.of("key")
    columns = pd.DataFrame({"key": np.where(codes, codes, np.nan), "amount": evidence.rows[amount] if amount else 0.0})
    features = [Feature(entity, name, None) for name in ("bad_rate", "since_bad", "since", "count")]
    features += [Feature(entity, "count", timedelta(days=2))]
    features += [Feature(entity, "ratio", None, "amount")] if amount else []
    return evidence.history(features, columns)


def _combinations(evidence: Evidence, columns: list[str]) -> list[Key]:
    """Keys of several columns whose groups share a label, as a card's digits and its first day of use do."""
    rows, labelled = evidence.rows, ~np.isnan(evidence.y)
    whole = [name for name in columns if may_be_code(rows[name]) and rows[name].count() > len(rows) / 2]
    whole = [name for name in whole if evidence.levels(name) >= 5 and evidence.recurrence(name) > 0.5]
    whole.sort(key=evidence.levels, reverse=True)
    counters = [name for name in whole if is_number(rows[name]) and evidence.is_measure(name)][:MOST_COMBINED]
    codes = [name for name in whole if not evidence.is_measure(name)][:MOST_COMBINED]
    if not codes or len(codes) + len(counters) < 2 or not evidence.is_enough or evidence.times is None:
        return []
    frame, y, times = rows.loc[labelled, codes + counters], evidence.y[labelled], evidence.times[labelled]
    found = key_search.propose(frame, y, times, codes, beam_width=4, counters=counters)
    keys = (
        (*map(Piece, plain), *(Piece(name, from_day=True) for name in counters))
        for plain, counters in zip(found["columns"], found["counters"], strict=True)
    )
    return [key for key in keys if len(key) > 1]


def _roles(evidence: Evidence, chosen: list[str], codes: list[str]) -> list[tuple[str, str]]:
    rows, likely = evidence.rows, {*chosen, *codes}
    many = [name for name in rows if name in likely or (is_text(rows[name]) and evidence.levels(name) >= MANY_VALUES)]
    pairs = (pair for pair in combinations(many[:MOST_TRIED], 2) if likely.intersection(pair))
    return [(a, b) for a, b in pairs if is_text(rows[a]) == is_text(rows[b]) and _same_parties(evidence, a, b, chosen)][
        :2
    ]


def _same_parties(evidence: Evidence, one: str, other: str, chosen: list[str]) -> bool:
    """Shared values show it, unless both count up from 1. Then rows must be answered, or the roles must predict."""
    ours, theirs = shared_codes(evidence.rows, [one], [other])
    shared = np.intersect1d(ours, theirs)[1:]
    if len(shared) < max(10, 0.002 * min(evidence.levels(one), evidence.levels(other))):
        return False
    if np.count_nonzero((ours == theirs) & (ours > 0)) > 0.3 * min(np.count_nonzero(ours), np.count_nonzero(theirs)):
        return False  # two descriptions of one thing, as a billing and a delivery postcode are
    columns = evidence.rows[[one, other]]
    if is_text(columns[one]) or min(columns.max() - columns.min()) > 1000 * max(ours.max(), theirs.max()):
        return True
    if len(shared) < 0.2 * max(evidence.levels(one), evidence.levels(other)):
        return False
    width = max(ours.max(), theirs.max()) + 1
    apart = (ours != theirs) & (ours > 0) & (theirs > 0)
    pairs, back = np.unique((ours * width + theirs)[apart]), (theirs * width + ours)[apart]
    mixed = theirs[apart] * width + np.roll(ours[apart], 101)  # as if partners of about that time met by chance
    answered, by_chance = (np.isin(np.unique(each), pairs).sum() for each in (back, mixed))
    if answered > 3 * by_chance + 20:
        return True
    both = [Entity.of(one), Entity.of(other)]
    features = [
        Feature(a, name, None, role=b) for a, b in (both, both[::-1]) for name in ("bad_rate", "since", "count")
    ]
    is_party = all(name in chosen or hints.is_id(name) for name in (one, other))
    return is_party and evidence.is_clear(evidence.gain(evidence.history(features))[0])


def windows_of(evidence: Evidence, parties: Parties, span: timedelta) -> list[timedelta]:
    """Up to five windows, from the time in which parties come back quickly to half the file's span."""
    assert evidence.times is not None
    times, tick = pd.Series(evidence.times), pd.Series(np.unique(evidence.times)).diff().min()
    quick = timedelta(days=1)
    for key in parties.keys:
        gaps = times.groupby(np.where(codes := _key_codes(evidence, key), codes, np.nan)).diff()
        if (gaps := gaps[gaps > timedelta(0)]).size:
            quick = min(quick, gaps.quantile(0.03))
    # Rows of the same instant do not see each other, so a window of one tick would be empty.
    found = [each for each in LADDER if each >= quick and each > tick and each <= span / 2]
    found = sorted({*found, *filter(None, [FEW_TICKS.get(tick)])}) or [max(span / 2, LADDER[3])]
    found = [timedelta(days=each.days) if each.days else each for each in found]
    for spare in (LADDER[6], LADDER[1], LADDER[7]):
        found = [each for each in found if each != spare] if len(found) > 5 else found
    return found
