"""A bounded search for XGBoost's settings, judged on held-out training rows."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from risk_pipeline.core.outcomes import Fitted
from risk_pipeline.core.report_blocks import Note, ReportBlock, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation import metrics
from risk_pipeline.models import xgboost
from risk_pipeline.models.search_settings import Search
from risk_pipeline.progress import tracked

SPACE: dict[str, BaseDistribution] = {
    "depth": IntDistribution(2, 12),
    "rate": FloatDistribution(0.02, 0.3, log=True),
    "row_share": FloatDistribution(0.5, 1),
    "column_share": FloatDistribution(0.2, 1),
    "min_leaf_weight": FloatDistribution(0.1, 50, log=True),
    "l2": FloatDistribution(0.1, 100, log=True),
}
# Each measure, and the sign that makes less better.
MEASURES = {"logloss": (metrics.log_loss, 1), "auc": (metrics.auc, -1), "aucpr": (metrics.average_precision, -1)}


def fit(sample: Sample, settings: Search, earlier: Mapping[str, Any] | None = None) -> Fitted:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=sample.seed % 2**32, n_startup_trials=max(3, settings.trials // 4))
    study = optuna.create_study(sampler=sampler)
    measure, sign = MEASURES[settings.stop_on]
    deadline = time.monotonic() + settings.seconds
    tried: list[tuple[dict[str, Any], float]] = []
    for number in tracked(range(settings.trials), "Trying settings"):
        if number and time.monotonic() > deadline:
            break
        trial = study.ask({name: SPACE[name] for name in settings.vary}) if number else None
        changes = trial.params if trial else {}
        held_out = xgboost.fit(sample, settings.model_copy(update=changes | {"refit": False})).held_out
        assert held_out is not None
        rows = ~np.isnan(held_out)
        tried.append((changes, measure(sample.y[rows], held_out[rows], sample.weight[rows])))
        if trial:
            study.tell(trial, sign * tried[-1][1])
    best = min(range(len(tried)), key=lambda number: sign * tried[number][1])
    fitted = xgboost.fit(sample, settings.model_copy(update=tried[best][0]))
    table = pd.DataFrame(
        {"trial": number, f"held-out {settings.stop_on}": value, **changes}
        for number, (changes, value) in enumerate(tried)
    )
    blocks: list[ReportBlock] = [Table("Settings tried", table, f"Trial 0 is as given. Trial {best} is used.")]
    if len(tried) < settings.trials:
        text = f"The search ran out of `seconds`. Set `trials: {len(tried)}` and more time to repeat it exactly."
        blocks.append(Note(text, warning=True))
    figures = {"trials": len(tried), "best_trial": best, "best_settings": tried[best][0]}
    return replace(fitted, blocks=blocks + fitted.blocks, figures=fitted.figures | figures)
