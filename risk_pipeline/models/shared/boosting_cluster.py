"""One boosted model trained by all the workers of a Dask cluster, each on a share of the rows."""

from typing import Any

import dask.array
import numpy as np
import xgboost
import xgboost.dask
from distributed import Client

from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.boosted_model import BoostedModel
from risk_pipeline.models.shared.booster import Objective
from risk_pipeline.models.shared.boosting import Binned, best_rounds
from risk_pipeline.models.xgboost_settings import XGBoost


class Scattered(Binned):
    """Its bin edges are the workers' plain quantiles, so its trees differ a little from one machine's."""

    def __init__(self, sample: Sample, settings: XGBoost, client: Client) -> None:
        super().__init__(sample, settings)
        self.client = client

    def search(
        self, masks: list[np.ndarray], settings: XGBoost, judges: np.ndarray | bool = True
    ) -> tuple[list[BoostedModel], list[float]]:
        boosters, curves = [], []
        for mask in masks:
            held = self._scattered(mask & judges)
            stopping = {"evals": [(held, "held")], "early_stopping_rounds": settings.patience or None}
            trained = self._train(~mask, settings.trees, verbose_eval=False, **stopping)
            boosters.append(trained["booster"])
            curves.append(trained["history"]["held"][settings.stop_on])
        losses = [float(np.nanmean(measures)) for measures in zip(*curves, strict=False)]
        return [self._model(booster[: best_rounds(losses, settings)]) for booster in boosters], losses

    def grow(self, rounds: int, objective: Objective | None = None) -> BoostedModel:
        return self._model(self._train(slice(None), rounds, obj=objective)["booster"])

    def _model(self, booster: xgboost.Booster) -> BoostedModel:
        return BoostedModel(self.sample.columns, bytes(booster.save_raw()))

    def _train(self, rows: slice | np.ndarray, rounds: int, **options: Any) -> Any:
        with self.client.as_current():
            return xgboost.dask.train(self.client, self.parameters, self._scattered(rows), rounds, **options)

    def _scattered(self, rows: slice | np.ndarray) -> xgboost.dask.DaskDMatrix:
        arrays = self.values[rows], self.sample.y[rows], self.weight[rows]
        share = 1 + len(arrays[0]) // max(len(self.client.nthreads()), 1)
        X, y, weight = (dask.array.from_array(each, (share, *each.shape[1:])) for each in arrays)
        with self.client.as_current():
            return xgboost.dask.DaskDMatrix(
                self.client, X, y, weight=weight, feature_types=self.kinds, enable_categorical=True
            )
