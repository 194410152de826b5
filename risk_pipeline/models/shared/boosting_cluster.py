"""One boosted model trained by all the workers of a Dask cluster, each on a share of the rows."""

from typing import Any

import dask.array
import numpy as np
import xgboost
import xgboost.dask
from distributed import Client

from risk_pipeline.core.sample import Sample
from risk_pipeline.models.shared.booster import Objective
from risk_pipeline.models.shared.boosting import Binned, Fold, Parameters, Stopped, best_rounds
from risk_pipeline.models.shared.further_inputs import FurtherInputs
from risk_pipeline.models.xgboost_settings import XGBoost


class Scattered(Binned):
    """Its bin edges are the workers' plain quantiles, so its trees differ a little from one machine's."""

    def __init__(self, sample: Sample, settings: XGBoost, further: FurtherInputs | None, client: Client) -> None:
        super().__init__(sample, settings, further)
        self.client = client

    def search(self, parameters: Parameters, folds: list[Fold], surplus: float = 1) -> Stopped:
        boosters, curves, settings = [], [], self.settings
        for train, _, judges in folds:
            stopping = {
                "evals": [(self._scattered(judges), "held")],
                "early_stopping_rounds": settings.patience or None,
            }
            trained = self._train(parameters, train, settings.trees, verbose_eval=False, **stopping)
            boosters.append(trained["booster"])
            curves.append(trained["history"]["held"][settings.stop_on])
        measures = {done: float(np.nanmean(each)) for done, each in enumerate(zip(*curves, strict=False), 1)}
        rounds = min(round(surplus * best_rounds(measures, settings)), len(measures))
        return Stopped([self._for_gaps(bytes(each[:rounds].save_raw())) for each in boosters], rounds, measures)

    def grow(self, parameters: Parameters, rounds: int, objective: Objective | None = None) -> bytes:
        trained = self._train(parameters, self.weight > 0, rounds, obj=objective)
        return self._for_gaps(bytes(trained["booster"].save_raw()))

    def _train(self, parameters: Parameters, rows: np.ndarray, rounds: int, **options: Any) -> Any:
        with self.client.as_current():
            return xgboost.dask.train(self.client, parameters, self._scattered(rows), rounds, **options)

    def _scattered(self, rows: np.ndarray) -> xgboost.dask.DaskDMatrix:
        rows = rows & (self.weight > 0)
        arrays = self._values_of(rows), self.sample.y[rows], self.weight[rows]
        share = 1 + len(arrays[0]) // max(len(self.client.nthreads()), 1)
        X, y, weight = (dask.array.from_array(each, (share, *each.shape[1:])) for each in arrays)
        with self.client.as_current():
            return xgboost.dask.DaskDMatrix(
                self.client, X, y, weight=weight, feature_types=self.kinds, enable_categorical=True
            )
