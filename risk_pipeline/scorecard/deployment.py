"""What an exported card must know beyond its points."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import sqlglot
from sqlglot import exp

from risk_pipeline.core.types import level_key
from risk_pipeline.inputs.kinds import Kind
from risk_pipeline.names import fold
from risk_pipeline.workflow.sections.scores import Reasons

if TYPE_CHECKING:
    from risk_pipeline.decisions.policy import Policy


@dataclass(frozen=True)
class Deployment:
    derive: dict[str, str] = field(default_factory=dict)  # those that the export computes; others are its inputs
    id_columns: Collection[str] = ()
    bands: dict[str, float] = field(default_factory=dict)  # each one's lowest score
    fills: dict[str, float] = field(default_factory=dict)  # the numbers that replace missing values
    known: Mapping[str, Kind] = field(default_factory=dict)  # the kinds of the input's columns, as it spells them
    missing: list[str] | None = None  # the input's own words for no value
    reasons: Reasons = field(default_factory=Reasons)
    policy: "Policy | None" = None
    version: int | None = None

    def derived_for(self, columns: Collection[str]) -> dict[str, str]:
        """The expressions that these columns need, in order."""
        wanted = set(map(fold, columns))
        for name, expression in reversed(self.derive.items()):
            if fold(name) in wanted:
                wanted.update(map(fold, names_in(expression)))
        return {name: expression for name, expression in self.derive.items() if fold(name) in wanted}

    def inputs_for(self, columns: Collection[str]) -> list[str]:
        """The input's columns that these columns need."""
        derived, own = self.derived_for(columns), {fold(name): name for name in self.known}
        spelled: dict[str, str] = {}
        for name in [*columns, *(name for expression in derived.values() for name in names_in(expression))]:
            spelled.setdefault(fold(name), own.get(fold(name), name))
        return [name for key, name in spelled.items() if key not in set(map(fold, derived))]


def names_in(expression: str) -> list[str]:
    return [column.name for column in sqlglot.parse_one(expression, "duckdb").find_all(exp.Column)]


def spellings(group: list[str]) -> list[str]:
    """A group's categories in lower case. A code may also come from a column of doubles, as 7.0."""
    keys = list(map(level_key, group))
    return keys + [f"{key}.0" for key in keys if re.fullmatch(r"0|-?[1-9][0-9]*", key)]
