"""From scored chains to the answer: the chains in order, their reasons, and each firm's indicators."""

from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.recipes.supply_chain.answers import Assessment, Chain, Firm, Reading
from risk_pipeline.recipes.supply_chain.assessment import assess
from risk_pipeline.recipes.supply_chain.officer_view import OfficerView
from risk_pipeline.recipes.supply_chain.questions import Proposal
from risk_pipeline.recipes.supply_chain.score_columns import known_indicators


def answer(view: OfficerView, proposal: Proposal, language: str, in_full: bool = False) -> Assessment:
    return _Answer(view, proposal, language, in_full).whole()


class _Answer:
    def __init__(self, view: OfficerView, proposal: Proposal, language: str, in_full: bool) -> None:
        self.view, self.described, self.wording = view, view.described(language), view.wording(language)
        self.assessed = assessed = assess(view, proposal, self.wording, in_full)
        names, lines = assessed.scores.columns.tolist(), assessed.scores.to_numpy(object).tolist()
        self.scores = [dict(zip(names, line, strict=True)) for line in lines]
        self.parts = {name.removesuffix("_points"): name for name in names if name.endswith("_points")}
        self.reason_names = [(name, name.replace("reason", "code")) for name in names if name.startswith("reason_")]
        self.values = dict(zip(assessed.features.column_names, assessed.features.columns, strict=True))
        self.indicators, columns = known_indicators(view.snapshot), view.bundle.model.columns
        self.coded = {code: [columns[at] for at in group] for code, group in self.wording.groups(columns).items()}
        self.reasons: dict[tuple[Any, ...], Reading] = {}  # chains share most of theirs
        needs = {role: [key] for role, key in view.roles.items()}
        needs |= {"commodity": [view.commodity], "price": [view.commodity, *view.prices], "route": view.route}
        self.not_assessed = [name for name, columns in needs.items() if assessed.left_out.intersection(columns)]

    def whole(self) -> Assessment:
        view, assessed, given = self.view, self.assessed, self.assessed.proposal.columns
        level, probability = assessed.scores["level"].cat.codes, assessed.scores["probability"]
        order = np.lexsort((-probability.to_numpy(), -level.to_numpy())).tolist()
        riskiest: dict[tuple[str, str], int] = {}
        for role, ids in assessed.ids.items():
            for row in order:
                if (id := ids[row]) is not None:
                    riskiest.setdefault((role, id), row)
        commodity = given.get(view.commodity)
        codes = {name: given[name] for name in view.details if view.types[name] == "string" and given.get(name)}
        return Assessment(
            date=pd.Timestamp(view.snapshot.clock.local(np.array([assessed.proposal.when]))[0]),
            model_version=view.record["model_version"],
            commodity=commodity,
            commodity_known=commodity is not None and view.directory.knows("commodity", commodity),
            chains=[self._chain(row) for row in order],
            firms=[self._firm(role, id, row) for (role, id), row in riskiest.items()],
            indicators={place: self._readings(place, order[0]) for place in ("commodity", "trade")},
            not_given=[name for name in view.details if name in assessed.left_out],
            never_seen={name: str(code) for name, code in codes.items() if not view.directory.knows(name, str(code))},
        )

    def _chain(self, row: int) -> Chain:
        scores = self.scores[row]
        reasons = [(scores[code], scores[text]) for text, code in self.reason_names if scores[code] in self.coded]
        return Chain(
            firms={role: ids[row] for role, ids in self.assessed.ids.items()},
            **{name: scores[name] for name in ("score", "probability", "level", "high_risk", "listed", "decision")},
            rule=scores["rule"] if isinstance(scores["rule"], str) else None,
            points={part: scores[name] for part, name in self.parts.items()},
            reasons=[self._reason(code, sentence, row) for code, sentence in reasons],
            not_assessed=self.not_assessed,
        )

    def _firm(self, role: str, id: str, row: int) -> Firm:
        named, directory = self.view.workflow.supply_chain.facts(role).get("name"), self.view.directory
        name = self.assessed.rows[named][row].as_py() if named else None
        return Firm(
            role=role,
            id=id,
            name=None if name is None else str(name),
            known=directory.knows(role, id),
            other_roles=directory.other_roles(role, id),
            listed=self.assessed.listed[role][row],
            points=self.scores[row].get(f"{role}_points"),
            indicators=self._readings(role, row),
        )

    def _readings(self, place: str, row: int) -> list[Reading]:
        columns = (column for column in self.view.columns[place] if column in self.values)
        return [self._reading(column, row, name=self.described[column]["short"]) for column in columns]

    def _reason(self, code: str, sentence: str, row: int) -> Reading:
        """With the points of all its columns, and the value of the one that adds most."""
        columns, by_column = self.coded[code], self.assessed.points
        points = {column: by_column[column][row] for column in columns} if by_column else {}
        column = max(points, key=lambda each: points[each] * self.view.towards_risk, default=columns[0])
        total = sum(points.values()) if points else None
        if (key := (column, self._value(column, row), total)) not in self.reasons:
            self.reasons[key] = self._reading(column, row, points=total, sentence=sentence)
        return self.reasons[key]

    def _value(self, column: str, row: int) -> Any:
        value = self.values[column][row].as_py() if column in self.values else None
        return value if isinstance(value, str | int | float) and value == value else None

    def _reading(self, column: str, row: int, **fields: Any) -> Reading:
        indicator, points, value = (
            self.indicators.get(column),
            self.assessed.points.get(column),
            self._value(column, row),
        )
        own = {
            "value": indicator.value(value) if indicator and isinstance(value, int | float) else value,
            "points": points and points[row],
            "assessed": column not in self.assessed.unassessed,
        }
        return Reading.model_validate(self.described[column] | own | fields)
