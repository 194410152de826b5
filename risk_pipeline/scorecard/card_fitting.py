"""From bins to a card: the filters, the stepwise search, the joint fit and the points."""

import math
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from statistics import NormalDist

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import one_blas_thread
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.core.stored import Stored
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.models.shared.fit_rows import validation_masks
from risk_pipeline.models.shared.newton import Logistic, fit_logistic
from risk_pipeline.reports.text import for_page
from risk_pipeline.scorecard import card_settings as step
from risk_pipeline.scorecard.binning import fit_bins, training_woe
from risk_pipeline.scorecard.bins import Bins, ColumnBins
from risk_pipeline.scorecard.false_discovery import lucky
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scorecard.information_value import weak
from risk_pipeline.scorecard.joint import Joint, fit_jointly
from risk_pipeline.scorecard.optimal import FEW_CELLS
from risk_pipeline.scorecard.stepwise import Regressions, search
from risk_pipeline.scorecard.variance_inflation import correlations, inflated
from risk_pipeline.scorecard.woe import evidence
from risk_pipeline.selection.correlation import stand_ins
from risk_pipeline.selection.stability import unstable

SIGN = -1  # more evidence of good must lower the odds of bad
CORRELATED_ROWS = 50_000  # enough for two decimals
STRICT_CAUTION = 4.0
LITTLE = 0.005  # of AUC, which a shorter card may lose on the latest training rows
FEWEST_TO_COMPARE = 50  # latest rows of each class; on fewer, chance decides which card does better
DEFAULTS = step.Card()


@dataclass(frozen=True)
class Chosen(Stored, tag="chosen"):
    selection: Selection
    model: Logistic  # on the kept columns' WOE, at the true bad rate


def fit_card(sample: Sample, bins: Bins, settings: step.Card) -> Card:
    """All the stages after the bins, in one."""
    chosen = chosen_columns(sample, bins, settings)
    return pointed(sample, bins, chosen, jointly(sample, bins, chosen, settings))


def chosen_columns(sample: Sample, bins: Bins, settings: step.Card) -> Chosen:
    return stepwise(sample, bins.keep(filtered(sample, bins, settings).kept), settings)


def strict(settings: step.Card) -> step.Card:
    """Settings that ask more evidence of each bin and column."""
    bins = settings.bins.model_copy(update={"caution": STRICT_CAUTION})
    return settings.model_copy(update={"bins": bins, "stepwise": "bic"})


def shortens(sample: Sample, settings: step.Card) -> bool:
    """Whether `strict` settings do about as well on the latest training rows.

    Populations move, so detail that is real among the training rows often does not last.
    """
    is_open = (settings.stepwise, settings.bins.caution) == (DEFAULTS.stepwise, DEFAULTS.bins.caution)
    if not (settings.shorten and is_open and sample.time is not None and (masks := validation_masks(sample))):
        return False
    train, latest, classic = sample.take(~masks[0]), sample.take(masks[0]), settings.model_copy(update={"joint": False})
    if np.bincount(latest.y, minlength=2).min() < FEWEST_TO_COMPARE:
        return False
    cards = [fit_card(train, fit_bins(train, each.bins), each) for each in (classic, strict(classic))]
    long, short = (auc(latest.y, card.probability(latest.X), latest.weight) for card in cards)
    return short > long - LITTLE and bool(cards[1].columns)


