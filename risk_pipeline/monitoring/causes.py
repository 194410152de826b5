"""From many columns that moved to the few causes behind them.

One column accounts for another when weighting the month's rows so that the first looks as usual also puts the second
right. It also accounts for the columns that are made from it, and for those that are missing on the same rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.evaluation.drift import MISSING
from risk_pipeline.monitoring.alarms import Alarm, Move, excess
from risk_pipeline.monitoring.effects import drawn_by_weight
from risk_pipeline.monitoring.reference import Reference
from risk_pipeline.workflow.sections.evaluation import Monitoring

ROWS_COMPARED = 8000
ACCOUNTED_FOR = 0.4  # the least part of a column's move that a cause must take away
SAME_ROWS = 0.9  # the least overlap of two columns' missing rows
LARGEST_WEIGHT = 20
NAMED = 3


@dataclass(frozen=True)
class Lineage:
    """Where the model's columns come from."""

    sources: Mapping[str, set[str]] = field(default_factory=dict)  # the columns that each is made from
    tables: Mapping[str, str] = field(default_factory=dict)  # each joined column's table


def by_cause(
    moves: list[Move],
    X: pd.DataFrame,
    weight: np.ndarray,
    reference: Reference,
    settings: Monitoring,
    lineage: Lineage,
    measure_effects: Callable[[], dict[str, float]],
) -> list[Alarm]:
    """One alarm for each cause of these moves, which all raised one. Those that move the score most come first."""
    if not moves:
        return []
    rows, effects = drawn_by_weight(weight, ROWS_COMPARED), measure_effects()
    bins = [reference.columns[move.name].histogram.bins_of(X[move.name].iloc[rows]) for move in moves]
    accounts = _by_weighting(moves, bins) | _missing_together(moves, bins) | _made_from(moves, lineage)
    np.fill_diagonal(accounts, True)
    keys = _fullest_of_tables(moves, reference, lineage)
    for key, name in keys.items():
        accounts[key] |= [lineage.tables.get(move.name) == name and move.is_emptier for move in moves]
    sizes = np.array([excess(move.expected, move.shares, settings) for move in moves])
    left, causes = np.ones(len(moves), bool), dict[Any, list[list[int]]]()
    while left.any():
        candidates = [at for at in keys if left[at]] or np.flatnonzero(left).tolist()
        lead = max(candidates, key=lambda at: ((accounts[at] & left).sum(), sizes[at]))
        members = [lead, *(at for at in np.flatnonzero(accounts[lead] & left).tolist() if at != lead)]
        left &= ~accounts[lead]
        # Whatever else changes in one joined table is a matter for the same people, so it is one alarm too.
        table = None if lead in keys else lineage.tables.get(moves[lead].name)
        causes.setdefault(table or lead, []).append(members)
    alarms = []
    for groups in causes.values():
        lead = max((group[0] for group in groups), key=lambda at: (effects.get(moves[at].name, 0), sizes[at]))
        others = [moves[at].name for group in groups for at in group if at != lead]
        table = lineage.tables.get(moves[lead].name)
        subject = f"{'rows' if lead in keys else 'values'} of {table}" if table else ""
        alarms.append(replace(_alarm(moves[lead], others, keys.get(lead), effects), subject=subject))
    return sorted(alarms, key=lambda alarm: (-(alarm.effect or 0), -alarm.size))


def _by_weighting(moves: list[Move], bins: list[np.ndarray]) -> np.ndarray:
    """Causes by columns: whether undoing the one's move undoes much of the other's."""
    undoing = np.empty((len(moves), len(bins[0])), np.float32)
    for at, (move, each) in enumerate(zip(moves, bins, strict=True)):
        weight = np.minimum(move.expected / np.maximum(move.shares, 1e-9), LARGEST_WEIGHT)[each]
        undoing[at] = (weight / weight.sum() if weight.any() else 1 / len(each)) - 1 / len(each)
    left = np.empty((len(moves), len(moves)))
    for at, (move, each) in enumerate(zip(moves, bins, strict=True)):
        undone = move.shares + undoing @ np.eye(len(move.shares), dtype=np.float32)[each]
        before = _distance(move.expected, move.shares)
        left[:, at] = [_distance(move.expected, shares) / before for shares in undone]
    return left <= 1 - ACCOUNTED_FOR


def _distance(expected: np.ndarray, shares: np.ndarray) -> float:
    """The root of the chi-square distance, which halves when a move does."""
    return float(np.sqrt((np.square(shares - expected) / (np.abs(shares) + expected + 0.01)).sum()))


def _missing_together(moves: list[Move], bins: list[np.ndarray]) -> np.ndarray:
    """Weighting cannot bring back the rows of a feed that has died, but its columns are missing on the same rows."""
    missing = np.array([each == len(move.shares) + MISSING for move, each in zip(moves, bins, strict=True)], np.float32)
    both, sizes = missing @ missing.T, missing.sum(axis=1)
    alike = both > SAME_ROWS * (sizes[:, None] + sizes - both)
    dead = np.array([1 - move.shares[MISSING] < (1 - move.expected[MISSING]) / 2 for move in moves])
    return alike & dead & dead[:, None]


def _made_from(moves: list[Move], lineage: Lineage) -> np.ndarray:
    return np.array([[cause.name in lineage.sources.get(move.name, ()) for move in moves] for cause in moves])


def _fullest_of_tables(moves: list[Move], reference: Reference, lineage: Lineage) -> dict[int, str]:
    """Where the fullest column of a joined table is missing more, rows no longer meet that table."""
    found = {}
    for table in dict.fromkeys(lineage.tables.values()):
        usual = {n: b.histogram.shares[MISSING] for n, b in reference.columns.items() if lineage.tables.get(n) == table}
        emptier = [at for at, move in enumerate(moves) if move.name in usual and move.is_emptier]
        if len(emptier) > 1:
            fullest = min(emptier, key=lambda at: usual[moves[at].name])
            if 1 - usual[moves[fullest].name] >= SAME_ROWS * (1 - min(usual.values())):
                found[fullest] = table
    return found


def _alarm(lead: Move, others: list[str], table: str | None, effects: dict[str, float]) -> Alarm:
    assert lead.alarm
    others, text = sorted(others, key=lambda name: -effects.get(name, 0)), lead.alarm.text
    if table:
        now, was = 1 - lead.shares[MISSING], 1 - lead.expected[MISSING]
        text = f"Fewer rows have values from the table '{table}': {now:.1%}, against the usual {was:.1%}."
    columns = [lead.name, *others]
    if named := columns if table else others:
        more = f" and {len(named) - NAMED} more" * (len(named) > NAMED)
        text += f" It shows {'in' if table else 'also in'} {', '.join(map(repr, named[:NAMED]))}{more}."
    effect = sum(effects.get(name, 0) for name in columns) if effects else None
    return replace(lead.alarm, text=text, columns=columns, effect=effect)
