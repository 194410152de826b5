"""The card as a supply chain fits it: under the user's weights, and on declarations or on firms."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Part
from risk_pipeline.core.report_blocks import Note, ReportBlock, Table
from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.types import Types, is_category
from risk_pipeline.models.shared.newton import fit_logistic
from risk_pipeline.recipes.supply_chain import chain_card_settings as step
from risk_pipeline.recipes.supply_chain.parts import PARTS, ChainCard, for_each_role, multipliers, place_of, spreads
from risk_pipeline.recipes.supply_chain.section import ROLES, Weights
from risk_pipeline.scorecard import card as plain
from risk_pipeline.scorecard.binning import fit_bins, training_woe
from risk_pipeline.scorecard.bins import Bins
from risk_pipeline.scorecard.card_fitting import Chosen, filtered, pointed, stepwise
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scorecard.woe import evidence


@dataclass(frozen=True)
class _Training:
    """The rows as the card learns from them. Where they are firms, all roles share one set of columns."""

    sample: Sample
    places: dict[str, str]
    pooled: dict[str, dict[str, str]]  # each shared column's name in each role
    weights: Weights  # those that the fit applies

    @classmethod
    def of(cls, sample: Sample, plan: step.Plan) -> "_Training":
        places = {name: place_of(name, sample.origins[name], plan) for name in sample.columns}
        if not plan.by_firm:
            return cls(sample, places, {}, plan.weights)
        pooled: dict[str, dict[str, str]] = defaultdict(dict)
        for name, place in places.items():
            if place in ROLES:
                pooled["firm_" + name.removeprefix(f"{place}_")][place] = name
        shared = pd.DataFrame({name: _whichever(sample.X[[*own.values()]]) for name, own in pooled.items()})
        others = sample.X[[name for name, place in places.items() if place not in ROLES]]
        X = pd.concat([Types.fit(shared).impose(shared), others], axis="columns")
        firms = replace(sample, X=X, origins=sample.origins | dict.fromkeys(pooled, Origin()))
        places |= {name: next(iter(own)) for name, own in pooled.items()}
        return cls(firms, places, dict(pooled), Weights(parts=plan.weights.parts))

    @property
    def is_weighted(self) -> bool:
        return self.weights != Weights()

    def weighted(self, sample: Sample, bins: Bins, chosen: Chosen, settings: step.ChainCard) -> Chosen:
        """The user's proportions. One slope and the intercept are fitted again, so the probability holds."""
        kept, model = chosen.selection.kept, chosen.model
        if not self.is_weighted or not kept:
            return chosen
        terms = training_woe(sample, bins.keep(kept), settings.bins) * model.coefficients
        factors = multipliers(terms, [self.places[name] for name in kept], sample.weight, self.weights)
        total = terms @ factors
        line = fit_logistic(total[:, None] / total.std(), sample.y, evidence(sample), signs=1)
        factors = np.r_[1, factors * line.coefficients[0] / total.std()]
        coefficients, covariance = (
            model.coefficients * factors[1:],
            model.covariance * np.outer(factors, factors),
        )
        model = replace(model, intercept=line.intercept, coefficients=coefficients, covariance=covariance)
        return replace(chosen, model=model)


def _whichever(columns: pd.DataFrame) -> pd.Series:
    """A firm's row fills the columns of its own role only."""
    return reduce(pd.Series.fillna, (c.astype("str") if is_category(c) else c for _, c in columns.items()))


def fit_part(name: str, sample: Sample, settings: step.ChainCard, earlier: dict[str, Any]) -> Part:
    training = _Training.of(sample, settings.plan)
    part = plain.fit_part(name, training.sample, settings, earlier)
    if name != "stepwise":
        return part
    return replace(part, state=training.weighted(training.sample, earlier["bins"].state, part.state, settings))


def fit(sample: Sample, settings: step.ChainCard, earlier: dict[str, Any]) -> Fitted:
    training, earlier = _Training.of(sample, settings.plan), dict(earlier)
    for name in settings.parts():
        earlier[name] = earlier.get(name) or fit_part(name, sample, settings, earlier)
    fitted = plain.fit(training.sample, settings, earlier)
    card, held_out = fitted.model, fitted.held_out
    assert isinstance(card, Card) and held_out is not None
    if training.pooled:
        card = for_each_role(card, training.pooled, settings.plan.weights.roles)
    model = ChainCard(**vars(card), places={name: training.places[name] for name in card.columns})
    if training.is_weighted:
        held_out = _held_out(training, settings)
    shares = _shares(model, sample)
    blocks = [*_blocks(model, shares, settings.plan.weights), *fitted.blocks]
    return Fitted(model, held_out, blocks, fitted.figures | {"weights": shares})


def _held_out(training: _Training, settings: step.ChainCard) -> np.ndarray:
    held = training.sample.held_out()
    train, probability = training.sample.take(~held), np.full(len(held), np.nan)
    bins = fit_bins(train, settings.bins)
    chosen = stepwise(train, bins.keep(filtered(train, bins, settings).kept), settings)
    card = pointed(train, bins, training.weighted(train, bins, chosen, settings))
    probability[held] = card.probability(training.sample.X[held])
    return probability


def _shares(model: ChainCard, sample: Sample) -> dict[str, float]:
    """Each part's weight among the parts, and each role's among the roles."""
    spread = spreads(model.column_points(sample.X), list(model.places.values()), sample.weight)
    return {
        name: spread[name] / (sum(spread[each] for each in group) or 1)
        for group in (tuple(PARTS), ROLES)
        for name in group
    }


def _blocks(model: ChainCard, shares: dict[str, float], weights: Weights) -> list[ReportBlock]:
    def columns(name: str) -> int:
        return sum(place in PARTS.get(name, [name]) for place in model.places.values())

    given: dict[Any, float] = {**weights.parts, **weights.roles}
    rows = [(name, share, columns(name), "set" if name in given else "learned") for name, share in shares.items()]
    note = "A weight is a share of the spread (standard deviation) of points: among parts, or among roles."
    table = Table("Weights", pd.DataFrame(rows, columns=["part", "weight", "columns", "source"]), note, ["weight"])
    idle = [name for name, weight in given.items() if weight and not columns(name)]
    return [
        table,
        *(Note(f"'{name}' has a weight, but no column on the card.", warning=True) for name in idle),
    ]
