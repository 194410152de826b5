"""The one wrapper of XGBoost, which only fitting imports."""

import functools
import json
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from risk_pipeline.core.compiled import free_cores
from risk_pipeline.errors import UserError
from risk_pipeline.progress import tracked

Matrix = Any  # rows in XGBoost's own memory
Objective = Callable[[np.ndarray, Matrix], tuple[np.ndarray, np.ndarray]]  # gradients and hessians, from log-odds
THREADS_FROM = 600_000  # values; on fewer, XGBoost's threads spend more time waiting than they save


def threads(values: int, boosters: int = 1) -> int:
    """The threads for each of so many boosters that grow side by side, on a matrix of so many values."""
    return max(free_cores() // boosters, 1) if values >= THREADS_FROM else 1


def as_matrix(values: np.ndarray, binned: bool = True, **fields: Any) -> Matrix:
    """Rows to learn from, or without `binned` rows to predict, which is several times as fast from plain values."""
    import xgboost

    return (xgboost.QuantileDMatrix if binned else xgboost.DMatrix)(values, enable_categorical=True, **fields)


class Booster:
    """Trees that grow on some rows, round by round, and keep their predictions of the `held` rows up to date."""

    def __init__(self, parameters: dict[str, Any], rows: Matrix, held: Matrix = None) -> None:
        import xgboost

        self.rows, self.held, self.rounds = rows, held, 0
        # XGBoost draws from one generator for each thread, so each round must seed it for itself.
        self._own = xgboost.Booster(parameters | {"seed_per_iteration": True}, [rows] if held is None else [rows, held])

    def grow(self, rounds: int, objective: Objective | None = None) -> Self:
        for _ in tracked(range(rounds), "Growing trees"):
            self._own.update(self.rows, self.rounds, objective)
            self.rounds += 1
        return self

    def held_measure(self) -> float:
        return float(self._own.eval(self.held).rpartition(":")[2])

    def held_probability(self) -> np.ndarray:
        return self._own.predict(self.held).astype(np.float64)

    def saved(self, rounds: int | None = None) -> bytes:
        return bytes((self._own[:rounds] if rounds else self._own).save_raw())


@functools.cache
def device(wanted: str) -> str:
    """XGBoost has no call that lists GPUs, but says which device it fell back on."""
    if wanted == "cpu":
        return wanted
    with warnings.catch_warnings(action="ignore"):
        probe = Booster(
            {"device": "cuda", "nthread": 1}, as_matrix(np.zeros((1, 1)), False, label=[0], nthread=1)
        ).grow(1)
    found = json.loads(probe._own.save_config())["learner"]["generic_param"]["device"]
    if wanted == "cuda" and found == "cpu":
        raise UserError("`device: cuda` is set, but XGBoost finds no GPU. Write `device: auto`.")
    return found
