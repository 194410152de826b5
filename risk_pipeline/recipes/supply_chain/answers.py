"""An assessment as the page and the API give it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, Field

from risk_pipeline.recipes.supply_chain.indicators import Indicator, Language
from risk_pipeline.scorecard.fitted_card import Card
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.workflow.sections.scores import Reasons


class Reading(BaseModel):
    column: str = Field(description="The feature's name in the store and on the card.")
    name: str
    topic: str | None = None
    days: float | None = Field(None, description="The window that it covers.")
    value: float | str | None
    points: int | None = Field(description="Null where it is not on the card.")


class Firm(BaseModel):
    role: str
    id: str
    name: str | None
    known: bool = Field(description="Whether it has declarations in this role or is in the register.")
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
    points: dict[str, int] = Field(description="base + firm + commodity + trade = score. Roles add up to firm.")
    reasons: list[Reading]
    not_assessed: list[str] = Field(description="Roles, `commodity`, `price` or `route`: not given, or unknown.")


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


@dataclass(frozen=True)
class Assessed:
    """Scored chains, with all that explains them. Lists and tables have a row for each chain."""

    when: datetime
    ids: dict[str, list[str | None]]  # by role
    commodity: str | None
    known: dict[tuple[str, Any], bool]  # by role, or `commodity`, and id
    names: dict[str, list[Any]]
    listed: dict[str, np.ndarray]
    features: pa.Table
    typed: pd.DataFrame
    scores: pd.DataFrame
    bundle: Bundle
    model_version: int
    reasons: Reasons
    indicators: dict[str, Indicator]
    places: dict[str, str]
    left_out: list[str]
    never_seen: dict[str, str]
    has_price: bool
    has_route: bool

    def answer(self, language: Language) -> Assessment:
        return _Answer(self, language).whole()


class _Answer:
    def __init__(self, assessed: Assessed, language: Language) -> None:
        self.assessed, self.language = assessed, language
        names, lines = assessed.scores.columns.tolist(), assessed.scores.to_numpy(object).tolist()
        self.scores = [dict(zip(names, line, strict=True)) for line in lines]
        self.values = dict(zip(assessed.features.column_names, assessed.features.columns, strict=True))
        self.points: dict[str, list[int]] = {}
        bundle = assessed.bundle
        if isinstance(bundle.model, Card):
            points = bundle.model.column_points(bundle.transformed(assessed.typed))
            self.points = dict(zip(bundle.model.columns, points.T.tolist(), strict=True))
        self.worded: dict[str, list[str]] = {}  # the columns that each reason stands for
        for column in bundle.model.columns:
            self.worded.setdefault(self._words(column, "en"), []).append(column)

    def whole(self) -> Assessment:
        assessed = self.assessed
        level, probability = assessed.scores["level"].cat.codes, assessed.scores["probability"]
        order = np.lexsort((-probability.to_numpy(), -level.to_numpy())).tolist()
        riskiest = {(role, ids[row]): row for role, ids in assessed.ids.items() for row in reversed(order)}
        firms = sorted(riskiest.items(), key=lambda each: ([*assessed.ids].index(each[0][0]), order.index(each[1])))
        return Assessment(
            date=assessed.when,
            model_version=assessed.model_version,
            commodity=assessed.commodity,
            commodity_known=assessed.known.get(("commodity", assessed.commodity), False),
            chains=[self._chain(row) for row in order],
            firms=[self._firm(role, id, row) for (role, id), row in firms if id is not None],
            indicators={place: self._readings(place, order[0]) for place in ("commodity", "trade")},
            not_given=assessed.left_out,
            never_seen=assessed.never_seen,
        )

    def _chain(self, row: int) -> Chain:
        assessed, scores = self.assessed, self.scores[row]
        firms = {role: ids[row] for role, ids in assessed.ids.items()}
        assessable = {
            entity: assessed.known.get((entity, id))
            for entity, id in (firms | {"commodity": assessed.commodity}).items()
        } | {"price": assessed.has_price, "route": assessed.has_route}
        reasons = [words for name, words in scores.items() if name.startswith("reason_") and words in self.worded]
        return Chain(
            firms=firms,
            **{name: scores[name] for name in ("score", "probability", "level", "high_risk", "listed")},
            points={name.removesuffix("_points"): each for name, each in scores.items() if name.endswith("_points")},
            reasons=[self._reason(words, row) for words in reasons],
            not_assessed=[name for name, is_assessed in assessable.items() if not is_assessed],
        )

    def _firm(self, role: str, id: str, row: int) -> Firm:
        assessed = self.assessed
        name = assessed.names[role][row] if role in assessed.names else None
        return Firm(
            role=role,
            id=id,
            name=None if name is None else str(name),
            known=assessed.known[role, id],
            listed=assessed.listed[role][row],
            points=self.scores[row].get(f"{role}_points"),
            indicators=self._readings(role, row, short=True),
        )

    def _readings(self, place: str, row: int, short: bool = False) -> list[Reading]:
        columns = [column for column, each in self.assessed.places.items() if each == place]
        return [self._reading(column, row, short) for column in columns]

    def _reason(self, words: str, row: int) -> Reading:
        """With the points of all its columns, and the value of the one that adds most."""
        columns = self.worded[words]
        if not self.points:
            return self._reading(columns[0], row)
        reading = self._reading(max(columns, key=lambda column: abs(self.points[column][row])), row)
        reading.points = sum(self.points[column][row] for column in columns)
        return reading

    def _words(self, column: str, language: Language) -> str:
        indicator, reasons = self.assessed.indicators.get(column), self.assessed.reasons
        if indicator and column not in reasons.wording:
            return indicator.reason(language)
        return self.assessed.bundle.words(column, reasons)

    def _reading(self, column: str, row: int, short: bool = False) -> Reading:
        indicator = self.assessed.indicators.get(column)
        value = self.values[column][row].as_py() if column in self.values else None
        if isinstance(value, int | float):
            value = None if value != value else indicator.value(value) if indicator else value
        elif not isinstance(value, str):
            value = None
        is_own = short and indicator and indicator.entity == self.assessed.places[column]
        return Reading(
            column=column,
            name=indicator.name(self.language) if indicator and is_own else self._words(column, self.language),
            topic=indicator and indicator.topic,
            days=indicator and indicator.days,
            value=value,
            points=self.points[column][row] if column in self.points else None,
        )
