"""The iterative combination against XGBoost: `python benchmarks/iterative.py [SET ...] [--folds N]`.

By default, one fold of five on the three small credit sets. The others are taiwan and give_me_some_credit.
"""

import argparse
import time

import numpy as np
import pandas as pd
from balanced_vote import WELL_SET, table
from xgboost import XGBClassifier

from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.recipes.iterative import iterative
from risk_pipeline.recipes.iterative.iterative_settings import Iterative
from risk_pipeline.selection import forest_imputation
from risk_pipeline.selection.forest_imputation_settings import ForestImputation

SPECIAL_VALUES = {"heloc": [-7, -8, -9]}


def one_fold(train, test):
    peer = XGBClassifier(**WELL_SET, enable_categorical=True).fit(train.X, train.y)
    found = {"xgboost": auc(test.y, peer.predict_proba(test.X)[:, 1])}
    start, settings = time.perf_counter(), Iterative()
    if imputer := forest_imputation.select(train, ForestImputation()).transform:
        train, test = (Sample(**vars(rows) | {"X": imputer.apply(rows.X)}) for rows in (train, test))
    parts = {}
    for name in settings.parts():
        parts[name] = iterative.fit_part(name, train, settings, parts)
    fitted = iterative.fit(train, settings, parts)
    extras = {"rounds": fitted.figures["rounds_kept"], "seconds": time.perf_counter() - start}
    models = {"iterative": fitted.model} | {name: fitted.rivals[name] for name in settings.members}
    return found | {name: auc(test.y, model.probability(test.X)) for name, model in models.items()} | extras


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["german", "hmeq", "heloc"])
    parser.add_argument("--folds", type=int, default=1, choices=range(1, 6))
    arguments, rows = parser.parse_args(), {}
    for name in arguments.sets:
        X, y = table(name)
        sample = Sample.of(X, y, special_values=dict.fromkeys(X, SPECIAL_VALUES.get(name, [])))
        masks = sample.folds(5) == np.arange(arguments.folds)[:, None]
        rows[name] = pd.DataFrame(one_fold(sample.take(~held), sample.take(held)) for held in masks).mean()
        print(name, rows[name].round(4).to_dict(), flush=True)
    means = pd.DataFrame(rows).T
    means.loc["mean"] = means.mean()
    print(f"AUC, mean of {arguments.folds} of 5 folds\n{means.round(4).to_string()}")
