"""Boosted trees of several shapes. Held-out training rows choose each one's number of trees, and its weight."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core import cluster
from risk_pipeline.core.outcomes import Fitted
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.core.types import is_category
from risk_pipeline.evaluation.metrics import auc, average_precision, log_loss
from risk_pipeline.models.shared.boosted_model import BoostedModel
from risk_pipeline.models.shared.boosting import (
    ENOUGH_TO_JUDGE,
    Binned,
    Fold,
    Parameters,
    Stopped,
    best_rounds,
    parameters,
)
from risk_pipeline.models.shared.fit_rows import ENOUGH, has_both
from risk_pipeline.models.shared.further_inputs import FurtherInputs
from risk_pipeline.models.shared.newton import fit_logistic
from risk_pipeline.models.xgboost_settings import XGBoost

# Shallow trees find what lasts. Deep ones, free of constraints, are surer of the worst rows and of small pockets.
FREE = {"monotone_constraints": None}
DEEP_OVER_TIME = FREE | {"colsample_bytree": 0.4, "colsample_bynode": 0.5, "gamma": 0, "lambda": 1}
DEEP_OVER_TIME |= {"max_delta_step": 4}  # where bad rows are rare, the first steps would overshoot
BAD_PER_LEAF = 8
# Without time they grow like a forest's: on few columns at a time, down to single rows, with only a cap on each step.
DEEP = FREE | {"max_depth": 16, "max_leaves": 512, "colsample_bytree": 1, "colsample_bynode": 0.15, "eta": 0.12}
DEEP |= {"lambda": 0.001, "min_child_weight": 0.0001, "max_delta_step": 1, "max_cat_to_onehot": 64}
WITH_RATIOS = FREE | {"max_depth": 4, "eta": 0.07, "colsample_bytree": 0.3, "lambda": 20}
BAG_SURPLUS = 2  # the mean of several folds' models bears more trees than is best for each, since their noise cancels
FIFTHS, WINDOWS = 5, 2
BAGGED_ROWS, QUICK_BAGGED_ROWS = 100_000, 10_000  # up to these, every fifth is held out in turn
LEAST_WEIGHT = 0.1  # a member with less is not worth its time at scoring


@dataclass(frozen=True)
class Member:
    data: Binned
    parameters: Parameters
    stopped: Stopped
    log_odds: np.ndarray  # of the held-out rows, and NaN for the others


def fit(sample: Sample, settings: XGBoost, earlier: Mapping[str, Any] | None = None) -> Fitted:
    data, further = _binned(sample, settings), FurtherInputs()
    folds, has_members = _folds(data), bool(settings.patience) and not (settings.depth or settings.quick)
    refit = not np.any([fold.held for fold in folds], axis=0).all() if settings.refit is None else settings.refit
    surplus = BAG_SURPLUS if has_members and not refit and len(folds) == FIFTHS else 1
    members = {"shallow": _member(data, {}, folds, surplus)}
    if has_members and sample.time is not None:
        members["deep"] = _member(data.gapless(_evidence(sample), _calendars(sample)), _deep(sample), folds, surplus)
    elif has_members:
        members["deep"] = _member(data, DEEP, folds, surplus)
        if further := FurtherInputs.of(data.values, _best_numbers(sample, members["shallow"].stopped)):
            members["with ratios"] = _member(_binned(sample, settings, further), WITH_RATIOS, folds, surplus)
    weights = _weights(sample, members, folds)
    used = {name: members[name] for name, weight in weights.items() if weight}
    # All rows bear more trees than a fold's rows did.
    more = len(sample) / np.mean([np.count_nonzero(fold.train) for fold in folds]) if refit and settings.patience else 1
    trees = {name: min(round(member.stopped.rounds * more), settings.trees) for name, member in used.items()}
    boosters, shares = [], []
    for name, member in used.items():
        own = member.stopped.boosters if sample.time is None else member.stopped.boosters[-1:]
        own = [member.data.grow(member.parameters, trees[name])] if refit else own
        boosters += own
        shares += [weights[name] / len(own)] * len(own)
    further = further if "with ratios" in used else FurtherInputs()
    model = BoostedModel(sample.columns, boosters, shares, further.ratios, further.families)
    held_out = expit(np.sum([weights[name] * member.log_odds for name, member in used.items()], axis=0))
    sizes = {name: (trees[name], member.parameters["max_depth"]) for name, member in used.items()}
    first = members["shallow"].parameters
    figures = {"trees": sum(rounds for rounds, _ in sizes.values()), "depth": max(d for _, d in sizes.values())}
    figures |= {"rate": first["eta"], "device": first["device"], "weights": weights, "folds": len(folds)}
    summary = " and ".join(f"{rounds} trees of depth {depth}" for rounds, depth in sizes.values())
    return Fitted(model, held_out, _blocks(sample, settings, members, weights, held_out), figures, summary=summary)


def train(sample: Sample, settings: XGBoost, rounds: int | None = None) -> BoostedModel:
    """Grow `rounds` trees of one shape, by default `settings.trees`, on all the rows and with no early stopping."""
    saved = _binned(sample, settings).grow(parameters(sample, settings), rounds or settings.trees)
    return BoostedModel(sample.columns, saved)


def _folds(data: Binned) -> list[Fold]:
    """With time, each of the last fifths against the rows before it. Without, stratified fifths against the rest."""
    sample, settings, folds = data.sample, data.settings, []
    if sample.time is not None:
        starts = sample.time[np.arange(FIFTHS) * len(sample) // FIFTHS]
        fifth = np.searchsorted(starts, sample.time, "right") - 1
        suffices = settings.quick or np.bincount(sample.y[fifth == FIFTHS - 1], minlength=2).min() >= ENOUGH
        for at in range(FIFTHS - (settings.folds or (1 if suffices else WINDOWS)), FIFTHS):
            folds.append(Fold(fifth < at, fifth == at, _judges(sample, fifth < at, fifth == at)))
        folds = [fold for fold in folds if has_both(sample, fold.train) and has_both(sample, fold.held)]
    if not folds:
        is_small = np.count_nonzero(data.weight) <= (QUICK_BAGGED_ROWS if settings.quick else BAGGED_ROWS)
        is_small |= np.bincount(sample.y, minlength=2).min() < FIFTHS * ENOUGH_TO_JUDGE
        fifth = sample.folds(FIFTHS)
        masks = [fifth == at for at in np.unique(fifth)[: settings.folds or (FIFTHS if is_small else 1)]]
        folds = [Fold(~held, held, held) for held in masks]
    return folds


def _judges(sample: Sample, train: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The held-out rows of clients that the fit does not see, if there are enough.

    The held-out rows follow the fitted ones at once, where scored rows follow after the label's delay. So
    late and deep trees, which learn single clients by heart, would seem to gain on clients that are on both sides.
    """
    if sample.client is None:
        return held
    new = held & ((sample.client < 0) | ~np.isin(sample.client, sample.client[train]))
    return new if np.bincount(sample.y[new], minlength=2).min() >= ENOUGH_TO_JUDGE else held


