"""Validation schemes: which rows each fold trains and is judged on, and what the folds show together."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from risk_pipeline.core.folds import stratified_folds
from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock, Table
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import Ranking, mean
from risk_pipeline.workflow.sections.validation import Validation
from risk_pipeline.workflow.values import format_duration

SKIPPING = {"train2_skip2_test2": (2, 2, 2), "train4_skip1_test1": (4, 1, 1)}
TITLES = {
    "backtest": "Rolling backtest",
    "train2_skip2_test2": "Train 2 months, skip 2, predict 2",
    "train4_skip1_test1": "Train 4 months, skip 1, predict 1",
    "last_quarter": "First 75% against last 25%",
    "month_folds": "Folds grouped by month",
    "folds": "Stratified folds",
}


@dataclass(frozen=True)
class Fold:
    name: str
    train: np.ndarray  # row positions
    test: np.ndarray
    looks_ahead: bool = False  # it trains on labels that were not known when its test rows happened


def folds(
    scheme: str,
    settings: Validation,
    time: np.ndarray | None,
    y: np.ndarray,
    gap: timedelta,
    group: np.ndarray | None = None,
    seed: int = 0,
) -> list[Fold]:
    """The scheme's folds over labelled rows, whose `time` is on the workflow's clock."""
    if scheme == "folds":
        fold = stratified_folds(y, group, settings.folds, seed)
        found = [_leaving_out(f"fold {k + 1}", fold == k, time is not None) for k in range(settings.folds)]
    elif time is None:
        raise UserError(f"The validation scheme `{scheme}` needs `time`. Name that column, or use `folds`.")
    elif scheme == "backtest":
        found = _backtest(settings, time, y, gap)
    elif scheme == "month_folds":
        found = month_folds(time, settings.month_folds)
    elif scheme == "last_quarter":
        found = [_leaving_out("last 25%", time >= np.sort(time)[3 * len(time) // 4], gap > timedelta(0))]
    else:
        found = [_skipping(scheme, time, gap)]
    for each in found:
        if len(np.unique(y[each.train])) < 2 or len(each.test) == 0:
            raise UserError(
                f"The validation scheme `{scheme}` has no rows to test in {each.name}, or lacks good or bad "
                f"ones to train on for it (the gap is {format_duration(gap)}). Choose another, or add rows."
            )
    return found


def month_folds(time: np.ndarray, count: int) -> list[Fold]:
    """Each block of neighbouring months against all the others, earlier and later."""
    month = time.astype("datetime64[M]")
    months = np.unique(month)
    _need_months("month_folds", count, months)
    return [_leaving_out(_name(block), np.isin(month, block), True) for block in np.array_split(months, count)]


def _leaving_out(name: str, test: np.ndarray, looks_ahead: bool) -> Fold:
    return Fold(name, np.flatnonzero(~test), np.flatnonzero(test), looks_ahead)


def _name(months: np.ndarray) -> str:
    return str(months[0]) if len(months) == 1 else f"{months[0]}..{months[-1]}"


def _calendar(time: np.ndarray) -> np.ndarray:
    return np.arange(time.min().astype("datetime64[M]"), time.max().astype("datetime64[M]") + 1)


def _need_months(scheme: str, count: int, months: np.ndarray) -> None:
    if len(months) < count:
        raise UserError(
            f"The validation scheme `{scheme}` needs {count} months of labelled rows, and there are "
            f"{len(months)} ({_name(months)}). Add months, or choose a shorter scheme."
        )


def _forward(time: np.ndarray, since: np.datetime64, until: np.datetime64, test: np.ndarray, gap: timedelta) -> Fold:
    """Train on the rows in [since, until) whose labels were known when the test months began."""
    train = (time >= since) & (time < until) & (time + np.timedelta64(gap) < test[0])
    return Fold(_name(test), np.flatnonzero(train), np.flatnonzero((time >= test[0]) & (time < test[-1] + 1)))


def _skipping(scheme: str, time: np.ndarray, gap: timedelta) -> Fold:
    train, skip, test = SKIPPING[scheme]
    months = _calendar(time)
    _need_months(scheme, train + skip + test, months)
    return _forward(time, months[-train - skip - test], months[-skip - test], months[-test:], gap)


def _backtest(settings: Validation, time: np.ndarray, y: np.ndarray, gap: timedelta) -> list[Fold]:
    months, wait = _calendar(time), np.timedelta64(gap)
    ready = (months[0] + settings.min_train_months).astype(time.dtype) + wait
    first = int(((ready - np.timedelta64(1, "us")).astype("datetime64[M]") + 1 - months[0]).astype(int))
    _need_months("backtest", first + 1, months)
    found = []
    for at in range(first, len(months), settings.retrain_every):
        since = (months[at] - settings.train_months).astype(time.dtype) - wait if settings.train_months else months[0]
        found.append(_forward(time, since, months[at], months[at : at + settings.retrain_every], gap))
    # A team could not have trained before it had seen both classes, and an empty month has nothing to score.
    return [fold for fold in found if len(fold.test) and len(np.unique(y[fold.train])) == 2] or found


def summary(scheme: str, folds: list[Fold], predictions: list[np.ndarray], y: np.ndarray, weight: np.ndarray) -> Part:
    """Each fold's figures and those of all test rows together. `predictions` has an array for each fold."""
    looks_ahead = any(fold.looks_ahead for fold in folds)
    title = TITLES[scheme] + " (look-ahead)" * looks_ahead
    by_fold = [
        {"fold": fold.name, "train_rows": len(fold.train), **_figures(y[fold.test], p, weight[fold.test])}
        for fold, p in zip(folds, predictions, strict=True)
    ]
    tested = np.concatenate([fold.test for fold in folds])
    pooled = _figures(y[tested], np.concatenate(predictions), weight[tested])
    frame = pd.DataFrame(by_fold + [{"fold": "all test rows", **pooled}] * (len(folds) > 1))
    frame["train_rows"] = frame["train_rows"].astype("Int64")
    blocks: list[ReportBlock] = [
        Table(title, frame, percent=["bad_rate", "mean_probability"]),
        Chart(f"{title}: AUC", "intervals", frame, "fold", ["auc"], low="auc_low", high="auc_high"),
    ]
    if looks_ahead:
        text = f"{title}: it trains on labels not known when its test rows happened, so it flatters the model."
        blocks.append(Note(text, warning=True))
    line = f"AUC {pooled['auc']:.3f} on {len(tested):,} rows" + ", with look-ahead" * looks_ahead
    return Part(None, blocks, {"look_ahead": looks_ahead, **pooled, "folds": by_fold}, line)


def _figures(y: np.ndarray, probability: np.ndarray, weight: np.ndarray) -> dict[str, float]:
    ranking = Ranking(y, probability, weight)
    return {
        "test_rows": len(y),
        "bad_rate": mean(y, weight),
        "mean_probability": mean(probability, weight),
        **dict(zip(("auc", "auc_low", "auc_high"), ranking.estimate("auc"), strict=True)),
        "average_precision": ranking.average_precision,
    }
