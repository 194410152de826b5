"""A client's mean probability, since a client's rows nearly always share their label."""

from datetime import timedelta

import numpy as np

from risk_pipeline.features.history import COMPILE_FROM
from risk_pipeline.features.timeline import Timeline
from risk_pipeline.features.whole_table import Groups


def client_mean(
    probability: np.ndarray, client_codes: np.ndarray, time: np.ndarray | None, window: timedelta | None
) -> np.ndarray:
    """The mean of each row's probability and its client's strictly earlier ones in (t - window, t].

    Without a window it is the mean of all the client's rows, which looks ahead. Rows may come in any order.
    A row of nobody (-1) keeps its own probability.
    """
    probability, codes = np.asarray(probability, np.float64), np.asarray(client_codes, np.int64) + 1
    if not codes.any():
        return probability.astype(np.float32)
    if window is None:
        mean = Groups(codes, slice(None)).of_values(probability, {"mean"})["mean"]
    else:
        instant = np.asarray(time, "datetime64[us]").view(np.int64)
        order = np.argsort(instant, kind="stable")
        timeline = Timeline(codes[order], instant[order], slice(None), len(codes) >= COMPILE_FROM)
        found = timeline.of_values(*timeline.arranged(probability[order]), window, {"mean"})
        mean = np.empty(len(codes), np.float32)
        mean[order] = timeline.in_row_order(found["mean"])
    return np.where(codes == 0, probability, mean).astype(np.float32)
