"""All that is fitted, and the one route from features to a score."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Model, Transform
from risk_pipeline.core.sample import Origin
from risk_pipeline.core.scale import Scale, logit
from risk_pipeline.core.stored import Stored
from risk_pipeline.core.types import Types, category_type
from risk_pipeline.features.encodings import Encodings
from risk_pipeline.models.shared.calibration import Calibration
from risk_pipeline.scoring.reason_wording import Value, Wording
from risk_pipeline.scoring.reasons import reason_columns
from risk_pipeline.workflow.sections.scores import Reasons

BANDS = ("very low", "low", "medium", "high", "very high")
# The edges between the default bands: the share of training rows below each, and the least and the greatest odds of
# bad that it may lie at, in multiples of the average odds. So "low" is safer than average in any data.
BAND_EDGES = ((0.4, 1e-9, 1 / 3), (0.7, 1e-9, 1 / 1.5), (0.9, 1.5, 4), (0.98, 5, 30))
Flag = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from probabilities and points to a mask of flagged rows


@dataclass(frozen=True)
class Bundle(Stored, tag="bundle"):
    types: Types  # of the columns that the transforms and the model read
    origins: dict[str, Origin]
    encodings: Encodings
    transforms: list[Transform]
    model: Model
    calibration: Calibration | None
    scale: Scale
    cutoff: float
    bands: dict[str, float]  # each one's lowest score
    usual: dict[str, Value] = field(default_factory=dict)  # in good training rows, by column

    @property
    def reads(self) -> list[str]:
        """The columns of the features table that a score needs."""
        encoded = self.encodings.origins
        inputs = (encoded[name].inputs if name in encoded else [name] for name in self.types.levels)
        return list(dict.fromkeys(column for columns in inputs for column in columns))

    def typed(self, features: pd.DataFrame) -> pd.DataFrame:
        return self.types.impose(with_encodings(features, self.encodings, self.types.levels))

    def transformed(self, X: pd.DataFrame) -> pd.DataFrame:
        for transform in self.transforms:
            X = transform.apply(X)
        return X

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        return self.probability_and_points(self.transformed(self.typed(features)))[0]

    def score(
        self, features: pd.DataFrame, reasons: Reasons, wording: Wording | None = None, flag: Flag | None = None
    ) -> pd.DataFrame:
        """Each row's score, with reasons in the words of `wording`. `flag` takes the place of the fitted cut-off."""
        return pd.DataFrame(self.columns(features, reasons, wording, flag), copy=False)

    def columns(
        self, features: pd.DataFrame, reasons: Reasons, wording: Wording | None = None, flag: Flag | None = None
    ) -> dict[str, Any]:
        """The same as arrays."""
        if not len(features):  # one blank row gives an empty month the right columns
            blank = self.columns(features.reset_index(drop=True).reindex([0]), reasons, wording)
            return {name: values[:0] for name, values in blank.items()}
        return self._of_typed(self.typed(features), reasons, wording, flag)

    def score_typed(
        self, typed: pd.DataFrame, reasons: Reasons, wording: Wording | None = None, flag: Flag | None = None
    ) -> pd.DataFrame:
        return pd.DataFrame(self._of_typed(typed, reasons, wording, flag), copy=False)

    def _of_typed(
        self, typed: pd.DataFrame, reasons: Reasons, wording: Wording | None, flag: Flag | None
    ) -> dict[str, Any]:
        X = self.transformed(typed)
        if (points := self.model.points(X)) is None:
            probability, details = self.model.probability_and_details(X)
            probability, points = self.scaled(probability)
        else:
            probability, details = self.scale.probability(points), self.model.details(X)
        flagged = flag(probability, points) if flag else probability >= self.cutoff
        columns = {"probability": probability, "score": points, "band": self.band(points), "flagged": flagged}
        columns |= details
        if reasons.count:
            explained = flagged if reasons.rows == "flagged" else np.ones(len(X), bool)
            wording = wording or Wording(self.origins, self.usual, reasons, reasons.language)
            columns |= reason_columns(self.model, typed, X, explained, reasons, wording)
        return columns

    def probability_and_points(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Of rows that are already typed and transformed."""
        if (points := self.model.points(X)) is not None:
            return self.scale.probability(points), points
        return self.scaled(self.model.probability(X))

    def scaled(self, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The calibrated probability and its points, from the probability that the model gives."""
        if self.calibration:
            probability = self.calibration.apply(probability)
        return probability, self.scale.points(logit(probability))

    def band(self, points: np.ndarray) -> pd.Categorical:
        """Ordered from the lowest risk to the highest. The first band also takes scores below it."""
        position, names = self.band_positions(points)
        return pd.Categorical.from_codes(position, dtype=category_type(tuple(names), True), validate=False)

    def band_positions(self, points: np.ndarray) -> tuple[np.ndarray, list[str]]:
        names = sorted(self.bands, key=self.bands.__getitem__)
        position = np.array([self.bands[name] for name in names[1:]]).searchsorted(points, "right")
        return (len(names) - 1 - position, names[::-1]) if self.scale.higher_is == "safer" else (position, names)


def with_encodings(features: pd.DataFrame, encodings: Encodings, wanted: Collection[str]) -> pd.DataFrame:
    encoded = encodings.apply(features, [name for name in encodings.origins if name in wanted])
    return pd.concat([features, pd.DataFrame(encoded, index=features.index)], axis=1) if encoded else features


def default_bands(probability: np.ndarray, weight: np.ndarray, scale: Scale) -> dict[str, float]:
    """Five bands at whole points, from the spread of held-out probabilities."""
    shares, least, most = np.array(BAND_EDGES).T
    cuts = logit(np.quantile(probability, shares, weights=weight, method="inverted_cdf"))
    average = logit(np.average(probability, weights=weight))
    edges = np.sort(np.round(scale.points(np.clip(cuts, average + np.log(least), average + np.log(most))))).tolist()
    for position in range(1, len(edges)):
        edges[position] = max(edges[position], edges[position - 1] + 1)
    names = BANDS[:: -1 if scale.higher_is == "safer" else 1]
    return dict(zip(names, [min(0.0, edges[0] - 1), *edges], strict=True))
