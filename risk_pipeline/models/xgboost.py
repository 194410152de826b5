"""Boosted trees: the number of rounds is found on held-out training rows, then all rows are fitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core import cluster
from risk_pipeline.core.outcomes import Fitted
from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock
from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.boosted_model import BoostedModel
from risk_pipeline.models.shared.boosting import ENOUGH_TO_JUDGE, Binned, best_rounds
from risk_pipeline.models.shared.mixture import Mixture
from risk_pipeline.models.xgboost_settings import XGBoost

FOLDS = 5
FEW_ROWS = 20_000  # below this, one held-out fifth is too noisy to stop or calibrate on
ENOUGH_FOR_DEEP = 3_000  # rows of each class
DEEP = 10


def fit(sample: Sample, settings: XGBoost, earlier: Mapping[str, Any] | None = None) -> Fitted:
    data = _binned(sample, settings)
    if settings.depth or sample.time is None or np.bincount(sample.y, minlength=2).min() < ENOUGH_FOR_DEEP:
        return _stopped(data, settings)
    # Shallow trees hold up over time, and deep ones are surer of the worst rows. Their mean beats either.
    shallow = _stopped(data, settings)
    data.parameters["max_depth"] = DEEP
    deep = _stopped(data, settings)
    assert shallow.held_out is not None and deep.held_out is not None
    return Fitted(
        Mixture.of([shallow.model, deep.model], np.ones(2)),
        (shallow.held_out + deep.held_out) / 2,
        shallow.blocks + deep.blocks,
        shallow.figures | {"deep": deep.figures},
    )


def _stopped(data: Binned, settings: XGBoost) -> Fitted:
    sample, chosen = data.sample, data.parameters
    if sample.time is None and len(sample) < FEW_ROWS:
        fold = sample.folds(FOLDS)
        masks = [fold == each for each in np.unique(fold)]
    else:
        masks = [sample.held_out()]
    models, losses = data.search(masks, settings, _new_clients(sample, masks[0]))
    rounds, held_out = best_rounds(losses, settings), np.full(len(sample), np.nan)
    for model, mask in zip(models, masks, strict=True):
        held_out[mask] = model.probability_of(data.values[mask])
    model = data.grow(rounds) if settings.refit else models[0]
    measure = f"held-out {settings.stop_on}"
    curve = pd.DataFrame({"trees": np.arange(1, len(losses) + 1), measure: losses})
    blocks: list[ReportBlock] = [
        Chart(
            f"Early stopping at depth {chosen['max_depth']}", "line", curve, "trees", [measure], f"{rounds} are kept."
        )
    ]
    if settings.patience and rounds == settings.trees:
        blocks.append(Note(f"The model still gained at its limit of {rounds} trees. Raise `trees` or `rate`."))
    figures = {"trees": rounds, "depth": chosen["max_depth"], "rate": chosen["eta"], "device": chosen["device"]}
    return Fitted(model, held_out, blocks, figures)


def train(sample: Sample, settings: XGBoost, rounds: int | None = None) -> BoostedModel:
    """Grow `rounds` trees, by default `settings.trees`, on all the rows and with no early stopping."""
    return _binned(sample, settings).grow(rounds or settings.trees)


def _new_clients(sample: Sample, held_out: np.ndarray) -> np.ndarray | bool:
    """The rows of clients that the fit does not see, if there are enough.

    The held-out rows follow the fitted ones at once, where scored rows follow after the label's delay. So
    late trees, which learn single clients by heart, would seem to gain on clients that are on both sides.
    """
    if sample.client is None or sample.time is None:
        return True
    is_new = (sample.client < 0) | ~np.isin(sample.client, sample.client[~held_out])
    return is_new if np.bincount(sample.y[is_new & held_out], minlength=2).min() >= ENOUGH_TO_JUDGE else True


def _binned(sample: Sample, settings: XGBoost) -> Binned:
    if settings.distributed and (client := cluster.client()):
        from risk_pipeline.models.shared.boosting_cluster import Scattered

        return Scattered(sample, settings, client)
    return Binned(sample, settings)
