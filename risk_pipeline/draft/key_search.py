"""A search for client keys: combinations of columns whose groups are pure in label and still recur.

A key is judged from the bad rows' side, by the rows that share their key on other days. Rows of the same day
do not count, since one burst of fraud is pure under almost any key.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import yaml

from risk_pipeline.core.compiled import compiled, in_threads
from risk_pipeline.core.keys import group_codes
from risk_pipeline.errors import UserError
from risk_pipeline.progress import tracked

BEAM = 12
MIN_GAIN = 1.1  # what a further column must multiply the score by
EVIDENCE = 4  # the least score times bad rows: a purity four or more standard errors above chance
MIN_BAD = 10
MIN_DAYS = 7  # with fewer days than this, any other row counts as a return


@dataclass(frozen=True, order=True)
class Piece:
    """A column, or the day minus a column that counts days."""

    column: str
    from_day: bool = False

    def __str__(self) -> str:
        return f"day - {self.column}" if self.from_day else self.column


Key = tuple[Piece, ...]


def propose(
    frame: pd.DataFrame,
    y: np.ndarray,
    time: np.ndarray | None,
    columns: list[str],
    max_columns: int = 4,
    each_length: int = 3,
    beam_width: int = BEAM,
    counters: list[str] | None = None,
) -> pd.DataFrame:
    """The best few keys of each length, best first. A longer key must score clearly more to come first.

    `purity` is how far the returns of bad rows are bad beyond chance (0 to 1), `bad_recurrence` the share of
    bad rows that have a return, and `score` the square of the first times the second.
    `columns` and `counters`, given and found, are a key's plain columns and those that are taken from the day.
    """
    y = np.asarray(y, dtype=np.int8)
    if min(y.sum(), len(y) - y.sum()) < MIN_BAD:
        raise UserError(f"Proposing keys needs {MIN_BAD} good and {MIN_BAD} bad training rows. Add rows.")
    day = None if time is None else np.asarray(time).astype("datetime64[D]").astype(np.int64)
    visit = np.arange(len(y)) if day is None or np.ptp(day) < MIN_DAYS else day
    pieces = _pieces(frame, columns, columns if counters is None else counters, day)
    found: dict[Key, tuple[float, float, float]] = {}
    beam: list[Key] = [()]
    best: list[Key] = []
    for _ in tracked(range(max_columns), "Key columns"):
        longer: dict[Key, tuple[float, float, float]] = {}
        for key in beam:
            measure = partial(_measure, _arranged(_codes(key, pieces, len(y)), y, visit), y.mean())
            additions = [piece for piece in pieces if all(piece.column != own.column for own in key)]
            results = in_threads(measure, [pieces[piece] for piece in additions])
            longer |= {tuple(sorted((*key, p))): each for p, each in zip(additions, results, strict=True)}
        better = {key: each for key, each in longer.items() if each[0] > MIN_GAIN * _best_part(key, found)}
        beam = sorted(better, key=lambda key: -better[key][0])[:beam_width]
        found |= better
        # A piece that shows little alone stays in the beam, but a proposal must be clearly beyond chance.
        best += [k for k in beam if found[k][0] * y.sum() > EVIDENCE][:each_length]
    best.sort(key=lambda key: -found[key][0] / MIN_GAIN ** len(key))
    names = ["key", "score", "purity", "bad_recurrence", "groups", "rows_in_repeats", "columns", "counters"]
    return pd.DataFrame([_row(key, found[key], _codes(key, pieces, len(y))) for key in best], columns=names)


def as_yaml(proposals: pd.DataFrame, day_sql: str) -> str:
    """The best proposal as sections of a workflow file. `day_sql` gives a row's day as a whole number."""
    if proposals.empty:
        raise UserError("No combination of columns groups rows of one label beyond chance.")
    best = proposals.iloc[0]
    quoted = {name: '"' + name.replace('"', '""') + '"' for name in best["counters"]}
    derived = {f"day_minus_{name}": f"({day_sql}) - {quoted[name]}" for name in quoted}

    def dump(section: dict[str, object], default_flow_style: bool | None = False) -> str:
        return yaml.safe_dump(section, allow_unicode=True, width=1000, default_flow_style=default_flow_style)

    # A date of first use names clients and drifts with time, so models must not see it.
    derive = dump({"derive": derived}) + dump({"ignore": list(derived)}, default_flow_style=None)
    entities = dump({"entities": {"client": [*best["columns"], *derived]}}, default_flow_style=None)
    return derive + entities if derived else entities


