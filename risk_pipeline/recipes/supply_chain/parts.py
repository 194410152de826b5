"""The card in three parts, and the weights among them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.sample import Origin
from risk_pipeline.errors import UserError
from risk_pipeline.recipes.supply_chain.chain_card_settings import Plan
from risk_pipeline.recipes.supply_chain.section import PLACES, ROLES, Weights
from risk_pipeline.scorecard.fitted_card import Card

PARTS = {"firm": ROLES, "commodity": ("commodity",), "trade": ("trade",)}
POINTS = [f"{place}_points" for place in PLACES]  # with `base_points`, they add up to the score


def place_of(column: str, origin: Origin, plan: Plan) -> str:
    """The role or part whose points a column adds to."""
    inputs = {plan.columns.get(name) for name in origin.inputs}
    if column in plan.columns:
        return plan.columns[column]
    if origin.entity:
        place = plan.entities.get(origin.entity, "trade")
        return "trade" if place == "commodity" and "trade" in inputs else place  # a price against its norm
    return (inputs.pop() if len(inputs) == 1 else None) or "trade"


@dataclass(frozen=True)
class ChainCard(Card, tag="chain_card"):
    places: dict[str, str]  # by column
    unit = "points"

    def details(self, X: pd.DataFrame) -> dict[str, Any]:
        return self.parts(self.column_points(X))

    def parts(self, points: np.ndarray) -> dict[str, Any]:
        """From the points of each column to those of each role and part."""
        places = np.array([self.places[name] for name in self.columns])
        by_place = {f"{place}_points": points[:, places == place].sum(axis=1) for place in PLACES}
        firm = sum(by_place[f"{role}_points"] for role in ROLES)
        return {"base_points": np.full(len(points), self.base_points), "firm_points": firm, **by_place}

    def own_reasons(self, X: pd.DataFrame, settings: Any) -> None:
        """None by bin: a reason is a sentence with the row's own value."""

    def references(self, against: str) -> dict[str, int]:
        """A reason is a column's points themselves."""
        return dict.fromkeys(self.columns, 0)

    def contributions(self, X: pd.DataFrame) -> np.ndarray:
        """The points themselves, so that a reason is something that the parts show."""
        return self.column_points(X) * np.sign(self.scale.slope)


def spreads(terms: np.ndarray, places: list[str], weight: np.ndarray) -> dict[str, float]:
    """The standard deviation of each role's and part's sum. `terms` has a column for each of `places`."""
    groups = {role: (role,) for role in ROLES} | PARTS
    sums = {name: terms[:, np.isin(places, group)].sum(axis=1) for name, group in groups.items()}
    return {name: float(np.sqrt(np.cov(total, aweights=weight, ddof=0))) for name, total in sums.items()}


def multipliers(terms: np.ndarray, places: list[str], weight: np.ndarray, weights: Weights) -> np.ndarray:
    """For each column, the factor that makes the spreads of roles and parts proportional to their weights."""
    learned, factors = spreads(terms, places, weight), np.ones(len(places))

    def rescale(wanted: dict[Any, float]) -> None:
        now = spreads(terms * factors, places, weight)
        for name, spread in wanted.items():
            factors[np.isin(places, PARTS.get(name, [name]))] *= spread / now[name] if now[name] else 0

    rescale(weights.roles)
    rescale(weights.parts or {"firm": learned["firm"]})
    if places and not factors.any():
        raise UserError("supply_chain.weights: no part that has a weight has a column on the card. Change them.")
    return factors


def for_each_role(card: Card, pooled: dict[str, dict[str, str]], weights: dict[Any, float]) -> Card:
    """A card that was fitted on firms, whatever their role, made to score all the firms of a declaration.

    `pooled` gives each firm column's name in each role. A missing value gets no points, so a firm's own row,
    where the other roles are blank, keeps its score.
    """
    factors = {role: weight * len(weights) / sum(weights.values()) for role, weight in weights.items()}
    base, points, source = card.base_points, {}, {}
    for name in card.columns:
        own = card.bin_points[name]
        if name not in pooled:
            points[name], source[name] = own, name
            continue
        missing = int(own[card.bins.by_column[name].cuts.missing])
        base += missing
        for role, column in pooled[name].items():
            points[column] = np.rint((own - missing) * factors.get(role, 1)).astype(np.int64)
            source[column] = name
    at = np.array([card.columns.index(name) for name in source.values()], dtype=int)
    with_intercept = np.r_[0, at + 1]
    regression = replace(
        card.regression,
        coefficients=card.regression.coefficients[at],
        covariance=card.regression.covariance[np.ix_(with_intercept, with_intercept)],
    )
    bins = replace(card.bins, by_column={column: card.bins.by_column[name] for column, name in source.items()})
    return Card(list(points), bins, points, base, card.scale, regression)
