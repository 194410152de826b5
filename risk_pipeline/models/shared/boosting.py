"""A sample as boosted trees train on it: their parameters, its bins and the search for the number of trees."""

import functools
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.models.shared.boosted_model import read_trees, tree_values, with_gaps_right
from risk_pipeline.models.shared.booster import Booster, Matrix, Objective, as_matrix, device, threads
from risk_pipeline.models.shared.fit_rows import thinning
from risk_pipeline.models.shared.further_inputs import FurtherInputs
from risk_pipeline.models.xgboost_settings import XGBoost
from risk_pipeline.progress import tracked

Parameters = dict[str, Any]
EDGE_ROWS, EDGE_ROWS_A_BIN = 8_000, 64  # of each class, to place bin edges
GAP = np.float32(1e30)  # above any real value, and far enough under the largest for a bin edge beyond it
WIDE = 100  # columns
# The good rows that thinning leaves. With fewer, deep trees take pockets of good rows for bad ones.
FEWEST_GOOD, GOOD_PER_BAD, QUICK_GOOD_PER_BAD = 20_000, 16, 4
PILOT = {"objective": "binary:logistic", "max_depth": 5, "eta": 0.3, "colsample_bytree": 0.5, "nthread": 1}
PILOT_ROWS, PILOT_TREES = 10_000, 20
ENOUGH_TO_JUDGE = 200  # rows of each class
STEP = 5  # rounds between looks at the held-out rows


class Fold(NamedTuple):
    """Masks of the rows to learn from, of those held out, and of the held-out ones that decide when to stop."""

    train: np.ndarray
    held: np.ndarray
    judges: np.ndarray


class Stopped(NamedTuple):
    boosters: list[bytes]  # one for each fold, cut at the best round
    rounds: int
    measures: dict[int, float]  # the folds' mean, by the number of rounds


def parameters(sample: Sample, settings: XGBoost, member: Parameters | None = None) -> Parameters:
    """XGBoost's parameters: the defaults for this sample, a member's over those, and the user's settings over both."""
    rising = tuple(int(sample.origins[name].raises_risk) for name in sample.columns)
    has_evidence = np.bincount(sample.y, minlength=2).min() >= ENOUGH_TO_JUDGE
    defaults = {
        "objective": "binary:logistic",
        "monotone_constraints": rising if any(rising) else None,
        "max_depth": 5 if sample.time is None else 4,  # over time, finer patterns do not last
        "gamma": 5 if sample.time is not None and has_evidence else 0,  # nor do splits that may be chance
        "eta": (0.1 if len(sample) > 50_000 else 0.05) * (2 if settings.quick else 1),
        "colsample_bytree": 0.3 if len(sample.columns) > WIDE else 0.5,
        "min_child_weight": 1,
        "lambda": 5,
        "device": device(settings.device),
        "seed": sample.seed,
    }
    given = {
        "eval_metric": settings.stop_on,
        "max_depth": settings.depth,
        "gamma": settings.min_gain,
        "eta": settings.rate,
        "subsample": settings.row_share,
        "colsample_bytree": settings.column_share,
        "min_child_weight": settings.min_leaf_weight,
        "lambda": settings.l2,
        "max_bin": _bins(sample, settings),
    }
    chosen = defaults | (member or {}) | {key: value for key, value in given.items() if value is not None}
    return {key: value for key, value in chosen.items() if value is not None}


def _bins(sample: Sample, settings: XGBoost) -> int:
    """On a wide table, most of the time goes on each node's histograms."""
    return settings.bins or (32 if settings.quick and len(sample.columns) > WIDE else 128)


