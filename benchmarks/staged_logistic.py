"""Staged logistic regression: `python benchmarks/staged_logistic.py [ulb] [published] [crosses] [credit]`.

`ulb` and `crosses` run by default. `published` runs three trials with the published solver, and `credit`
five data sets against optbinning, which pools its rare categories. With `peer`, scikit-learn fits the crosses too.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.recipes.staged_logistic import staged_logistic
from risk_pipeline.recipes.staged_logistic.hashing import hashed
from risk_pipeline.recipes.staged_logistic.stage_fit import Balance, fit_linear
from risk_pipeline.recipes.staged_logistic.staged_logistic_settings import StagedLogistic

DATA = Path(__file__).parents[2] / "shared" / "data"
STAGES = [["amount_log", "amount_square"], ["hour"], ["v1_v2", "v3_v4", "v1_square"]]


def stages_of(sample, settings):
    parts = {}
    for name in settings.parts():
        parts[name] = staged_logistic.fit_part(name, sample, settings, parts)
    return parts


def ulb_sample():
    frame = pd.read_parquet(DATA / "ulb" / "creditcard.parquet")
    y = frame.pop("Class")
    added = {
        "amount_log": (np.log1p(frame.Amount), "Amount"),
        "amount_square": (frame.Amount**2, "Amount"),
        "hour": (frame.Time / 3600 % 24, "Time"),
        "v1_v2": (frame.V1 * frame.V2, "V1", "V2"),
        "v3_v4": (frame.V3 * frame.V4, "V3", "V4"),
        "v1_square": (frame.V1**2, "V1"),
    }
    origins = {name: Origin("derived", tuple(each[1:])) for name, each in added.items()}
    return Sample.of(frame.assign(**{name: each[0] for name, each in added.items()}), y, origins=origins)


def show(parts):
    table = pd.DataFrame({name: part.figures for name, part in parts.items()}).T.infer_objects()
    print(table.filter(regex="thinned|^F1|AUC|kept").round(3).to_string())


def descent_seconds(sample):
    """One published fit in plain NumPy, at stage 0's size, which is the smallest."""
    rng = np.random.default_rng(0)
    rows = ((sample.y == 1) | (rng.random(len(sample)) < 0.2)) & (rng.random(len(sample)) < 0.8)
    X, y = sample.X.to_numpy(np.float64)[rows, :15], sample.y[rows].astype(np.float64)
    X, weight, theta = np.asfortranarray((X - X.mean(0)) / X.std(0)), 1 + 9 * y, np.zeros(15)
    start = time.perf_counter()
    for _ in range(3000):
        theta -= 0.001 / len(y) * ((weight * (1 / (1 + np.exp(-(X @ theta))) - y)) @ X)
    return time.perf_counter() - start


def ulb():
    sample = ulb_sample()
    start = time.perf_counter()
    parts = stages_of(sample, StagedLogistic(stages=STAGES, keep="all", trials=100))
    ours, one = time.perf_counter() - start, min(descent_seconds(sample) for _ in range(3))
    print("\nULB, 100 trials of 4 stages")
    show(parts)
    print(
        f"400 fits with their splits and measures: {ours:.1f} s. One published fit alone: {one:.2f} s,",
        end=" ",
    )
    print(f"so 400 take {400 * one:.0f} s: {400 * one / ours:.0f} times as long")


def published():
    print("\nULB, 3 trials with the published solver")
    show(stages_of(ulb_sample(), StagedLogistic(stages=STAGES, keep="all", trials=3, solver="published")))


def crosses(rows=1_000_000, levels=700):
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    codes = dict(zip("abcde", (rng.random((5, rows)) ** 2 * levels).astype(int), strict=True))
    pairs = [[a, b] for a in codes for b in codes if a < b]
    log_odds = sum(rng.normal(0, 0.5, (levels, levels))[codes[a], codes[b]] for a, b in pairs) - 2
    frame = pd.DataFrame({name: pd.Categorical(each) for name, each in codes.items()})
    sample = Sample.of(frame, rng.random(rows) < 1 / (1 + np.exp(-log_odds)))
    train, test = sample.take(np.arange(rows * 9 // 10)), sample.take(np.arange(rows * 9 // 10, rows))
    settings = StagedLogistic(crosses=pairs)
    start = time.perf_counter()
    model, *_ = fit_linear(train, ["crosses"], settings, Balance(1, 1), {})
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"\n{len(train):,} generated rows, 10 crosses, {len(model.hashed_columns):,} hashed columns in use")
    print(f"ours: {seconds:.1f} s, AUC {auc(test.y, model.probability(test.X)):.4f}, peak {peak:.2f} GiB")

    def matrix(X):  # the same terms, so that only the solvers differ
        landed = hashed(X, pairs, settings.hash_columns)
        ends = np.arange(len(X) + 1, dtype=np.int32) * len(pairs)
        values = np.full(landed.size, 0.5 / len(pairs) ** 0.25)
        flags = sparse.csr_array((values, landed.ravel(), ends), (len(X), settings.hash_columns))
        return sparse.hstack([sparse.csr_array(model.terms.dense(X)), flags], format="csr")

    if "peer" in sys.argv:
        start = time.perf_counter()
        peer = LogisticRegression(solver="newton-cg", tol=1e-7).fit(matrix(train.X), train.y)
        seconds = time.perf_counter() - start
        print(f"scikit-learn: {seconds:.1f} s, AUC {auc(test.y, peer.decision_function(matrix(test.X))):.4f}")


def credit():
    from scorecard import RARE, SETS, peer_card, read

    rows = {}
    for name in list(SETS)[:5]:
        X, y, specials = read(name)
        sample = Sample.of(X, y, special_values=dict.fromkeys(X, specials))
        found = []
        for held in sample.folds(5) == np.arange(5 if len(y) < 10_000 else 1)[:, None]:
            train, settings = sample.take(~held), StagedLogistic()
            model = staged_logistic.fit(train, settings, stages_of(train, settings)).model
            card = peer_card(X[~held], y[~held], specials, RARE).predict_proba(X[held])[:, 1]
            found.append([auc(y[held], p) for p in (model.probability(sample.X[held]), card)])
        rows[name] = np.mean(found, axis=0)
        print(name, rows[name].round(4), flush=True)
    table = pd.DataFrame(rows, ["staged_logistic", "optbinning"]).T
    table.loc["mean"] = table.mean()
    print(f"\nAUC over five folds, or from 10,000 rows on the first of them\n{table.round(4)}")


if __name__ == "__main__":
    for work in (crosses, ulb, published, credit):
        if work.__name__ in (sys.argv[1:] or ["ulb", "crosses"]):
            work()
