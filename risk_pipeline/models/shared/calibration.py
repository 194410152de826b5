"""Platt scaling: a rising line in log-odds, so that calibration never changes a ranking."""

from dataclasses import dataclass

import numpy as np

from risk_pipeline.core.scale import expit, logit
from risk_pipeline.core.stored import Stored
from risk_pipeline.models.shared.newton import fit_logistic

FLATTEST = 0.05


@dataclass(frozen=True)
class Calibration(Stored, tag="calibration"):
    intercept: float
    slope: float

    @classmethod
    def fit(cls, probability: np.ndarray, y: np.ndarray, weight: np.ndarray) -> "Calibration":
        log_odds, weight = logit(probability), weight / weight.mean()
        line = fit_logistic(log_odds[:, None], y, weight, l2=1.0)
        if (slope := float(line.coefficients[0])) >= FLATTEST:
            return cls(line.intercept, slope)
        # The model knows next to nothing: keep its order, around the true rate.
        rate = np.average(y, weights=weight)
        return cls(float(logit(rate) - FLATTEST * np.average(log_odds, weights=weight)), FLATTEST)

    def apply(self, probability: np.ndarray) -> np.ndarray:
        return expit(self.intercept + self.slope * logit(probability))