def _deep(sample: Sample) -> Parameters:
    """Trees as deep as the rarer class can fill. The more leaves, the more noise, so the smaller each tree's step."""
    depth = int(np.clip(round(np.log2(max(np.bincount(sample.y).min(), 1) / BAD_PER_LEAF)), 5, 10))
    return DEEP_OVER_TIME | {"max_depth": depth, "eta": min(0.1, 2 ** (-depth / 2))}


def _calendars(sample: Sample) -> list[int]:
    """Counts and ages of known labels whose window is still filling. Deep trees would read the date there."""
    fifth = len(sample) // FIFTHS
    return [
        at
        for at, (name, column) in enumerate(sample.X.items())
        if sample.origins[name].statistic in ("known", "since_good")
        and 2 * column[:fifth].sum() < column[-fifth:].sum()
    ]


def _evidence(sample: Sample) -> np.ndarray:
    """What each row counts for. The more that a client's rows share one label, the less each of many rows tells.

    With labels that are all alike within clients, a client of 100 rows counts as 10. With unrelated ones, as 100.
    """
    if sample.client is None:
        return np.ones(len(sample))
    client, surprise = sample.client + 1, sample.y - sample.y.mean()
    rows = np.where(client, np.bincount(client)[client], 1)
    if not (has_others := rows > 1).any():
        return np.ones(len(sample))
    of_others = (np.bincount(client, surprise)[client] - surprise)[has_others] / (rows[has_others] - 1)
    correlation = of_others @ surprise[has_others] / np.square(surprise[has_others]).sum()
    return rows ** (-np.clip(correlation, 0, 1) / 2)


