"""The default XGBoost model beside AutoGluon's bagged trees, on the outside credit sets.

python benchmarks/default_model.py [SET ...] [--autogluon PYTHON] [--seed N]

PYTHON is the interpreter of an environment with `autogluon.tabular[lightgbm,catboost,xgboost]`. Both get the same
columns and folds. The figures are the mean test AUC and the processor seconds of one fit.
"""

import argparse
import os
import subprocess
import tempfile
import time

import numpy as np
import pandas as pd
from balanced_vote import table

from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.models import xgboost
from risk_pipeline.models.xgboost_settings import XGBoost
from risk_pipeline.selection import usable
from risk_pipeline.selection.usable_settings import Usable

FOLDS = {"german": 5, "hmeq": 2, "heloc": 2, "taiwan": 1, "give_me_some_credit": 1, "lending_club": 1}  # of five
MOST_ROWS = 75_000
AUTOGLUON = """
import sys, time, pandas as pd
from autogluon.tabular import TabularPredictor
from sklearn.metrics import roc_auc_score
train, test = (pd.read_parquet(f"{sys.argv[1]}/{side}.parquet") for side in ("train", "test"))
trees = {"GBM": [{}, {"extra_trees": True}], "CAT": {}, "XGB": {}, "RF": {}, "XT": {}}
start = time.process_time()
model = TabularPredictor("_y", eval_metric="roc_auc", path=sys.argv[1] + "/model", verbosity=0).fit(
    train, hyperparameters=trees, num_bag_folds=5, num_cpus=1,
    ag_args_ensemble={"fold_fitting_strategy": "sequential_local"})
print(roc_auc_score(test["_y"], model.predict_proba(test)[1]), time.process_time() - start)
"""


def ours(train: Sample, test: Sample, **settings) -> list[float]:
    start = time.process_time()
    probability = xgboost.fit(train, XGBoost(**settings)).model.probability(test.X)
    return [auc(test.y, probability), time.process_time() - start]


def autogluon(python: str, rows: pd.DataFrame, is_test: np.ndarray) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        rows[~is_test].to_parquet(f"{folder}/train.parquet")
        rows[is_test].to_parquet(f"{folder}/test.parquet")
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": ""}
        said = subprocess.run([python, "-c", AUTOGLUON, folder], env=environment, capture_output=True, check=True)
    return list(map(float, said.stdout.split()[-2:]))


def measured(name: str, python: str | None, seed: int) -> pd.Series:
    X, y = table(name)
    sample = Sample.of(X, y, seed=seed)
    rows = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS] if len(y) > MOST_ROWS else np.arange(len(y))
    sample = sample.keep(usable.select(sample, Usable()).kept).take(rows)
    frame, found = X.iloc[rows][sample.columns].assign(_y=sample.y), []
    for is_test in sample.folds(5) == np.arange(FOLDS[name])[:, None]:
        train, test = sample.take(~is_test), sample.take(is_test)
        theirs = autogluon(python, frame, is_test) if python else [np.nan] * 2
        found.append([*ours(train, test), *ours(train, test, quick=True), *theirs])
    columns = pd.MultiIndex.from_product([["default", "quick", "AutoGluon"], ["AUC", "seconds"]])
    return pd.DataFrame(found, columns=columns).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(FOLDS))
    parser.add_argument("--autogluon")
    parser.add_argument("--seed", type=int, default=7)
    arguments = parser.parse_args()
    results = pd.DataFrame({name: measured(name, arguments.autogluon, arguments.seed) for name in arguments.sets}).T
    results.loc["mean"] = results.mean()
    print(results.dropna(axis="columns").round(4).to_string())
