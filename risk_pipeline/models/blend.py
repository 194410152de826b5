"""A weighted mean of other models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.exhibits import Table
from risk_pipeline.core.outcomes import Fitted, Model
from risk_pipeline.core.sample import Sample
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import auc, brier
from risk_pipeline.models.calibration import Calibration
from risk_pipeline.workflow.steps.combining import Blend


@dataclass(frozen=True)
class Mixture(Model):
    columns: list[str]
    members: list[Model]
    weights: list[float]
    calibrations: list[Calibration | None]

    @classmethod
    def of(cls, members: list[Model], weights: np.ndarray, calibrations: list[Any] | None = None) -> "Mixture":
        """Members without weight are left out, so that they cost nothing at scoring time."""
        used = np.flatnonzero(weights)
        columns = list(dict.fromkeys(column for at in used for column in members[at].columns))
        lines = [calibrations[at] if calibrations else None for at in used]
        return cls(columns, [members[at] for at in used], (weights[used] / weights.sum()).tolist(), lines)

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        total = np.zeros(len(X))
        for member, weight, line in zip(self.members, self.weights, self.calibrations, strict=True):
            total += weight * (line.apply(member.probability(X)) if line else member.probability(X))
        return total

    def contributions(self, X: pd.DataFrame) -> np.ndarray | None:
        total, explained = np.zeros((len(X), len(self.columns))), False
        for member, weight in zip(self.members, self.weights, strict=True):
            if (pushes := member.contributions(X)) is not None:
                total[:, pd.Index(self.columns).get_indexer(member.columns)] += weight * pushes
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


def fit(sample: Sample, settings: Blend, earlier: Mapping[str, Any]) -> Fitted:
    members: list[Fitted] = [earlier[name] for name in settings.of]
    unknown = np.full(len(sample), np.nan)
    held_out = np.column_stack([unknown if each.held_out is None else each.held_out for each in members])
    rows = ~np.isnan(held_out).any(axis=1)
    y, weight = sample.y[rows], sample.weight[rows]
    lines = None
    if settings.weights:
        weights = np.array(settings.weights) / sum(settings.weights)
    elif len(np.unique(y)) < 2:
        raise UserError(
            f"The models {', '.join(settings.of)} share no held-out rows of both classes on which to learn "
            "a blend. Give it fixed `weights`."
        )
    else:
        from risk_pipeline.models.shared.weights import combination_weights  # SciPy is slow to import

        # Squared error would otherwise punish a member that ranks well on the wrong scale.
        lines = [Calibration.fit(column[rows], y, weight) for column in held_out.T]
        held_out = np.column_stack([line.apply(column) for line, column in zip(lines, held_out.T, strict=True)])
        weights = combination_weights(held_out[rows] - y[:, None], weight)
    blended = held_out @ weights
    shown = zip([*settings.of, "the blend"], [*weights, 1], [*held_out[rows].T, blended[rows]], strict=True)
    table = pd.DataFrame(
        [(name, share, auc(y, p, weight), brier(y, p, weight)) for name, share, p in shown],
        columns=["model", "weight", "held-out AUC", "held-out Brier score"],
    )
    return Fitted(
        Mixture.of([each.model for each in members], weights, lines),
        blended if rows.any() else None,
        [Table("Blend", table, percent=["weight"])],
        {"weights": dict(zip(settings.of, weights.tolist(), strict=True))},
    )
