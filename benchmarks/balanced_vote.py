"""The balanced vote's test AUC beside XGBoost alone, on outside data.

python benchmarks/balanced_vote.py                        LendingClub's 2018 loans
python benchmarks/balanced_vote.py credit                 the five credit sets
python benchmarks/balanced_vote.py lending_club --splits 4 --published
"""

import argparse
import itertools
import time

import numpy as np
import pandas as pd
from harness import OUTSIDE
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from xgboost import XGBClassifier

from risk_pipeline.core.outcomes import Fitted
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.types import Types
from risk_pipeline.recipes.balanced_vote import balanced_vote
from risk_pipeline.workflow.load import parse

LEAKS = ["id", "issue_d", "total_rec_late_fee", "last_pymnt_amnt", "last_pymnt_amnt.1"]
TABLES = {  # file, label, its bad value, columns to leave out
    "german": ("credit/german.csv", "creditability", "bad", []),
    "hmeq": ("credit/hmeq.csv", "BAD", 1, []),
    "heloc": ("credit/heloc.csv", "RiskPerformance", "Bad", []),
    "taiwan": ("credit/taiwan.csv", "default_payment_next_month", 1, ["ID"]),
    "give_me_some_credit": ("credit/give_me_some_credit.csv.zip", "SeriousDlqin2yrs", 1, ["Unnamed: 0"]),
    "lending_club": ("lending_club/loans_2018.csv.gz", "loan_status", 1, LEAKS),
}
WELL_SET = {"n_estimators": 300, "max_depth": 4, "learning_rate": 0.03, "subsample": 0.8, "colsample_bytree": 0.6}


def table(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    file, label, bad, unused = TABLES[name]
    frame = pd.read_csv(OUTSIDE / file, low_memory=False).drop(columns=unused)
    return frame.drop(columns=label), (frame[label] == bad).to_numpy(np.int8)


def recipe(sample: Sample, published: bool) -> Fitted:
    workflow = parse(f"{{recipe: balanced_vote, table: x, label: y, published: {published}}}")
    for step in workflow.selection.values():
        sample = sample.keep(step.code.select(sample, step).kept)
    settings, parts = workflow.models["vote"], {}
    for name in settings.parts():
        parts[name] = balanced_vote.fit_part(name, sample, settings, parts)
    return balanced_vote.fit(sample, settings, parts)


def as_codes(X: pd.DataFrame) -> np.ndarray:
    """Text as sorted codes: XGBoost's own categories overfit job titles and postcodes."""
    return X.apply(lambda column: column.cat.codes if column.dtype == "category" else column).to_numpy(np.float32)


def tuned_xgboost(X: np.ndarray, y: np.ndarray) -> XGBClassifier:
    """A grid search with early stopping on a fifth of the training rows, then a fit on all of them."""
    X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    tried = []
    for depth, leaf in itertools.product([2, 4, 6], [1, 30]):
        settings = WELL_SET | {"max_depth": depth, "min_child_weight": leaf, "n_estimators": 1500}
        model = XGBClassifier(**settings, early_stopping_rounds=50).fit(
            X_fit, y_fit, eval_set=[(X_held, y_held)], verbose=False
        )
        tried.append((model.best_score, settings | {"n_estimators": model.best_iteration + 1}))
    return XGBClassifier(**min(tried, key=lambda each: each[0])[1]).fit(X, y)


def measure(name: str, splits: int, published: bool) -> list[dict]:
    frame, y = table(name)
    rows = []
    for train, test in itertools.islice(StratifiedKFold(4, shuffle=True, random_state=0).split(frame, y), splits):
        sample, X_test = (
            Sample.of(frame.iloc[train], y[train]),
            Types.fit(frame.iloc[train]).impose(frame.iloc[test]),
        )
        start = time.perf_counter()
        fitted = recipe(sample, published)
        seconds = time.perf_counter() - start
        predictions = {title: model.probability(X_test) for title, model in fitted.rivals.items()}
        peers = {"well-set XGBoost": XGBClassifier(**WELL_SET).fit(as_codes(sample.X), sample.y)}
        if name == "lending_club":
            peers["tuned XGBoost"] = tuned_xgboost(as_codes(sample.X), sample.y)
        predictions |= {title: peer.predict_proba(as_codes(X_test))[:, 1] for title, peer in peers.items()}
        aucs = {title: roc_auc_score(y[test], p) for title, p in predictions.items()}
        shown = ", ".join(f"{title} {aucs[title]:.4f}" for title in ("uncalibrated vote", *peers))
        print(f"{name}: {len(fitted.model.columns)} columns kept, {seconds:.0f} s; {shown}", flush=True)
        for title, p in predictions.items():
            figures = {
                "AUC": aucs[title],
                "miss rate at 0.5": 1 - recall_score(y[test], p >= 0.5),
            }
            rows.append({"table": name, "model": title, **figures})
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="?", default="lending_club", choices=[*TABLES, "credit"])
    parser.add_argument("--splits", type=int, default=1, help="how many of four folds are tested on")
    parser.add_argument("--published", action="store_true")
    asked = parser.parse_args()
    names = list(TABLES)[:5] if asked.tables == "credit" else [asked.tables]
    results = pd.DataFrame([row for name in names for row in measure(name, asked.splits, asked.published)])
    for figure in ("AUC", "miss rate at 0.5"):
        means = results.pivot_table(figure, "model", "table", sort=False)
        print(f"\n{figure}\n{means.assign(mean=means.mean(axis=1)).round(4).to_string()}")
