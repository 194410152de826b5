"""One fit: the terms of some stages, learned from these rows alone, and their weights."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.errors import UserError
from risk_pipeline.models.shared.design import Design
from risk_pipeline.models.shared.fit_rows import thinned
from risk_pipeline.models.shared.newton import fit_logistic
from risk_pipeline.recipes.staged_logistic.curves import Curves
from risk_pipeline.recipes.staged_logistic.hashing import hashed
from risk_pipeline.recipes.staged_logistic.linear import Linear, Terms
from risk_pipeline.recipes.staged_logistic.solvers import gradient_steps, sparse_newton
from risk_pipeline.recipes.staged_logistic.staged_logistic_settings import StagedLogistic
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.card_settings import Card
from risk_pipeline.scorecard.false_discovery import lucky
from risk_pipeline.scorecard.woe import frequencies

INTERCEPT = "(intercept)"
LEVELS = 30  # a category's commonest levels get dense flags, and all of them a hashed column
MOST_CROSSED = 5
FEW_COLUMNS, ROWS_A_COLUMN = 30, 10  # with more columns, each needs this many rows of the rarer class
SHAPE_ROWS = 4000  # enough for quantiles, means and deviations
MOST_VALUES = 100_000_000  # of the dense matrix; past it, rows are thinned and weighted up
WIDEST_HESSIAN = 800


@dataclass(frozen=True)
class Balance:
    good_share: float
    bad_weight: float

    @classmethod
    def of(cls, sample: Sample, settings: StagedLogistic) -> "Balance":
        """The published fifth and tenfold weight suit very rare bad rows, and fade out as they get common."""
        good, bad = np.bincount(sample.y, minlength=2).tolist()
        share = settings.good_share or min(max(10 * bad / good, 0.2), 1)
        return cls(share, settings.bad_weight or min(max(share * good / bad / 10, 1), 10))

    @property
    def correction(self) -> float:
        return math.log(self.good_share / self.bad_weight)


def proposed_crosses(sample: Sample, categories: list[str]) -> list[list[str]]:
    """Categories with too many levels for flags, and the pairs of the first few."""
    large = [[name] for name in categories if len(sample.X[name].cat.categories) > LEVELS + 1]
    return large + [list(pair) for pair in itertools.combinations(categories[:MOST_CROSSED], 2)]


def listed_crosses(sample: Sample, settings: StagedLogistic) -> list[list[str]]:
    """Those of the settings whose columns are all here."""
    crosses = [cross for cross in settings.crosses if set(cross) <= set(sample.columns)]
    for name in itertools.chain(*crosses):
        if not is_category(sample.X[name]):
            raise UserError(f"`crosses` names '{name}', which holds numbers. List it under `categories`.")
    return crosses


def fit_terms(sample: Sample, additions: list[str], settings: StagedLogistic) -> Terms:
    few = thinned(sample, max(SHAPE_ROWS, len(sample) // 10))
    ranked: list[str] = []
    crowded = len(sample.columns) > max(FEW_COLUMNS, np.bincount(sample.y).min() / ROWS_A_COLUMN)
    if not settings.stages and (additions or crowded):
        bins = fit_bins(few)
        if crowded:  # so many weights would learn noise
            noise = lucky(bins, few, Card().max_luck)
            few = few.keep(name for name in few.columns if name not in noise)
        ranked = sorted(few.columns, key=lambda name: -bins.by_column[name].iv)
    # Where bad rows are rare they are the outliers, so the clipping stays well short of their share.
    design = Design.fit(few, LEVELS, tail=min(0.005, np.average(sample.y, weights=sample.weight) / 20))
    categories = [name for name in ranked if is_category(sample.X[name])]
    curves = Curves.fit(few, [name for name in ranked if name not in categories], additions)
    crosses = listed_crosses(sample, settings) if settings.crosses else proposed_crosses(sample, categories)
    return Terms(design, curves, crosses if "crosses" in additions else [], settings.hash_columns)


def fit_linear(
    sample: Sample, additions: list[str], settings: StagedLogistic, balance: Balance, start: dict[str, float]
) -> tuple[Linear, Sample, np.ndarray]:
    """The model, the rows that it was fitted on, and their log-odds. Weights begin at `start`, by name.

    `sample` has its good rows thinned already, or weighted down.
    """
    terms = fit_terms(sample, additions, settings)
    sample = thinned(sample, MOST_VALUES // max(len(terms.names), 1))
    dense, y = terms.dense(sample.X), sample.y
    weight = sample.weight * np.where(y, balance.bad_weight, 1)
    first = np.array([start.get(name, 0.0) for name in (INTERCEPT, *terms.names)])
    used, effects, height = (np.empty(0, np.int32), np.empty((len(y), 0)), 0.5 / max(len(terms.crosses), 1) ** 0.25)
    if terms.crosses or dense.shape[1] > WIDEST_HESSIAN:
        used, flags = _flags(hashed(sample.X, terms.crosses, terms.hash_columns), terms.hash_columns, height)
        parameters = sparse_newton(dense, flags, y, weight, settings.penalty, np.r_[first, np.zeros(len(used))])
        effects = height * parameters[len(first) :][flags.indices].reshape(len(y), len(terms.crosses))
    elif settings.solver == "published":
        parameters = gradient_steps(dense, y, weight, first, settings.steps, settings.rate)
    else:
        parameters = fit_logistic(dense, y, weight, settings.penalty, first if start else None).parameters
    (intercept,), weights, of_hashed = np.split(parameters, [1, len(first)])
    columns = list(dict.fromkeys(itertools.chain(*terms.sources)))
    deviations = np.sqrt(np.r_[np.einsum("ij,ij->j", dense, dense) / len(y), effects.var(axis=0)])
    model = Linear(columns, terms, intercept, balance.correction, weights, deviations, used, of_hashed * height)
    log_odds = dense @ weights + effects.sum(axis=1) + intercept + balance.correction
    return model, sample, log_odds


def in_rows(sample: Sample) -> Sample:
    return replace(sample, weight=frequencies(sample.weight), context=None, grade=None)


def by_name(model: Linear) -> dict[str, float]:
    return {INTERCEPT: float(model.intercept), **dict(zip(model.terms.names, model.weights.tolist(), strict=True))}


def _flags(landed: np.ndarray, size: int, height: float) -> tuple[np.ndarray, sparse.csr_array]:
    """The hashed columns that are in use, and a matrix of those alone."""
    is_used = np.zeros(size, dtype=bool)
    is_used[landed] = True
    position = (np.cumsum(is_used, dtype=np.int32) - 1)[landed.ravel()]
    ends = np.arange(len(landed) + 1) * landed.shape[1]
    flags = sparse.csr_array((np.full(landed.size, height), position, ends), (len(landed), int(is_used.sum())))
    return np.flatnonzero(is_used).astype(np.int32), flags
