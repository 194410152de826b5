"""Generated payments of customers at terminals, with the columns of the Fraud Detection Handbook's data."""

import numpy as np
import pandas as pd

START = np.datetime64("2018-04-01", "s")
DAYS = 183
DAY = 86_400
TERMINALS_IN_REACH = 30


def generate(rows: int = 40_000, seed: int = 0) -> dict[str, pd.DataFrame]:
    """Three kinds of fraud: very large amounts, terminals skimmed for four weeks, cards stolen for two."""
    rng = np.random.default_rng(seed)
    customers, terminals = max(rows // 200, 10), max(rows // 120, 10)
    activity = rng.uniform(0.1, 1, customers)
    customer = rng.choice(customers, rows, p=activity / activity.sum())
    home = rng.integers(terminals, size=customers)
    terminal = (home[customer] + rng.integers(TERMINALS_IN_REACH, size=rows)) % terminals
    time_of_day = rng.normal(DAY / 2, DAY / 5, rows).astype(np.int64) % DAY
    seconds = np.sort(rng.integers(DAYS, size=rows) * DAY + time_of_day)
    day = seconds // DAY
    amount = rng.uniform(5, 100, customers)[customer] * np.abs(rng.normal(1, 0.5, rows))

    def compromised(who: np.ndarray, count: int, share: float, days: int) -> np.ndarray:
        since = np.where(rng.random(count) < share, rng.integers(-days, DAYS, count), DAYS)[who]
        return (day >= since) & (day < since + days)

    stolen = compromised(customer, customers, 0.4, 14) & (rng.random(rows) < 1 / 3)
    scenario = np.select([stolen, compromised(terminal, terminals, 0.1, 28), amount > 220], [3, 2, 1])
    transactions = {
        "TRANSACTION_ID": np.arange(rows),
        "TX_DATETIME": (START + seconds).astype("datetime64[us]"),
        "CUSTOMER_ID": customer,
        "TERMINAL_ID": terminal,
        "TX_AMOUNT": np.round(np.where(stolen, 5 * amount, amount), 2),
        "TX_TIME_SECONDS": seconds,
        "TX_TIME_DAYS": day,
        "TX_FRAUD": (scenario > 0).astype(np.int64),
        "TX_FRAUD_SCENARIO": scenario,
    }
    return {"transactions": pd.DataFrame(transactions)}
