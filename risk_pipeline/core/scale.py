"""The one mapping between points and probability."""

import math
from dataclasses import dataclass

import numpy as np

from risk_pipeline.core.stored import Stored


def logit(probability: np.ndarray) -> np.ndarray:
    clipped = np.asarray(probability, dtype=np.float64).clip(1e-12, 1 - 1e-12)
    return np.log(clipped / (1 - clipped))


def expit(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.asarray(log_odds, dtype=np.float64).clip(-700, 700)))


@dataclass(frozen=True)
class Scale(Stored, tag="scale"):
    base: float = 650
    odds: float = 20  # good rows for each bad one at `base` points
    double: float = 20
    higher_is: str = "safer"

    @property
    def slope(self) -> float:
        """Points for one unit of the log-odds of bad."""
        return self.double / math.log(2) * (-1 if self.higher_is == "safer" else 1)

    def points(self, log_odds: np.ndarray) -> np.ndarray:
        return self.base + self.slope * (log_odds + math.log(self.odds))

    def probability(self, points: np.ndarray) -> np.ndarray:
        return expit((points - self.base) / self.slope - math.log(self.odds))
