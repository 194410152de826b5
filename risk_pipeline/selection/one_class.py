"""Rows in a category that holds only one class."""

import numpy as np

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.selection.one_class_settings import OneClass
from risk_pipeline.selection.shared.column_values import level_weights, without_rows


def select(sample: Sample, settings: OneClass) -> Selection:
    dropped, counts = np.zeros(len(sample), dtype=bool), dict.fromkeys(sample.columns, 0)
    for name, column in sample.X.items():
        if is_category(column):
            good, bad = (level_weights(sample, name, sample.weight * (sample.y == y))[1:] for y in (0, 1))
            pure = (good > 0) != (bad > 0)
            dropped |= np.append(pure, False)[column.array.codes]
            counts[name] = int(pure.sum())
    figures = {"one_class_categories": list(counts.values())}
    return without_rows(sample, dropped, "are in a category of one class", {}, figures)
