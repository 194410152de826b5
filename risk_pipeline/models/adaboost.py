"""AdaBoost, gentle or discrete."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Fitted, Model
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.errors import UserError
from risk_pipeline.models.adaboost_settings import AdaBoost
from risk_pipeline.models.shared.boosted_model import BoostedModel
from risk_pipeline.models.shared.boosting import Binned, parameters
from risk_pipeline.models.shared.design import Design
from risk_pipeline.models.shared.trees import Trees
from risk_pipeline.models.xgboost_settings import XGBoost

# Small leaves would chase the few rows whose weights have grown large.
GENTLE_TREES = XGBoost(row_share=0.5, column_share=0.3, min_leaf_weight=2, l2=5, thin=False)


@dataclass(frozen=True)
class DiscreteVotes(Model, tag="discrete_votes"):
    columns: list[str]
    design: Design
    trees: Trees
    shares: list[float]  # each column's importance

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return expit(self.trees.predict(self.design.apply(X))[:, 0])

    def importances(self) -> dict[str, float]:
        return dict(zip(self.columns, self.shares, strict=True))


def fit(sample: Sample, settings: AdaBoost, earlier: Mapping[str, Any] | None = None) -> Fitted:
    return Fitted(train(sample, settings))


def train(sample: Sample, settings: AdaBoost) -> Model:
    return _gentle(sample, settings) if settings.variant == "gentle" else _discrete(sample, settings)


def _gentle(sample: Sample, settings: AdaBoost) -> Model:
    """A Newton step on the exponential loss is gentle AdaBoost's step, so XGBoost's trees can take it."""
    trees = GENTLE_TREES.model_copy(update={"depth": settings.depth, "rate": settings.rate})
    sample = sample.take(sample.weight > 0)
    data = Binned(sample, trees)
    sign = 2.0 * sample.y - 1

    def exponential_loss(log_odds: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        attention = data.weight * np.exp(-sign * log_odds / 2)
        return -sign * attention / 2, attention / 4

    start = {"base_score": np.average(sample.y, weights=data.weight)}
    return BoostedModel(sample.columns, data.grow(parameters(sample, trees) | start, settings.trees, exponential_loss))


def _discrete(sample: Sample, settings: AdaBoost) -> DiscreteVotes:
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    design = Design.fit(sample, normal=True, tail=0)
    tree = DecisionTreeClassifier(max_depth=settings.depth)
    boost = AdaBoostClassifier(tree, n_estimators=settings.trees, learning_rate=settings.rate)
    try:
        boost.set_params(random_state=sample.seed % 2**32).fit(design.apply(sample.X), sample.y, sample.weight)
    except ValueError as error:
        raise UserError(f"Discrete AdaBoost cannot learn from these rows. Write `variant: gentle`. {error}") from None
    says = 2 * boost.estimator_weights_ / boost.estimator_weights_.sum()  # scikit-learn's scale of log-odds
    votes = [say * (2 * each.tree_.value[:, 0].argmax(axis=1) - 1) for each, say in zip(boost, says, strict=False)]
    shares = design.by_column(boost.feature_importances_).tolist()
    return DiscreteVotes(sample.columns, design, Trees.summing(boost.estimators_, votes), shares)
