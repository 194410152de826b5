"""The rows whose labels a draft may look at, and how much a feature adds to what they show already."""

from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from risk_pipeline.core.folds import stratified_folds
from risk_pipeline.core.scale import expit
from risk_pipeline.core.types import Types
from risk_pipeline.draft import name_hints as hints
from risk_pipeline.features import history
from risk_pipeline.features.plans import Feature, Plan
from risk_pipeline.models.shared.fit_rows import thinning
from risk_pipeline.names import KNOWN_AT, LABEL, TIME
from risk_pipeline.selection.shared.histograms import binned, cross_fitted_auc
from risk_pipeline.training.held_out_gains import held_out_gains

MOST_ROWS, JUDGED_ROWS, FOLDS, BINS = 300_000, 16_000, 4, 12
FEWEST_OF_A_CLASS = 10
CLEAR_GAIN, CLEAR_SHARE = 8.0, 0.01  # of log-likelihood, and of the loss that is left


def early_half(frame: pd.DataFrame, times: pd.Series | None) -> pd.Index:
    """The earliest half of the rows, in time order, or a random half. A run tests on later ones."""
    if times is None:
        return frame.sample(min(MOST_ROWS, (len(frame) + 1) // 2), random_state=0).index.sort_values()
    ordered = times.dropna().sort_values(kind="stable")
    return ordered.index[: (len(ordered) + 1) // 2][-MOST_ROWS:]


class Evidence:
    """`rows` have the columns that models may see, and `y` their labels or NaN. Both are in time order.

    Gains are measured on a thinned set of labelled rows, each held out in turn, against `log_odds`.
    """

    def __init__(self, rows: pd.DataFrame, y: np.ndarray, times: np.ndarray | None, delay: timedelta) -> None:
        self.rows, self.y, self.times = rows.reset_index(drop=True), y, times
        labelled = np.flatnonzero(~np.isnan(y))
        self.judged = labelled[thinning(y[labelled].astype(np.int8), JUDGED_ROWS, 0) > 0]
        self.outcome = y[self.judged].astype(np.int8)
        self.is_enough = np.bincount(self.outcome, minlength=2).min() >= FEWEST_OF_A_CLASS
        self.log_odds = np.full(len(self.judged), np.log((self.outcome.sum() + 1) / ((1 - self.outcome).sum() + 1)))
        # A short file could show no label history at all under the usual delay.
        self.delay = delay if times is None else min(delay, pd.Timedelta(times[-1] - times[0]).to_pytimedelta() / 3)
        self._codes: dict[str, np.ndarray] = {}

    @cached_property
    def fold(self) -> np.ndarray:
        if self.times is None:
            return stratified_folds(self.outcome, None, FOLDS, 0)
        return np.arange(len(self.judged)) * FOLDS // len(self.judged)

    def codes(self, name: str) -> np.ndarray:
        """From 1, and 0 for a missing value."""
        if name not in self._codes:
            self._codes[name] = pd.factorize(self.rows[name])[0] + 1
        return self._codes[name]

    def levels(self, name: str) -> int:
        return int(self.codes(name).max(initial=0))

    def recurrence(self, name: str) -> float:
        """The share of filled rows whose value an earlier row had."""
        return 1 - self.levels(name) / max(int(np.count_nonzero(self.codes(name))), 1)

    def is_measure(self, name: str) -> bool:
        """Whether a column's numbers are quantities: neighbouring ones are about as common, or round ones more so."""
        if (column := self.rows[name].dropna()).dtype.kind not in "if" or hints.is_id(name):
            return False
        values, counts = np.unique(column, return_counts=True)
        if len(values) < 10 or (values % 1 != 0).any():
            return True
        is_smooth = counts.min() < counts.max() and pd.Series(counts).rank().autocorr() > 0.5
        return is_smooth or counts[values % 10 == 0].sum() > 0.4 * len(column)

    def follows_from(self, name: str, key: str) -> bool:
        """Whether a key's repeated rows nearly always agree in this column."""
        ours, theirs = self.codes(key), self.codes(name)
        last = np.zeros(self.levels(key) + 1, theirs.dtype)
        last[ours] = theirs
        repeats = np.count_nonzero(ours) - self.levels(key)
        return bool(repeats > 0 and np.count_nonzero((last[ours] != theirs) & (ours > 0)) <= 0.02 * repeats)

    def predicts(self, name: str) -> bool:
        """Whether the column's values, taken as codes, tell held-out labels beyond chance."""
        auc = cross_fitted_auc(self.codes(name)[self.judged], self.outcome, np.ones(len(self.judged)), self.fold)
        return auc - 0.5 > 2 * np.sqrt((1 / np.bincount(self.outcome)).sum() / 12)

    def start_from(self, columns: list[str]) -> None:
        """From now on, gains are beyond a small model of these columns."""
        if self.is_enough and columns:
            frame = self.rows[columns].iloc[self.judged]
            self.log_odds = held_out_gains(Types.fit(frame).impose(frame), self.outcome, self.fold, rounds=30).log_odds

    def history(self, features: list[Feature], columns: pd.DataFrame | None = None) -> list[np.ndarray]:
        """For the judged rows, as the engine computes them: from earlier rows, and labels that were known."""
        assert self.times is not None
        plan = Plan(features, self.delay, float(np.nanmean(self.y)))
        timing = {TIME: self.times, LABEL: self.y, KNOWN_AT: self.times + np.timedelta64(self.delay)}
        rows = (self.rows if columns is None else columns)[plan.reads].assign(**timing)
        found = history.compute(plan, rows, self.judged)
        return [found[each.name] for each in features]

    def gain(self, features: Iterable[np.ndarray]) -> tuple[float, np.ndarray]:
        """The held-out gain in log-likelihood from a step function of each feature, and the new log-odds."""
        log_odds, total = self.log_odds, 0.0
        for _ in range(3):  # each period gets its own bad rate, so that a feature is not judged by a drift in that
            p = expit(log_odds)
            slope, curve = (np.bincount(self.fold, each) for each in (self.outcome - p, p - p * p))
            log_odds = log_odds + (slope / (curve + 1)).clip(-1, 1)[self.fold]
        for values in features if self.is_enough else ():
            cell, p = self.fold * 256 + binned(pd.Series(values), BINS), expit(log_odds)
            slope, curve = (
                np.bincount(cell, each, FOLDS * 256).reshape(FOLDS, -1) for each in (self.outcome - p, p - p * p)
            )
            steps = (slope.sum(axis=0) - slope) / (curve.sum(axis=0) - curve + 10)
            moved = log_odds + steps.clip(-2, 2).ravel()[cell]
            if (gain := self._loss(log_odds) - self._loss(moved)) > 1:
                log_odds, total = moved, total + gain
        return total, log_odds

    def is_clear(self, gain: float) -> bool:
        return gain >= max(CLEAR_GAIN, CLEAR_SHARE * self._loss(self.log_odds))

    def share(self, gain: float) -> float:
        """Of the loss that is left."""
        return gain / self._loss(self.log_odds)

    def _loss(self, log_odds: np.ndarray) -> float:
        return float(np.logaddexp(0, (1 - 2 * self.outcome) * log_odds).sum())
