"""An assessment as the page and the API give it."""

from datetime import datetime

from pydantic import BaseModel, Field


class Reading(BaseModel):
    column: str = Field(description="The feature's name in the store and on the card.")
    name: str
    topic: str | None = None
    days: float | None = Field(None, description="The window that it covers.")
    value: float | str | None
    usual: float | str | None = Field(None, description="In training declarations that passed, if the model reads it.")
    points: int | None = Field(description="Null where it is not on the card.")
    assessed: bool = Field(True, description="False where it needs something that was not given. It has no points.")
    sentence: str | None = Field(None, description="For a reason: the value and what is usual, in words.")


class Firm(BaseModel):
    role: str
    id: str
    name: str | None
    known: bool = Field(description="Whether it has declarations in this role or is in the register.")
    other_roles: list[str] = Field(description="The roles in which it declares, if it never does in this one.")
    listed: bool
    points: int | None = Field(description="Like its indicators, as in its riskiest chain.")
    indicators: list[Reading]


class Chain(BaseModel):
    firms: dict[str, str | None] = Field(description="The id in each role.")
    score: float
    probability: float
    level: str
    high_risk: bool
    listed: bool = Field(description="Whether a firm is on the dishonest list, which sets the level.")
    decision: str = Field(description="`approve`, `review` or `decline`, by the workflow's `decisions`.")
    rule: str | None = Field(description="The rule that decided, if one did.")
    points: dict[str, int] = Field(description="base + firm + commodity + trade = score. Roles add up to firm.")
    reasons: list[Reading]
    not_assessed: list[str] = Field(description="Roles, `commodity`, `price` or `route`: not given, so no points.")


class Assessment(BaseModel):
    date: datetime
    model_version: int
    commodity: str | None
    commodity_known: bool
    chains: list[Chain] = Field(description="From the riskiest.")
    firms: list[Firm]
    indicators: dict[str, list[Reading]] = Field(description="Of commodity and trade, in the riskiest chain.")
    not_given: list[str] = Field(description="Columns of a declaration that bear on the score.")
    never_seen: dict[str, str] = Field(description="Details, such as an origin, that no stored declaration has.")
    skipped: dict[str, list[str]] = Field({}, description="By role, pasted text that was not taken as a firm.")
