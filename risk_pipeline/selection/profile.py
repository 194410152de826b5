"""A first look at the training columns."""

from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.compiled import in_threads
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import is_category
from risk_pipeline.selection.correlation import associations
from risk_pipeline.selection.profile_settings import Profile
from risk_pipeline.selection.shared.column_values import level_weights, moments, ordinary, quantiles

QUANTILES = {"min": 0, "1%": 0.01, "25%": 0.25, "median": 0.5, "75%": 0.75, "99%": 0.99, "max": 1}


def select(sample: Sample, settings: Profile) -> Selection:
    profiles = pd.DataFrame(in_threads(lambda name: _profile(sample, name), sample.columns))
    shares = [name for name in ("missing", "special", "commonest_share") if name in profiles]
    note = "Training rows. Figures of numbers leave out missing and special values."
    blocks: list[ReportBlock] = [Table("Profile of each column", profiles, note, shares)]
    if len(sample.columns) > 1:
        blocks.append(_heat_map(sample, settings.heat_map_columns))
    return Selection.dropping(sample.columns, {}, blocks=blocks)


def _profile(sample: Sample, name: str) -> dict[str, Any]:
    column, total = sample.X[name], sample.weight.sum()
    missing = sample.weight @ column.isna().to_numpy() / total
    kind = "category" if is_category(column) else "number"
    row = {"column": name, "type": kind, "distinct": column.nunique(), "missing": missing}
    if is_category(column):
        sizes = level_weights(sample, name, sample.weight)[1:]
        commonest = column.cat.categories[sizes.argmax()] if sizes.any() else None
        return row | {"commonest": commonest, "commonest_share": sizes.max() / total}
    rows, values, weight = ordinary(sample, name)
    if sample.special_values.get(name):
        row["special"] = sample.weight @ (~rows & column.notna().to_numpy()) / total
    mean, variance = moments(values, weight)
    spread = dict(zip(QUANTILES, quantiles(values, weight, list(QUANTILES.values())), strict=True))
    return row | {"mean": mean, "deviation": np.sqrt(variance)} | spread


def _heat_map(sample: Sample, most: int) -> Chart:
    alike = associations(sample.X, sample.weight)
    closest = set(alike.max().nlargest(most).index)
    shown = [name for name in sample.columns if name in closest]
    frame = alike.loc[shown, shown] + np.eye(len(shown))
    heading = "column" + " " * ("column" in shown)
    frame.insert(0, heading, shown)
    note = "Absolute correlation between numbers, and Cramér's V between categories; mixed pairs show 0."
    return Chart("Correlation between columns", "heat", frame.reset_index(drop=True), heading, shown, note)
