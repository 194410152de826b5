"""The competition's folds by month around XGBoost."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from risk_pipeline.core.cluster import spread
from risk_pipeline.core.outcomes import Fitted, Model
from risk_pipeline.core.report_blocks import Note
from risk_pipeline.core.sample import Sample
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation import schemes
from risk_pipeline.models.shared.boosted_model import BoostedModel
from risk_pipeline.models.shared.boosting import Binned, Fold, parameters
from risk_pipeline.models.shared.mixture import Mixture
from risk_pipeline.recipes.fraud.month_folds_settings import MonthFolds


def fit(sample: Sample, settings: MonthFolds, earlier: Mapping[str, Any] | None = None) -> Fitted:
    months = 0 if sample.time is None else len(np.unique(sample.time.astype("datetime64[M]")))
    if sample.time is None or months < 2:
        raise UserError("`month_folds` needs `time` and two training months. Add them, or use `xgboost`.")
    folds = schemes.month_folds(sample.time, min(settings.folds, months))
    for fold in folds:
        if any(len(np.unique(sample.y[rows])) < 2 for rows in (fold.train, fold.test)):
            raise UserError(f"`month_folds` needs good and bad rows in and out of {fold.name}. Lower `folds`.")

    def fit_fold(fold: schemes.Fold) -> tuple[Model, int]:
        held, data = np.isin(np.arange(len(sample)), fold.test), Binned(sample, settings)
        found = data.search(parameters(sample, settings), [Fold(~held, held, held)])
        return BoostedModel(sample.columns, found.boosters[0]), found.rounds

    members, trees = zip(*spread(fit_fold, folds, "Month folds"), strict=True)
    held_out = np.empty(len(sample))
    for fold, member in zip(folds, members, strict=True):
        held_out[fold.test] = member.probability(sample.X.iloc[fold.test])
    shown = schemes.summary("month_folds", folds, [held_out[f.test] for f in folds], sample.y, sample.weight)
    note = Note(f"Each of the {len(folds)} models stopped early on the months that it is judged on here.")
    figures = {
        "look_ahead": True,
        "out_of_fold_auc": shown.figures["auc"],
        "folds": shown.figures["folds"],
        "trees": list(trees),
    }
    model = Mixture.of(list(members), np.ones(len(members)))
    return Fitted(model, held_out, [*shown.blocks, note], figures, summary=f"{len(folds)} folds, {shown.summary}")
