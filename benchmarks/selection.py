"""Selection steps against their usual forms: python benchmarks/selection.py"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_selection import RFECV
from sklearn.inspection import permutation_importance as peer_permutation_importance
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.draft import key_search as client_keys
from risk_pipeline.selection import permutation_importance, recursive_elimination, time_consistency
from risk_pipeline.selection.permutation_importance_settings import PermutationImportance
from risk_pipeline.selection.recursive_elimination_settings import RecursiveElimination
from risk_pipeline.selection.shared import tree_trials as judge
from risk_pipeline.selection.shared.options import TrialTrees
from risk_pipeline.selection.time_consistency_settings import TimeConsistency

IEEE_CIS = Path(__file__).resolve().parents[2] / "shared" / "data" / "ieee_cis"
SIGNALS = 10
PEER_COLUMNS = 24  # the peer's time is the same for every column, so it is measured on these and scaled


def generated(rows, columns, seed=0):
    """About 4% bad over three months. The first columns carry the signal, and every third has gaps."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((columns, rows), dtype=np.float32).T
    log_odds = X[:, :SIGNALS] @ np.linspace(0.7, 0.2, SIGNALS) + 0.5 * X[:, 0] * X[:, 1] - 4.3
    X[:, ::3][random.random(rows) < 0.3] = np.nan
    when = np.datetime64("2024-01-01", "us") + np.arange(rows) * (np.timedelta64(90 * 86400, "s") // rows)
    return Sample.of(pd.DataFrame(X).add_prefix("x"), random.random(rows) < expit(log_odds), time=when)


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def same_model():
    return XGBClassifier(
        n_estimators=TrialTrees().count, importance_type="total_gain", **judge.parameters(TrialTrees())
    )


def consistency():
    sample = generated(226_000, 240)
    month = sample.time.astype("datetime64[M]")
    first, last = month == month[0], month == month[-1]

    def peer():
        for name in sample.columns[:PEER_COLUMNS]:
            x = sample.X[[name]].to_numpy()
            model = XGBClassifier(n_estimators=50, max_depth=3).fit(x[first], sample.y[first])
            for rows in (first, last):
                roc_auc_score(sample.y[rows], model.predict_proba(x[rows])[:, 1])

    theirs = timed(peer)[0] * len(sample.columns) / PEER_COLUMNS
    print(f"Time consistency, 226,000 x 240: one XGBoost model a column {theirs:.1f} s")
    for rule in ("significant", "published"):
        ours = timed(lambda rule=rule: time_consistency.select(sample, TimeConsistency(rule=rule)))[0]
        print(f"  {rule:<34}{ours:6.2f} s {theirs / ours:6.1f}x")


def wrappers():
    sample, fresh = generated(200_000, 100), generated(100_000, 100, seed=1)
    X, y, held, names = sample.X.to_numpy(), sample.y, sample.held_out(0.25), np.array(sample.columns)

    def peer_elimination():
        split = [(np.flatnonzero(~held), np.flatnonzero(held))]
        return names[RFECV(same_model(), step=0.1, cv=split, scoring="neg_log_loss").fit(X, y).support_]

    def peer_permutation():
        model = same_model().fit(X[~held], y[~held])
        found = peer_permutation_importance(model, X[held], y[held], scoring="neg_log_loss", random_state=0)
        return names[found.importances_mean > 2 * found.importances_std]

    def show(name, seconds, kept, theirs):
        model = same_model().fit(sample.X[kept], y)
        auc = roc_auc_score(fresh.y, model.predict_proba(fresh.X[kept])[:, 1])
        signals = len(set(kept) & set(names[:SIGNALS]))
        found = f"{signals} of {SIGNALS} signals, {len(kept) - signals} noise, AUC on new rows {auc:.4f}"
        print(f"  {name:<34}{seconds:6.2f} s {theirs / seconds:6.1f}x  {found}")

    for title, peer, step, settings in (
        ("Recursive elimination", peer_elimination, recursive_elimination, RecursiveElimination),
        ("Permutation importance", peer_permutation, permutation_importance, PermutationImportance),
    ):
        print(f"{title}, 200,000 x 100")
        theirs, kept = timed(peer)
        show("scikit-learn", theirs, kept, theirs)
        for name, each in (("ours", settings()), ("ours, no rows thinned", settings(max_class_rows=len(y)))):
            seconds, selection = timed(lambda step=step, each=each: step.select(sample, each))
            show(name, seconds, selection.kept, theirs)


def keys():
    if not IEEE_CIS.is_dir():
        print("Client keys: skipped, as there is no ../shared/data/ieee_cis")
        return
    rows, identity = (pd.read_parquet(IEEE_CIS / f"train_{name}.parquet") for name in ("transaction", "identity"))
    rows = rows[rows["TransactionDT"] < 91 * 86400].merge(identity, how="left")
    when = np.datetime64("2017-11-30") + rows.pop("TransactionDT").to_numpy().astype("timedelta64[s]")
    y = rows.pop("isFraud")
    seconds, found = timed(lambda: client_keys.propose(rows, y, when, list(rows)))
    print(f"Client keys, IEEE-CIS December to February, {len(rows):,} x {rows.shape[1]}: {seconds:.1f} s")
    print(found[["key", "score", "purity", "bad_recurrence"]].head(6).round(3).to_string(index=False))


if __name__ == "__main__":
    consistency()
    wrappers()
    keys()
