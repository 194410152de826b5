"""The members of a vote, and the vote as a model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Model
from risk_pipeline.core.stored import Stored
from risk_pipeline.models.shared.calibration import Calibration
from risk_pipeline.models.shared.mixture import Mixture


@dataclass(frozen=True)
class Voter(Stored, tag="voter"):
    name: str
    model: Model
    weight: float
    choice: dict[str, Any]  # the winner of its grid search
    balanced_set: int | None  # None for a model of the unbalanced rows
    calibration: Calibration = field(default_factory=lambda: Calibration(intercept=0, slope=1))


@dataclass(frozen=True)
class Vote(Model, tag="vote"):
    """The weighted mean of the voters' probabilities, which take bad and good rows as equally common."""

    voters: list[Voter]
    hard: bool = False  # each voter gives all of its weight to the class that it finds likelier

    @cached_property
    def mixture(self) -> Mixture:
        weights = np.array([voter.weight for voter in self.voters])
        return Mixture.of([v.model for v in self.voters], weights, [v.calibration for v in self.voters])

    @property
    def columns(self) -> list[str]:  # type: ignore[override]
        return self.mixture.columns

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return self.counted([voter.model.probability(X) for voter in self.voters])

    def counted(self, probabilities: list[np.ndarray]) -> np.ndarray:
        """The vote, from the probability that each voter's model gives."""
        if not self.hard:
            return self.mixture.mixed(probabilities)
        says = zip(self.mixture.weights, self.voters, probabilities, strict=True)
        return np.minimum(sum(weight * (voter.calibration.apply(said) >= 0.5) for weight, voter, said in says), 1.0)

    def probability_and_details(self, X: pd.DataFrame) -> tuple[np.ndarray, dict[str, Any]]:
        vote = self.probability(X)
        return vote, {"vote": vote}

    def contributions(self, X: pd.DataFrame) -> np.ndarray | None:
        return self.mixture.contributions(X)

    def importances(self) -> dict[str, float]:
        return dict.fromkeys(self.columns, 0.0) | self.mixture.importances()
