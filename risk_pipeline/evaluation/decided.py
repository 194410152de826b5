"""What a policy decides on all scored rows of the test period, with or without a label."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import Estimate, Ranking, clusters, mean, share
from risk_pipeline.workflow.schema import Workflow

ACTIONS = ("approve", "review", "decline")
APPROVE, REVIEW, DECLINE = range(3)


@dataclass(frozen=True)
class RuleHits:
    name: str
    action: int  # a position in ACTIONS
    hits: np.ndarray  # a mask of the rows for which it holds, whether or not an earlier rule holds too


@dataclass(frozen=True)
class Decided:
    workflow: Workflow
    y: np.ndarray  # NaN for a row without a usable label, such as a declined applicant
    weight: np.ndarray
    probability: np.ndarray
    score: np.ndarray
    context: pd.DataFrame  # the amount, the protected columns and any existing score
    by_limits: np.ndarray  # each row's position in ACTIONS, if there were no rules
    policy: str  # the limits, in a sentence
    limit: tuple[float, float]  # the probability and score from which rows are flagged; NaN if segments have their own
    rules: list[RuleHits] = field(default_factory=list)
    time: np.ndarray | None = None  # on the workflow's clock
    client: np.ndarray | None = None  # codes, -1 for nobody
    previous: np.ndarray | None = None  # the previous version's probabilities

    def under(self, rules: list[RuleHits]) -> np.ndarray:
        """Each row's position in ACTIONS under these rules. The first that holds decides."""
        decision = self.by_limits.copy()
        for rule in reversed(rules):
            decision[rule.hits] = rule.action
        return decision

    @cached_property
    def decision(self) -> np.ndarray:
        return self.under(self.rules)

    @cached_property
    def flagged(self) -> np.ndarray:
        return self.decision != APPROVE

    @cached_property
    def left_to_limits(self) -> np.ndarray:
        """A mask of the rows that no rule decides."""
        return ~np.any([rule.hits for rule in self.rules] or [np.zeros(len(self.y), bool)], axis=0)

    @cached_property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.y)

    @cached_property
    def bad(self) -> np.ndarray:
        return self.y == 1

    @cached_property
    def cluster(self) -> np.ndarray | None:
        return None if self.client is None else clusters(self.client.astype(np.int64))

    @cached_property
    def amount(self) -> np.ndarray | None:
        return numbers(self.context, self.workflow.amount) if self.workflow.amount else None

    @property
    def has_both(self) -> bool:
        return bool(self.weight[self.bad].any() and self.weight[self.y == 0].any())

    def ranking(self, rows: np.ndarray, risk: np.ndarray | None = None) -> Ranking:
        """The labelled rows under this mask, by the probability or by another measure of risk."""
        rows = np.flatnonzero(rows & self.known)
        cluster = None if self.cluster is None else self.cluster[rows]
        return Ranking(self.bad[rows], (self.probability if risk is None else risk)[rows], self.weight[rows], cluster)

    def bad_rate(self, part: np.ndarray) -> Estimate:
        """Among the labelled rows of a part, which is a mask or how much of each row belongs to it."""
        return share(self.bad, self.weight * part * self.known, self.cluster)

    def part_of(self, part: Any, whole: Any = 1) -> float:
        """The weighted share of `whole` that lies in the part."""
        return mean(part, self.weight * whole)


def numbers(context: pd.DataFrame, name: str) -> np.ndarray:
    try:
        return context[name].to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise UserError(f"Column '{name}' must hold numbers, but: {error}. Correct it.") from None
