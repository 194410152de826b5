from typing import Literal

from pydantic.json_schema import SkipJsonSchema

from risk_pipeline.recipes.supply_chain.section import Place, Weights
from risk_pipeline.scorecard.card_settings import Card
from risk_pipeline.workflow.values import Section


class Plan(Section):
    """What the card needs of the `supply_chain` section."""

    entities: dict[str, Place] = {}
    """The role or part that each entity adds to."""
    columns: dict[str, Place] = {}
    """The same for columns."""
    weights: Weights = Weights()
    """The user's weights."""
    by_firm: bool = False
    """Whether a training row is a firm."""


class ChainCard(Card):
    """A scorecard whose points add up in three parts: firm (by role), commodity and trade."""

    kind = "chain_card"
    plan: SkipJsonSchema[Plan] = Plan()
    """Filled in from `supply_chain`."""
    joint: SkipJsonSchema[Literal[False]] = False
    """The weights of parts and roles act on the regression on WOE, so the points are not fitted jointly."""
    shorten: SkipJsonSchema[Literal[False]] = False
    """The card keeps its bins."""
    segments: SkipJsonSchema[None] = None
    """There is one card for all declarations."""
    imported: SkipJsonSchema[None] = None
    """The card is always fitted."""