def filtered(sample: Sample, bins: Bins, settings: step.Card) -> Selection:
    """Drop weak, chance and unstable columns, then those that stronger ones stand in for."""
    iv, forced = bins.iv, settings.force_in
    if absent := [name for name in forced if name not in iv]:
        raise UserError(
            f"force_in: '{absent[0]}' does not reach the card, as it is ignored or protected, or a selection "
            "step dropped it. Loosen that, or give the card an earlier `columns_from`."
        )
    shifts, shifting = unstable(sample.keep(bins.columns), settings.max_psi or math.inf)
    if settings.max_psi == DEFAULTS.max_psi:
        shifting = {name: why for name, why in shifting.items() if not _only_the_mix_moved(sample, bins, name)}
    failed = shifting | lucky(bins, sample, settings.max_luck) | weak(iv, settings.min_iv)
    reasons = {name: why for name, why in failed.items() if name not in forced}
    reasons |= {name: "forced out" for name in settings.force_out if name in iv}

    left = sorted((name for name in iv if name not in reasons), key=lambda c: (c not in forced, -iv[c]))
    with one_blas_thread():
        some = slice(None, None, len(sample) // CORRELATED_ROWS + 1)
        alike = correlations(training_woe(sample, bins.keep(left), settings.bins, some), sample.weight[some], left)
    for name, twin in stand_ins(alike.abs().clip(upper=1), left, settings.max_correlation).items():
        if name not in forced:
            reasons[name] = f"WOE correlated {alike.at[name, twin]:.3f} with that of '{twin}'"
    left = [name for name in left if name not in reasons]
    factors, explained = inflated(alike.loc[left, left], iv, settings.max_inflation or math.inf, forced)

    figures = {"iv": list(iv.values()), "inflation": [factors.get(name, np.nan) for name in iv]}
    if sample.time is not None:
        figures["psi"] = shifts
    return Selection.dropping(bins.columns, reasons | explained, figures)


def _only_the_mix_moved(sample: Sample, bins: Bins, name: str) -> bool:
    """Whether a column has few values, whose WOE still holds in the latest third of the rows, as for a new product."""
    if sample.X[name].nunique() > FEW_CELLS:
        return False
    latest = slice(len(sample) * 2 // 3, None)
    woe, y, weight = bins.keep([name]).woe(sample.X[latest]), sample.y[latest], evidence(sample)[latest]
    fit = fit_logistic(woe, y, weight)
    return bool(-fit.coefficients[0] > max(0.5, 3 * fit.errors[1]))


def stepwise(sample: Sample, bins: Bins, settings: step.Card) -> Chosen:
    names, weight = bins.columns, evidence(sample)
    good, bad = np.bincount(sample.y, weight)
    balanced = settings.class_weight == "balanced"
    if balanced:
        weight = weight * ((good + bad) / 2 / np.array([good, bad]))[sample.y]
    fits = Regressions(training_woe(sample, bins, settings.bins), sample.y, weight, settings.l2, SIGN * settings.signs)
    if isinstance(settings.stepwise, str):
        cost = 2.0 if settings.stepwise == "aic" else math.log(good + bad)
    else:
        cost = NormalDist().inv_cdf(settings.stepwise / 2) ** 2
    forced = tuple(at for at, name in enumerate(names) if name in settings.force_in)
    with one_blas_thread():
        found = search(fits, cost, forced, settings.max_columns or len(names))

    reasons = {}
    for at, name in enumerate(names):
        if at not in found.chosen:
            gain = found.chi_square[at]
            why = f"would gain a chi-square of only {gain:.2f}" if gain <= cost else "the card is full"
            reasons[name] = "its coefficient would have the wrong sign" if np.signbit(gain) else why
    steps = pd.DataFrame([(names[at], *rest) for at, *rest in found.steps], columns=["column", "action", "chi_square"])
    note = f"A column must gain a chi-square of {cost:.3g}{', with a coefficient of the right sign' * settings.signs}."
    block = Table("Stepwise search", for_page(steps.astype({"column": "str"})), note)
    selection = Selection.dropping(names, reasons, {"chi_square": abs(found.chi_square)}, blocks=[block])
    model = found.model
    if balanced and settings.true_odds:
        # The intercept is refitted on the true weights: a shift by the class ratio is exact only in theory.
        log_odds = replace(model, intercept=0.0).log_odds(fits.X[:, list(found.chosen)])
        model = replace(model, intercept=_intercept(log_odds, sample))
    return Chosen(selection, model)


def _intercept(log_odds: np.ndarray, sample: Sample) -> float:
    """The shift that makes the mean probability the bad rate."""
    from scipy.optimize import brentq

    return brentq(lambda shift: sample.weight @ (expit(log_odds + shift) - sample.y), -100, 100)


def jointly(sample: Sample, bins: Bins, chosen: Chosen, settings: step.Card) -> Joint:
    if not settings.fits_jointly:
        return Joint()
    with one_blas_thread():
        return fit_jointly(sample, bins.keep(chosen.selection.kept), chosen.model, settings)


def pointed(sample: Sample, bins: Bins, chosen: Chosen, joint: Joint | None = None) -> Card:
    """Whole points for each bin. The base takes up their mean rounding error."""
    bins, model, scale = bins.keep(chosen.selection.kept), chosen.model, sample.scale
    if not (is_joint := bool(joint and joint.values)) or not joint:
        values = {
            name: each.woe * b for (name, each), b in zip(bins.by_column.items(), model.coefficients, strict=True)
        }
        joint = Joint(None, model.intercept, values)
    base, points, tables = float(scale.points(np.array(joint.intercept))), {}, []
    for name, column in bins.by_column.items():
        exact = scale.slope * joint.values[name]
        points[name] = np.rint(exact).astype(np.int64)
        base += np.average(exact - points[name], weights=column.good + column.bad)
    for table, value in joint.tables:
        if whole := round(scale.slope * value):
            tables.append(replace(table, points=whole))
    words = meanings(sample, bins.columns)
    card = Card(bins.columns, bins, points, round(base), scale, model, tables=tables, words=words)
    return _without_idle_edges(replace(card, method="joint")) if is_joint else card


def meanings(sample: Sample, columns: list[str]) -> dict[str, str]:
    return {name: words for name in columns if (words := sample.origins[name].words)}


def _without_idle_edges(card: Card) -> Card:
    """The same scores in fewer lines: neighbours with equal points become one bin, unless the modeller set them."""
    by_column, points, tables = dict(card.bins.by_column), dict(card.bin_points), card.tables
    for name, bins in card.bins.by_column.items():
        differs = np.diff([points[name], *(table.risky[name] for table in tables if name in table.risky)]).any(axis=0)
        starts = np.flatnonzero(np.r_[True, differs] | (np.arange(len(bins.woe)) >= bins.cuts.regular))
        if bins.trend != "fixed" and len(starts) < len(bins.woe):
            by_column[name], points[name] = _joined(bins, starts), points[name][starts]
            tables = [replace(t, risky={n: s[starts] if n == name else s for n, s in t.risky.items()}) for t in tables]
    return replace(card, bins=Bins(by_column), bin_points=points, tables=tables)


def _joined(bins: ColumnBins, starts: np.ndarray) -> ColumnBins:
    """Each bin takes in those up to the next start."""
    good, bad, cuts = np.add.reduceat(bins.good, starts), np.add.reduceat(bins.bad, starts), bins.cuts
    runs = list(pairwise(starts[starts <= cuts.regular]))
    if cuts.groups is None:
        cuts = replace(cuts, edges=[cuts.edges[start - 1] for start, _ in runs[1:]])
    else:
        cuts = replace(cuts, groups=[[*chain.from_iterable(cuts.groups[start:end])] for start, end in runs])
    woe, grown = bins.woe[starts], (np.diff(starts, append=len(bins.woe)) > 1) & (good * bad > 0)
    woe[grown] = np.log(good[grown] / good.sum() / (bad[grown] / bad.sum()))
    thin = None if bins.thin is None else np.logical_and.reduceat(bins.thin, starts)
    return replace(bins, cuts=cuts, good=good, bad=bad, woe=woe, thin=thin)