def _pieces(
    frame: pd.DataFrame, columns: list[str], counters: list[str], day: np.ndarray | None
) -> dict[Piece, np.ndarray]:
    """Codes of each candidate, with 0 for a gap."""
    pieces = {Piece(name): pd.factorize(frame[name])[0] for name in columns}
    for name in counters:
        if day is not None and pd.api.types.is_numeric_dtype(frame[name]):
            values = frame[name].to_numpy(np.float64, na_value=np.nan)
            known = values[np.isfinite(values)]
            # The day minus a column that is nearly always small is just the day.
            if len(known) and (known == np.floor(known)).all() and (known >= MIN_DAYS).mean() >= 0.2:
                pieces[Piece(name, from_day=True)] = pd.factorize(day - values)[0]
    return {piece: (codes + 1).astype(np.int32) for piece, codes in pieces.items() if codes.max() > 0}


def _codes(key: Key, pieces: dict[Piece, np.ndarray], rows: int) -> np.ndarray:
    """The key's groups, with 0 for nobody: rows where every piece is missing."""
    values = pd.DataFrame({str(piece): np.where(pieces[piece], pieces[piece], np.nan) for piece in key})
    return group_codes(values, list(values)) if key else np.zeros(rows, dtype=np.int64)


def _arranged(group: np.ndarray, y: np.ndarray, visit: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows of groups that hold a bad row, by group and visit. No others bear on a longer key."""
    rows = np.flatnonzero(np.bincount(group, y)[group] > 0)
    rows = rows[np.lexsort((visit[rows], group[rows]))]
    new_group = np.diff(group[rows], prepend=-1) != 0
    visits = np.flatnonzero(new_group | (np.diff(visit[rows], prepend=0) != 0))
    groups = np.flatnonzero(new_group[visits])
    return rows, y[rows], group[rows] == 0, np.r_[visits, len(rows)], np.r_[groups, len(visits)]


def _measure(arranged: tuple[np.ndarray, ...], bad_rate: float, piece: np.ndarray) -> tuple[float, float, float]:
    """The score, purity and recurrence of the arranged key with one more piece."""
    rows, y, blank, visits, groups = arranged
    codes = piece.take(rows)
    counts = np.zeros((codes.max() + 1, 2), dtype=np.int32)
    returning, bad_share = compiled(_returns)(codes, y, blank, visits, groups, counts)
    if returning == 0:
        return 0, 0, 0
    purity = (bad_share / returning - bad_rate) / (1 - bad_rate)
    recurrence = returning / np.count_nonzero(y)
    return max(purity, 0) ** 2 * recurrence, purity, recurrence


def _returns(
    codes: np.ndarray,
    y: np.ndarray,
    blank: np.ndarray,
    visits: np.ndarray,
    groups: np.ndarray,
    counts: np.ndarray,
) -> tuple[int, float]:
    """How many bad rows share their group and code with rows of other visits, and the sum of those rows'
    bad rates. `visits` holds the first row of each visit, and `groups` the first visit of each group."""
    returning, bad_share = 0, 0.0
    for group in range(len(groups) - 1):
        first, last = visits[groups[group]], visits[groups[group + 1]]
        for row in range(first, last):
            counts[codes[row], y[row]] += 1
        for visit in range(groups[group], groups[group + 1]):
            for row in range(visits[visit], visits[visit + 1]):
                counts[codes[row], y[row]] -= 1
            for row in range(visits[visit], visits[visit + 1]):
                if y[row] and not (blank[row] and codes[row] == 0):
                    good, bad = counts[codes[row], 0], counts[codes[row], 1]
                    if good + bad > 0:
                        returning += 1
                        bad_share += bad / (good + bad)
            for row in range(visits[visit], visits[visit + 1]):
                counts[codes[row], y[row]] += 1
        for row in range(first, last):
            counts[codes[row], y[row]] = 0
    return returning, bad_share


def _best_part(key: Key, found: dict[Key, tuple[float, float, float]]) -> float:
    shorter = (key[:at] + key[at + 1 :] for at in range(len(key)))
    return max((found[part][0] for part in shorter if part in found), default=0)


def _row(key: Key, figures: tuple[float, float, float], codes: np.ndarray) -> list[object]:
    sizes = np.bincount(codes)[1:]
    key = tuple(sorted(key, key=lambda piece: piece.from_day))
    plain, counters = ([piece.column for piece in key if piece.from_day == flag] for flag in (False, True))
    return [
        ", ".join(map(str, key)),
        *figures,
        len(sizes),
        sizes[sizes > 1].sum() / len(codes),
        plain,
        counters,
    ]
