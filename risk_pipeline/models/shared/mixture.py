"""Several models as one: a blend, a vote, or the models of some folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Model
from risk_pipeline.models.shared.calibration import Calibration


@dataclass(frozen=True)
class Mixture(Model, tag="mixture"):
    """The weighted mean of the members' probabilities, each through its calibration if it has one."""

    columns: list[str]
    members: list[Model]
    weights: list[float]
    calibrations: list[Calibration | None]

    @classmethod
    def of(
        cls, members: list[Model], weights: np.ndarray, calibrations: Sequence[Calibration] | None = None
    ) -> "Mixture":
        """Members without weight are left out, so that they cost nothing at scoring time."""
        used = np.flatnonzero(weights).tolist()
        columns = list(dict.fromkeys(column for at in used for column in members[at].columns))
        lines = [calibrations[at] if calibrations else None for at in used]
        return cls(columns, [members[at] for at in used], (weights[used] / weights.sum()).tolist(), lines)

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return self.mixed([member.probability(X) for member in self.members])

    def mixed(self, probabilities: list[np.ndarray]) -> np.ndarray:
        """The mixture's probability, from what each member says."""
        says = zip(self.weights, self.calibrations, probabilities, strict=True)
        return np.asarray(sum(weight * (line.apply(said) if line else said) for weight, line, said in says))

    def contributions(self, X: pd.DataFrame) -> np.ndarray | None:
        """The weighted mean of the members' calibrated log-odds contributions, among those that have them."""
        total, explained = np.zeros((len(X), len(self.columns))), False
        for member, weight, line in zip(self.members, self.weights, self.calibrations, strict=True):
            if (pushes := member.contributions(X)) is not None:
                own = pd.Index(self.columns).get_indexer(member.columns)
                total[:, own] += weight * (line.slope if line else 1) * pushes
                explained = True
        return total if explained else None

    def importances(self) -> dict[str, float]:
        total: dict[str, float] = {}
        for member, weight in zip(self.members, self.weights, strict=True):
            own = member.importances()
            scale = weight / (sum(map(abs, own.values())) or 1)
            for name, value in own.items():
                total[name] = total.get(name, 0) + scale * abs(value)
        return total