def _member(data: Binned, shape: Parameters, folds: list[Fold], surplus: float) -> Member:
    own = parameters(data.sample, data.settings, shape)
    stopped, log_odds = data.search(own, folds, surplus), np.full(len(data.sample), np.nan)
    inputs = list(map(str, range(len(data.kinds))))  # further inputs are among the values already
    for saved, fold in zip(stopped.boosters, folds, strict=True):
        log_odds[fold.held] = BoostedModel(inputs, saved).log_odds_of(data.values[fold.held])
    return Member(data, own, stopped, log_odds)


def _best_numbers(sample: Sample, shallow: Stopped) -> list[int]:
    gains = BoostedModel(sample.columns, shallow.boosters, [1.0] * len(shallow.boosters)).importances()
    numbers = [
        at
        for at, (name, column) in enumerate(sample.X.items())
        if not (is_category(column) or sample.origins[name].raises_risk) and column[:2000].nunique() > 5
    ]
    return sorted(numbers, key=lambda at: -gains[sample.columns[at]])


def _weights(sample: Sample, members: dict[str, Member], folds: list[Fold]) -> dict[str, float]:
    """From a logistic regression on the members' held-out log-odds, with no weight below zero."""
    rows = np.any([fold.judges for fold in folds], axis=0)
    log_odds = np.column_stack([member.log_odds[rows] for member in members.values()])
    weights = np.eye(len(members))[0]
    if len(members) > 1:
        weight = sample.weight[rows] / sample.weight[rows].mean()
        found = fit_logistic(log_odds, sample.y[rows], weight, l2=10, signs=1).coefficients
        found[found < LEAST_WEIGHT * found.sum()] = 0
        weights = found / found.sum() if found.any() else weights
    return dict(zip(members, weights.tolist(), strict=True))


def _blocks(
    sample: Sample, settings: XGBoost, members: dict[str, Member], weights: dict[str, float], held_out: np.ndarray
) -> list[ReportBlock]:
    measure, rows = f"held-out {settings.stop_on}", ~np.isnan(held_out)
    curves = pd.DataFrame(
        [(name, *point) for name, member in members.items() for point in member.stopped.measures.items()],
        columns=["member", "trees", measure],
    )
    kept = ", ".join(f"{member.stopped.rounds} {name}" for name, member in members.items())
    note = f"The chosen numbers of trees are: {kept}." if len(members) > 1 else f"The best is {kept.split()[0]} trees."
    blocks: list[ReportBlock] = [Chart("Early stopping", "line", curves, "trees", [measure], note, series="member")]
    if len(members) > 1:
        said = {name: expit(member.log_odds) for name, member in members.items()} | {"together": held_out}
        table = pd.DataFrame({"member": list(said), "weight": [*weights.values(), 1.0]})
        for title, judged in {"AUC": auc, "average precision": average_precision, "log loss": log_loss}.items():
            table[title] = [judged(sample.y[rows], each[rows], sample.weight[rows]) for each in said.values()]
        blocks.append(Table("Members of the boosted model", table, "On held-out training rows.", ["weight"]))
    bests = (best_rounds(member.stopped.measures, settings) for name, member in members.items() if weights[name])
    if settings.patience and settings.trees in bests:
        blocks.append(Note(f"The model still gained at its limit of {settings.trees} trees. Raise `trees` or `rate`."))
    return blocks


def _binned(sample: Sample, settings: XGBoost, further: FurtherInputs | None = None) -> Binned:
    if settings.distributed and (client := cluster.client()):
        from risk_pipeline.models.shared.boosting_cluster import Scattered

        return Scattered(sample, settings, further, client)
    return Binned(sample, settings, further)
