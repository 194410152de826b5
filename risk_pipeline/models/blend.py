"""A weighted mean of other models."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted
from risk_pipeline.core.report_blocks import Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import auc, brier
from risk_pipeline.models.blend_settings import Blend
from risk_pipeline.models.shared.calibration import Calibration
from risk_pipeline.models.shared.mixture import Mixture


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
        summary=", ".join(f"{name} {share:.0%}" for name, share in zip(settings.of, weights, strict=True)),
    )
