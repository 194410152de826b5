"""A policy as it is applied: ordered rules, and limits that are plain numbers."""

from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from risk_pipeline.errors import UserError
from risk_pipeline.workflow.sections.decisions import Decision, Rule

DECISIONS: list[str] = list(get_args(Decision))
APPROVE, REVIEW, DECLINE = range(3)


@dataclass(frozen=True)
class Threshold:
    """It takes the rows at `value` of the probability or the score, and all riskier ones."""

    of: Literal["probability", "score"]
    value: float


@dataclass(frozen=True)
class Limits:
    review: Threshold | None
    decline: Threshold | None
    when: str | None = None  # the SQL condition of a segment, or None for all remaining rows


@dataclass(frozen=True)
class Policy:
    """Methods take a table that has the columns in `reads`, and the rows' probabilities and scores."""

    limits: list[Limits]  # a row takes the first that it is in, and the last is for all rows
    rules: list[Rule] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)  # the columns, features and lists that the conditions name
    higher_is: str = "safer"
    zone: str = "UTC"

    def hits(self, rows: pa.Table, probability: np.ndarray, score: np.ndarray) -> dict[str, np.ndarray]:
        """By each rule's name, the rows for which it holds, whether or not an earlier rule holds too."""
        if self.rules:
            rows = pa.table({name: rows[name] for name in self.reads} | {"probability": probability, "score": score})
        return {rule.name: holds(rule.when, f"decisions.rules: '{rule.name}'", rows, self.zone) for rule in self.rules}

    def by_limits(self, rows: pa.Table, probability: np.ndarray, score: np.ndarray) -> np.ndarray:
        """Each row's position in DECISIONS, if there were no rules."""
        decision = np.empty(len(probability), np.int8)
        for limits in reversed(self.limits):
            own = np.full(len(probability), APPROVE, np.int8)
            for action, threshold in ((REVIEW, limits.review), (DECLINE, limits.decline)):
                if threshold and threshold.of == "probability":
                    own[probability >= threshold.value] = action
                elif threshold:
                    own[score <= threshold.value if self.higher_is == "safer" else score >= threshold.value] = action
            inside = holds(limits.when, "decisions.segments", rows, self.zone) if limits.when else slice(None)
            decision[inside] = own[inside]
        return decision

    def decide(self, rows: pa.Table, probability: np.ndarray, score: np.ndarray) -> dict[str, pd.Categorical]:
        """The columns `decision` and `rule`. Where a limit decides, there is no rule."""
        decision, rule = self.by_limits(rows, probability, score), np.full(len(probability), -1, np.int32)
        hits = self.hits(rows, probability, score)
        for number, each in reversed(list(enumerate(self.rules))):
            decision[hits[each.name]], rule[hits[each.name]] = DECISIONS.index(each.then), number
        return {
            "decision": pd.Categorical.from_codes(decision, DECISIONS, validate=False),
            "rule": pd.Categorical.from_codes(rule, pd.Index(list(hits), "str"), validate=False),
        }


def holds(condition: str, key: str, rows: pa.Table, zone: str) -> np.ndarray:
    """A mask of the rows for which a SQL condition is true. `key` names it in errors."""
    from risk_pipeline.features import derive  # DuckDB is imported only where there are conditions

    # History features mark a missing value with NaN, which DuckDB would take for the greatest number.
    columns = [pc.if_else(pc.is_nan(c), None, c) if pa.types.is_floating(c.type) else c for c in rows.columns]
    values = derive.evaluate(condition, key, pa.table(columns, rows.column_names) if columns else rows, zone)
    if not pa.types.is_integer(values.type):
        raise UserError(f"{key}: the condition must be true or false for each row, as in `amount > 500`.")
    return pc.not_equal(values, 0).fill_null(False).to_numpy()
