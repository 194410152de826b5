"""Generated card payments with all 394 transaction and 41 identity columns of the IEEE-CIS competition.

As there, they span thirteen months, and only the first six have labels.
"""

from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.samples.payments import DAY, DAYS, Clients, identity, identity_columns, transaction_columns

# The last V column of each block that is missing on the same rows, and the share of such rows.
V_BLOCKS = {
    11: 0.47,
    34: 0.13,
    52: 0.29,
    74: 0.13,
    94: 0.15,
    137: 0,
    166: 0.86,
    216: 0.76,
    278: 0.78,
    321: 0,
    339: 0.86,
}
CLUSTER = 3  # neighbouring V columns that are nearly copies of each other
TEXT_IDS = {12, 15, 16, 23, 27, 28, 29, 30, 31, 33, 34, 35, 36, 37, 38}


def generate(rows: int = 10_000, seed: int = 0) -> dict[str, pd.DataFrame]:
    clients = Clients(rows, seed, days=395)
    usual = transaction_columns(clients)
    names = list(usual)
    columns = {name: usual[name] for name in names[: names.index("dist1") + 1]}
    columns["dist2"] = clients.gaps(10 * clients.counter(), 0.93)
    columns |= {name: usual[name] for name in ("P_emaildomain", "R_emaildomain")}
    columns |= {f"C{number}": clients.counter(0.1) for number in range(1, 15)}
    columns |= {f"D{number}": clients.age(0.88 if 6 <= number <= 14 else 0.5) for number in range(1, 16)}
    columns |= {f"M{number}": clients.choice(["T", "F"], missing=0.5) for number in range(1, 10)}
    columns |= usual | _v_columns(clients)
    columns["isFraud"] = np.where(clients.day <= DAYS, columns["isFraud"], np.nan)
    columns["D9"] = clients.gaps(clients.seconds % DAY // 3600 / 24, 0.87)
    columns["D11"] = clients.age(0.47)
    ids = {
        f"id_{number:02}": clients.choice(["T", "F"], missing=0.2) if number in TEXT_IDS else clients.counter()
        for number in range(1, 39)
    }
    return {
        "transactions": pd.DataFrame(columns, copy=False),
        "identity": identity(clients, ids | identity_columns(clients)),
    }


def _v_columns(clients: Clients) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for last, share in V_BLOCKS.items():
        gaps = clients.gaps(np.zeros(clients.rows), share)
        for position, number in enumerate(range(len(columns) + 1, last + 1)):
            if position % CLUSTER == 0:
                shared = clients.level(0.3 * (position == 0)).astype(np.float32) + gaps
            noise = clients.rng.random(clients.rows, dtype=np.float32)
            columns[f"V{number}"] = np.floor(np.exp(shared + 0.3 * noise))
    return columns
