"""What judging and the report add to a run, on generated rows.

    python benchmarks/report.py [--rows N]

The peer is the least that a script would do for the same intervals: 200 bootstrap draws of scikit-learn's AUC
and average precision for one model. Times are processor time.
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from risk_pipeline.core.report_blocks import Chart, Table
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import Scale, expit, logit
from risk_pipeline.evaluation.results import Evidence, Predictions, judge
from risk_pipeline.reports.page import render
from risk_pipeline.workflow.load import parse

WORKFLOW = "{recipe: fraud, table: t.csv, label: bad, amount: amount}"


def generated(rows: int) -> Evidence:
    random, both = np.random.default_rng(0), 2 * rows
    X = pd.DataFrame(random.standard_normal((both, 50), np.float32)).add_prefix("x")
    weak, p = expit(X["x0"] - 4), expit(X["x0"] + X["x1"] - 4)
    sample = Sample.of(
        X,
        random.random(both) < p,
        time=np.datetime64("2024-01-01", "us") + np.sort(random.integers(120 * 86400, size=both)) * 10**6,
        client=random.integers(rows // 5, size=both),
        context=pd.DataFrame({"amount": random.lognormal(4, 1, both)}),
    )
    scores = pd.DataFrame({"probability": p, "score": Scale().points(logit(p)), "band": pd.qcut(p, 5)})
    models = {
        "xgboost": Predictions(p[rows:], 0.2, importances=dict(zip(X, random.random(50), strict=True))),
        "no_history": Predictions(weak[rows:], 0.2),
    }
    train, test = sample.take(np.arange(rows)), sample.take(np.arange(rows, both))
    shown = scores[rows:], scores[:rows], np.arange(rows)
    return Evidence(parse(WORKFLOW), train, test, models, sample.columns, *shown, test.client % 3 > 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    evidence, random = generated(parser.parse_args().rows), np.random.default_rng(1)

    def timed(name, work):
        start = time.process_time()
        result = work()
        print(f"{name:50} {time.process_time() - start:6.2f} s")
        return result

    def bootstrap():
        y, p = evidence.test.y, evidence.scoring.test
        draws = (random.integers(len(y), size=len(y)) for _ in range(200))
        return [(roc_auc_score(y[draw], p[draw]), average_precision_score(y[draw], p[draw])) for draw in draws]

    judgement = timed(f"judge {len(evidence.test):,} rows, 50 columns, 2 models", lambda: judge(evidence))
    timed("its page", lambda: render("", "", judgement.headline, judgement.sections, []))
    frames = [
        pd.DataFrame({"bin": list("abcdefgh"), "n": random.random(8), "bad": random.random(8)}) for _ in range(30)
    ]
    extras = [Chart("", "bins", frame, "bin", ["n", "bad"]) for frame in frames]
    extras.append(Table("", pd.DataFrame(random.random((400, 6)))))
    timed("30 more charts of bins and a table of 400 rows", lambda: render("", "", [], {"": extras}, []))
    timed("scikit-learn: two bootstrap intervals alone", bootstrap)


if __name__ == "__main__":
    main()