class Binned:
    """A sample's values and weights, from which XGBoost makes its matrices."""

    def __init__(self, sample: Sample, settings: XGBoost, further: FurtherInputs | None = None) -> None:
        further = further or FurtherInputs()
        self.sample, self.settings, self.values = sample, settings, further.added_to(tree_values(sample.X))
        levels = [len(column.array.categories) if is_category(column) else 0 for _, column in sample.X.items()]
        self.levels = [count if count <= settings.max_levels else 0 for count in levels] + [0] * len(further)
        self.kinds, self.bins = ["c" if count else "q" for count in self.levels], _bins(sample, settings)
        self.weight = sample.weight / sample.weight.mean() * (self._thinning() if settings.thin else 1)
        self._hidden: list[int] | None = None  # once it is `gapless`

    def gapless(self, factor: np.ndarray, hidden: list[int]) -> Self:
        """The same rows with their weights multiplied, and without the columns at the `hidden` positions.

        A gap counts as higher than any value, and a category as its code. Rows without gaps take a quarter of the
        memory and little over half of the time, and deep trees have splits to spare for telling a gap apart.
        """
        other = copy(self)
        other.weight = self.weight * factor / np.average(factor, weights=self.weight)
        other.levels, other.kinds, other._hidden = [0] * len(self.levels), ["q"] * len(self.kinds), hidden
        vars(other).pop("_edges", None)
        return other

    def search(self, parameters: Parameters, folds: list[Fold], surplus: float = 1) -> Stopped:
        """Grow a booster for each fold, side by side, until their mean measure stops gaining.

        They get `surplus` times the best number of rounds.
        """
        settings, _ = self.settings, self._edges
        step = STEP if settings.tolerance else 1
        own = parameters | {"nthread": self._threads(len(folds))}

        def started(number: int) -> Booster:
            train, _, judges = folds[number]
            return Booster(own | {"seed": own["seed"] + number}, self._matrix(train), self._matrix(judges, False))

        boosters, measures = in_threads(started, range(len(folds))), {}
        for done in tracked(range(0, settings.trees, step), f"Finding the number of trees, {step} at a time"):
            more = min(step, settings.trees - done)
            found = in_threads(lambda booster, more=more: booster.grow(more).held_measure(), boosters)  # type: ignore[misc]
            measures[done + more] = float(np.nanmean(found))
            if done + more - best_rounds(measures, settings) >= settings.patience > 0:
                break
        rounds = min(round(surplus * best_rounds(measures, settings)), settings.trees)
        in_threads(lambda booster: booster.grow(rounds - booster.rounds), boosters)
        return Stopped([self._for_gaps(booster.saved(rounds)) for booster in boosters], rounds, measures)

    def grow(self, parameters: Parameters, rounds: int, objective: Objective | None = None) -> bytes:
        """A booster of all the rows."""
        rows = self._matrix(np.ones(len(self.weight), bool))
        return self._for_gaps(Booster(parameters | {"nthread": self._threads(1)}, rows).grow(rounds, objective).saved())

    def _threads(self, boosters: int) -> int:
        return threads(int(np.count_nonzero(self.weight)) * len(self.kinds), boosters)

    def _values_of(self, rows: np.ndarray) -> np.ndarray:
        values = self.values[rows]
        if self._hidden is not None:
            values[:, self._hidden] = GAP
            np.fmin(values, GAP, out=values)
        return values

    def _for_gaps(self, saved: bytes) -> bytes:
        """The booster for rows that have their gaps."""
        return saved if self._hidden is None else with_gaps_right(saved)

    def _matrix(self, rows: np.ndarray, binned: bool = True) -> Matrix:
        rows = rows & (self.weight > 0)
        fields = {"label": self.sample.y[rows], "weight": self.weight[rows], "feature_types": self.kinds}
        bins = {"ref": self._edges, "max_bin": self.bins} if binned else {}
        return as_matrix(self._values_of(rows), binned, nthread=self._threads(1), **fields, **bins)

    @functools.cached_property
    def _edges(self) -> Matrix:
        """Bin edges for which both classes count the same. Plain quantiles would put a column's far tail,
        where the rare bad rows are, into one bin."""
        classes = [np.flatnonzero((self.sample.y == each) & (self.sample.weight > 0)) for each in (0, 1)]
        count = max(min(max(map(len, classes)), EDGE_ROWS, EDGE_ROWS_A_BIN * self.bins), *self.levels)
        values = self._values_of(
            np.concatenate([rows[np.arange(count) * len(rows) // count] for rows in classes if len(rows)])
        )
        for position in np.flatnonzero(self.levels):  # each level needs a bin, however rare
            values[:, position] = np.arange(len(values)) % self.levels[position]
        return as_matrix(values, feature_types=self.kinds, max_bin=self.bins, nthread=self._threads(1))

    def _thinning(self) -> np.ndarray | int:
        """How many rows each stands for, or 0 if it is left out. Every bad row stays.

        Most good rows teach nothing that others do not. A small pilot model finds those that look risky, which
        decide the top of the ranking, and they are the likeliest to stay.
        """
        y, seed = self.sample.y, self.sample.seed
        wanted = max(FEWEST_GOOD, int(y.sum()) * (QUICK_GOOD_PER_BAD if self.settings.quick else GOOD_PER_BAD))
        if np.count_nonzero(y == 0) < 2 * wanted:
            return 1
        some = thinning(y, min(PILOT_ROWS, 5 * int(y.sum()) + 1000), seed) > 0
        pilot = Booster(PILOT, as_matrix(self.values[some], label=y[some], nthread=1)).grow(PILOT_TREES).saved()
        chance = np.exp(read_trees(pilot, 0)[0].predict(self.values)[:, 0].astype(np.float64) / 2) * self.sample.weight
        for _ in range(5):  # the chances that are capped at 1 leave room for the others
            chance *= wanted / np.minimum(chance[y == 0], 1).sum()
        chance = np.where(y == 1, 1, chance.clip(1e-9, 1))
        order, stays = np.argsort(chance, kind="stable"), np.empty(len(y), bool)  # a systematic draw has less noise
        stays[order] = np.diff(np.floor(chance[order].cumsum() + np.random.default_rng(seed).random()), prepend=0) > 0
        return (stays | (chance == 1)) / chance


def best_rounds(measures: dict[int, float], settings: XGBoost) -> int:
    """The fewest rounds that come within `tolerance` of the best."""
    if not settings.patience:
        return max(measures)
    curve = np.fromiter(measures.values(), float) * (1 if settings.stop_on == "logloss" else -1)
    return list(measures)[int(np.argmax(curve <= curve.min() + settings.tolerance * abs(curve.min())))]
