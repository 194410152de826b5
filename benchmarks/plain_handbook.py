"""The plain script that `run handbook` is measured against: the book's 15 features, a forest, every row scored."""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

WINDOWS, DELAY = (1, 7, 30), 7


def features(rows: pd.DataFrame) -> pd.DataFrame:
    time = rows["TX_DATETIME"].dt
    X = pd.DataFrame({"amount": rows["TX_AMOUNT"], "weekend": time.day_of_week >= 5, "night": time.hour <= 6})

    def rolling(key: str, column: str, spans: list[int]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        back = np.argsort(np.argsort(rows[key].to_numpy(), kind="stable"))
        groups = rows[[key, "TX_DATETIME", column]].set_index("TX_DATETIME").groupby(key)[column]
        windows = {days: groups.rolling(f"{days}D") for days in spans}
        return {days: (each.count().to_numpy()[back], each.sum().to_numpy()[back]) for days, each in windows.items()}

    for days, (count, total) in rolling("CUSTOMER_ID", "TX_AMOUNT", [*WINDOWS]).items():
        X[f"customer_count_{days}"], X[f"customer_mean_{days}"] = count, total / count
    terminal = rolling("TERMINAL_ID", "TX_FRAUD", [DELAY, *(DELAY + days for days in WINDOWS)])
    for days in WINDOWS:
        count, frauds = np.subtract(terminal[DELAY + days], terminal[DELAY])
        X[f"terminal_count_{days}"], X[f"terminal_risk_{days}"] = count, frauds / np.maximum(count, 1)
    return X


if __name__ == "__main__":
    start = time.perf_counter()
    rows = pd.read_parquet(sys.argv[1]).sort_values("TX_DATETIME", ignore_index=True)
    X, week = features(rows), rows["TX_DATETIME"].between("2018-07-25", "2018-08-01", "left")
    forest = RandomForestClassifier(n_jobs=-1, random_state=0).fit(X[week], rows["TX_FRAUD"][week])
    rows["probability"] = forest.predict_proba(X)[:, 1]
    print(time.perf_counter() - start)
