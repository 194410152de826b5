"""Missing numbers filled with the training mean."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Selection, Transform
from risk_pipeline.core.sample import Sample
from risk_pipeline.selection.fill_mean_settings import FillMean
from risk_pipeline.selection.shared.column_values import moments, number_columns, ordinary


@dataclass(frozen=True)
class Means(Transform, tag="means"):
    columns: list[str]
    means: list[float]

    def apply(self, X: pd.DataFrame) -> pd.DataFrame:
        return X.fillna({name: mean for name, mean in self.fills().items() if name in X})

    def fills(self) -> dict[str, float]:
        return dict(zip(self.columns, self.means, strict=True))


def select(sample: Sample, settings: FillMean) -> Selection:
    means = {name: moments(*ordinary(sample, name)[1:])[0] for name in number_columns(sample)}
    if settings.rounded:
        means = {name: float(np.round(mean)) for name, mean in means.items()}
    # A mean that float32 holds exactly fills a column of either precision with the same number.
    means = {name: float(np.float32(mean)) for name, mean in means.items() if abs(mean) < 1e38}
    figures = {"filled_with": [means.get(name, np.nan) for name in sample.columns]}
    return Selection.dropping(sample.columns, {}, figures, transform=Means(list(means), list(means.values())))
