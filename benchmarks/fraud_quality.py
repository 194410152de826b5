"""The quality of stored scores on the two outside data sets, measured with scikit-learn.

python benchmarks/fraud_quality.py PROJECT     after `risk-pipeline run ieee_cis handbook` in that folder
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

DATA = Path(__file__).parents[2] / "shared" / "data"
TRAINING_BEGINS, TEST_DAYS, DELAY = 115, range(129, 136), 7  # days from 2018-04-01: 07-25, and 08-08..14


def ranking(y, probability):
    auc, precision = roc_auc_score(y, probability), average_precision_score(y, probability)
    return f"{len(y):,} rows, {y.sum():,} frauds: AUC {auc:.4f}, average precision {precision:.4f}"


def ieee_cis(scores):
    rows = pd.read_parquet(
        DATA / "ieee_cis/train_transaction.parquet", columns=["TransactionID", "TransactionDT", "isFraud"]
    )
    april = rows[pd.to_datetime(rows["TransactionDT"], unit="s", origin="2017-11-30").dt.month == 4]
    april = april.merge(scores[["TransactionID", "probability"]])
    return ranking(april["isFraud"], april["probability"])


def handbook(scores):
    """The book's protocol: a customer is left out once a fraud of theirs is known."""
    rows = pd.concat(map(pd.read_parquet, (DATA / "handbook").glob("*.parquet")))
    rows = rows[rows["TX_TIME_DAYS"] >= TRAINING_BEGINS].merge(scores[["TRANSACTION_ID", "probability"]])
    first_fraud = rows[rows["TX_FRAUD"] == 1].groupby("CUSTOMER_ID")["TX_TIME_DAYS"].min()
    is_known = rows["CUSTOMER_ID"].map(first_fraud) < rows["TX_TIME_DAYS"] - DELAY
    test = rows[rows["TX_TIME_DAYS"].isin(TEST_DAYS) & ~is_known]
    caught, precisions = [], []
    for _, day in test.groupby("TX_TIME_DAYS"):
        cards = day[~day["CUSTOMER_ID"].isin(caught)].groupby("CUSTOMER_ID")[["probability", "TX_FRAUD"]].max()
        top = cards.nlargest(100, "probability")["TX_FRAUD"]
        caught += top.index[top == 1].tolist()
        precisions.append(top.mean())
    return f"{ranking(test['TX_FRAUD'], test['probability'])}, card precision at 100 {np.mean(precisions):.4f}"


if __name__ == "__main__":
    for measure in (ieee_cis, handbook):
        folder = Path(sys.argv[1]) / "data" / "store" / measure.__name__ / "scores"
        print(f"{measure.__name__}: {measure(pd.read_parquet(folder)) if folder.exists() else 'not run'}")
