"""A client's mean probability, since a client's rows nearly always share their label."""

from datetime import timedelta

import numpy as np
import pandas as pd

from risk_pipeline.features.history import compute
from risk_pipeline.features.plans import Entity, Feature, Plan
from risk_pipeline.names import TIME


def client_mean(
    probability: np.ndarray, client_codes: np.ndarray, time: np.ndarray | None, window: timedelta | None
) -> np.ndarray:
    """The mean of each row's probability and its client's strictly earlier ones in (t - window, t].

    Without a window it is the mean of all the client's rows, which looks ahead. Rows may come in any order.
    A row of nobody (-1) keeps its own probability.
    """
    nobody = client_codes < 0
    rows = pd.DataFrame({"client": np.where(nobody, np.nan, client_codes), "probability": probability})
    if window is not None:
        rows = rows.assign(**{TIME: time}).sort_values(TIME, kind="stable")
    feature = Feature(Entity.of("client"), "mean", window, "probability", looks_ahead=window is None)
    mean = np.empty(len(rows), np.float32)
    mean[rows.index] = compute(Plan([feature]), rows)[feature.name]
    return np.where(nobody, probability, mean).astype(np.float32)
