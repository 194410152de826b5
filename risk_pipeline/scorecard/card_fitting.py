"""From bins to a card: the filters, the stepwise search and the points."""

import functools
import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.core.stored import Stored
from risk_pipeline.errors import UserError
from risk_pipeline.models.shared.newton import Logistic
from risk_pipeline.reports.text import for_page
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard.binning import evidence_per_row, frequencies, training_woe
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.scorecard.false_discovery import lucky
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scorecard.information_value import weak
from risk_pipeline.scorecard.stepwise import Regressions, search
from risk_pipeline.scorecard.variance_inflation import correlations, inflated
from risk_pipeline.selection.correlation import stand_ins
from risk_pipeline.selection.stability import unstable

SIGN = -1  # more evidence of good must lower the odds of bad
WIDE = 200  # columns


@dataclass(frozen=True)
class Chosen(Stored, tag="chosen"):
    selection: Selection
    model: Logistic  # on the kept columns' WOE, at the true bad rate


def fit_card(sample: Sample, bins: Bins, settings: step.Card) -> Card:
    """All the stages in one."""
    kept = filtered(sample, bins, settings).kept
    return pointed(sample, bins, stepwise(sample, bins.keep(kept), settings))


def filtered(sample: Sample, bins: Bins, settings: step.Card) -> Selection:
    """Drop weak, lucky and unstable columns, then those that stronger ones stand in for."""
    iv, forced = bins.iv, settings.force_in
    if absent := [name for name in forced if name not in iv]:
        raise UserError(
            f"force_in: '{absent[0]}' does not reach the card, as it is ignored or protected, or a selection "
            "step dropped it. Loosen that, or give the card an earlier `columns_from`."
        )
    shifts, shifting = unstable(sample.keep(bins.columns), settings.max_psi)
    failed = shifting | lucky(bins, sample, settings.max_luck) | weak(iv, settings.min_iv)
    reasons = {name: why for name, why in failed.items() if name not in forced}
    reasons |= {name: "forced out" for name in settings.force_out if name in iv}

    left = sorted((name for name in iv if name not in reasons), key=lambda c: (c not in forced, -iv[c]))
    with _threads_for(left):
        alike = correlations(training_woe(sample, bins.keep(left), settings.bins), sample.weight, left)
    for name, twin in stand_ins(alike.abs(), left, settings.max_correlation).items():
        if name not in forced:
            reasons[name] = f"WOE correlated {alike.at[name, twin]:.3f} with that of '{twin}'"
    left = [name for name in left if name not in reasons]
    factors, explained = inflated(alike.loc[left, left], iv, settings.max_inflation, forced)

    figures = {"iv": list(iv.values()), "inflation": [factors.get(name, np.nan) for name in iv]}
    if sample.time is not None:
        figures["psi"] = shifts
    return Selection.dropping(bins.columns, reasons | explained, figures)


def stepwise(sample: Sample, bins: Bins, settings: step.Card) -> Chosen:
    names, weight = bins.columns, frequencies(sample.weight)
    weight = weight * evidence_per_row(sample.y, weight)
    good, bad = np.bincount(sample.y, weight)
    balanced = settings.class_weight == "balanced"
    if balanced:
        weight = weight * ((good + bad) / 2 / np.array([good, bad]))[sample.y]
    fits = Regressions(training_woe(sample, bins, settings.bins), sample.y, weight, settings.l2, SIGN)
    if isinstance(settings.stepwise, str):
        cost = 2.0 if settings.stepwise == "aic" else math.log(good + bad)
    else:
        cost = NormalDist().inv_cdf(settings.stepwise / 2) ** 2
    forced = tuple(at for at, name in enumerate(names) if name in settings.force_in)
    with _threads_for(names):
        found = search(fits, cost, forced, settings.max_columns or len(names))

    reasons = {}
    for at, name in enumerate(names):
        if at not in found.chosen:
            gain = found.chi_square[at]
            why = f"would gain a chi-square of only {gain:.2f}" if gain <= cost else "the card is full"
            reasons[name] = "its coefficient would have the wrong sign" if np.signbit(gain) else why
    steps = pd.DataFrame([(names[at], *rest) for at, *rest in found.steps], columns=["column", "action", "chi_square"])
    note = f"A column must gain a chi-square of {cost:.3g}, with a coefficient of the right sign."
    block = Table("Stepwise search", for_page(steps.astype({"column": "str"})), note)
    selection = Selection.dropping(names, reasons, {"chi_square": abs(found.chi_square)}, blocks=[block])
    model = found.model
    if balanced:
        # The intercept is refitted on the true weights: a shift by the class ratio is exact only in theory.
        log_odds = replace(model, intercept=0.0).log_odds(fits.X[:, list(found.chosen)])
        model = replace(model, intercept=_intercept(log_odds, sample))
    return Chosen(selection, model)


_thread_pools = functools.cache(ThreadpoolController)


def _threads_for(columns: list[str]) -> Any:
    """On few columns, BLAS's threads spend longer waiting for each other than working."""
    return _thread_pools().limit(limits=1 if len(columns) < WIDE else None, user_api="blas")


def _intercept(log_odds: np.ndarray, sample: Sample) -> float:
    """The shift that makes the mean probability the bad rate."""
    from scipy.optimize import brentq

    return brentq(lambda shift: sample.weight @ (expit(log_odds + shift) - sample.y), -100, 100)


def pointed(sample: Sample, bins: Bins, chosen: Chosen) -> Card:
    """Whole points for each bin. The base takes up their mean rounding error."""
    bins, model, scale = bins.keep(chosen.selection.kept), chosen.model, sample.scale
    base, points = float(scale.points(np.array(model.intercept))), {}
    for (name, column), coefficient in zip(bins.by_column.items(), model.coefficients, strict=True):
        exact = scale.slope * coefficient * column.woe
        points[name] = np.rint(exact).astype(np.int64)
        base += np.average(exact - points[name], weights=column.good + column.bad)
    return Card(bins.columns, bins, points, round(base), scale, model)
