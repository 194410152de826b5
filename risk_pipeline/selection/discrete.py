"""Columns as a few whole numbers each, for steps that group equal rows or grow many trees."""

import numpy as np

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.selection.histograms import binned


def discretised(sample: Sample, bins: int, levels: int) -> np.ndarray:
    """Columns × rows of codes, where 0 is a gap. Labels play no part.

    A category keeps its commonest `levels` and the others share a code, so that none tells rows apart as an
    id would.
    """

    def codes(name: str) -> np.ndarray:
        each = binned(sample.X[name], bins)
        if not is_category(sample.X[name]):
            return each
        commonest = np.argsort(-np.bincount(each, sample.weight)[1:], kind="stable")
        return np.append(0, 1 + np.minimum(np.argsort(commonest), levels))[each]

    return np.array(in_threads(codes, sample.columns), dtype=np.uint8).reshape(-1, len(sample))
