"""A policy as it is applied: ordered rules, and limits that are plain numbers."""

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.core.types import category_type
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
        masks = self._masks(rows, probability, score)
        return {rule.name: masks[rule.when] for rule in self.rules}

    def by_limits(self, rows: pa.Table, probability: np.ndarray, score: np.ndarray) -> np.ndarray:
        """Each row's position in DECISIONS, if there were no rules."""
        return self._by_limits(replace(self, rules=[])._masks(rows, probability, score), probability, score)

    def positions(self, rows: pa.Table, probability: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's position in DECISIONS, and among the rules. Where a limit decides, that is -1."""
        masks = self._masks(rows, probability, score)
        decision, rule = self._by_limits(masks, probability, score), np.full(len(probability), -1, np.int32)
        for number, each in reversed(list(enumerate(self.rules))):
            decision[masks[each.when]], rule[masks[each.when]] = DECISIONS.index(each.then), number
        return decision, rule

    def decide(self, rows: pa.Table, probability: np.ndarray, score: np.ndarray) -> dict[str, pd.Categorical]:
        """The columns `decision` and `rule`."""
        names = {"decision": tuple(DECISIONS), "rule": tuple(rule.name for rule in self.rules)}
        return {
            column: pd.Categorical.from_codes(codes, dtype=category_type(names[column]), validate=False)
            for column, codes in zip(names, self.positions(rows, probability, score), strict=True)
        }

    def _masks(self, rows: pa.Table, probability: np.ndarray, score: np.ndarray) -> dict[str, np.ndarray]:
        """By each condition of a rule or a segment, the rows for which it holds."""
        conditions = {f"decisions.rules: '{rule.name}'": rule.when for rule in self.rules}
        conditions |= {f"decisions.segments: {at}": each.when for at, each in enumerate(self.limits, 1) if each.when}
        if not conditions:
            return {}
        rows = pa.table({name: rows[name] for name in self.reads} | {"probability": probability, "score": score})
        return dict(zip(conditions.values(), all_hold(conditions, rows, self.zone), strict=True))

    def _by_limits(self, masks: dict[str, np.ndarray], probability: np.ndarray, score: np.ndarray) -> np.ndarray:
        decision = np.empty(len(probability), np.int8)
        for limits in reversed(self.limits):
            own = np.full(len(probability), APPROVE, np.int8)
            for action, threshold in ((REVIEW, limits.review), (DECLINE, limits.decline)):
                if threshold and threshold.of == "probability":
                    own[probability >= threshold.value] = action
                elif threshold:
                    own[score <= threshold.value if self.higher_is == "safer" else score >= threshold.value] = action
            inside = masks[limits.when] if limits.when else slice(None)
            decision[inside] = own[inside]
        return decision


def holds(condition: str, key: str, rows: pa.Table, zone: str) -> np.ndarray:
    """A mask of the rows for which a SQL condition is true. `key` names it in errors."""
    return all_hold({key: condition}, rows, zone)[0]


def all_hold(conditions: dict[str, str], rows: pa.Table, zone: str) -> list[np.ndarray]:
    """`holds` for several conditions by their keys, in one query."""
    from risk_pipeline.features import derive  # DuckDB is imported only where there are conditions

    # History features mark a missing value with NaN, which DuckDB would take for the greatest number.
    columns = [pa.array(c.to_numpy(), from_pandas=True) if pa.types.is_floating(c.type) else c for c in rows.columns]
    results = derive.evaluate_all(conditions, pa.table(columns, rows.column_names) if columns else rows, zone)
    for key, values in zip(conditions, results, strict=True):
        if not pa.types.is_integer(values.type):
            raise UserError(f"{key}: the condition must be true or false for each row, as in `amount > 500`.")
    return [(values.fill_null(0) if values.null_count else values).to_numpy() != 0 for values in results]
