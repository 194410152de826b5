"""The members of a vote, and the vote as a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Model
from risk_pipeline.core.scale import expit, logit
from risk_pipeline.core.stored import Stored


@dataclass(frozen=True)
class Voter(Stored):
    name: str
    model: Model
    weight: float
    choice: dict[str, Any]  # the winner of its grid search
    balanced_set: int | None  # None for a model of the unbalanced rows
    intercept: float = 0  # with `slope`, the calibration of its log-odds
    slope: float = 1

    def calibrated(self, probability: np.ndarray) -> np.ndarray:
        return expit(self.intercept + self.slope * logit(probability))


@dataclass(frozen=True)
class Vote(Model):
    """The weighted mean of the voters' probabilities, which take bad and good rows as equally common."""

    voters: list[Voter]

    @property
    def columns(self) -> list[str]:  # type: ignore[override]
        return list(dict.fromkeys(column for voter in self.voters for column in voter.model.columns))

    @property
    def shares(self) -> np.ndarray:
        weights = np.array([voter.weight for voter in self.voters])
        return weights / weights.sum()

    def count(self, probabilities: list[np.ndarray]) -> np.ndarray:
        """The vote, from what each voter's model says."""
        says = zip(self.shares, self.voters, probabilities, strict=True)
        return np.asarray(sum(share * voter.calibrated(probability) for share, voter, probability in says))

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return self.count([voter.model.probability(X) for voter in self.voters])

    def details(self, X: pd.DataFrame) -> dict[str, Any]:
        return {"vote": self.probability(X)}

    def contributions(self, X: pd.DataFrame) -> np.ndarray | None:
        """The weighted mean of the voters' log-odds contributions, among those that have them."""
        total, columns, told = np.zeros((len(X), len(self.columns))), pd.Index(self.columns), False
        for share, voter in zip(self.shares, self.voters, strict=True):
            if (own := voter.model.contributions(X)) is not None:
                total[:, columns.get_indexer(voter.model.columns)] += share * voter.slope * own
                told = True
        return total if told else None

    def importances(self) -> dict[str, float]:
        total = dict.fromkeys(self.columns, 0.0)
        for share, voter in zip(self.shares, self.voters, strict=True):
            own = voter.model.importances()
            for column, value in own.items():
                total[column] += float(share * value / (sum(own.values()) or 1))
        return total
