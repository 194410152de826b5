"""Generated card payments over six months, with a part of the IEEE-CIS data's columns.

Clients return, and a few are frauds in nearly all their payments. No column names the client: it takes
`card1`, `addr1` and the day less `D1` to find one. `C3` turns against the label after two months.
"""

from typing import Any

import numpy as np
import pandas as pd

START = np.datetime64("2017-11-30", "s")
DAY = 86_400
DAYS = 182
FIRST_ID = 2_987_000
MAIL = ["gmail.com", "yahoo.com", "hotmail.com", "aol.com", "icloud.com", "outlook.com", "anonymous.com"]
BROWSERS = ["chrome 63.0", "mobile safari 11.0", "ie 11.0", "firefox 57.0", "edge 16.0", "opera 49.0"]


def generate(rows: int = 24_000, seed: int = 0) -> dict[str, pd.DataFrame]:
    clients = Clients(rows, seed)
    transactions = pd.DataFrame(transaction_columns(clients), copy=False)
    frauds = transactions[transactions["isFraud"] == 1]
    wait = (clients.rng.gamma(3, 5, len(frauds)) * DAY).astype(np.int64)
    reported = (START + frauds["TransactionDT"].to_numpy() + wait).astype("datetime64[us]")
    return {
        "transactions": transactions,
        "identity": identity(clients, identity_columns(clients)),
        "chargebacks": pd.DataFrame({"TransactionID": frauds["TransactionID"].to_numpy(), "reported": reported}),
    }


class Clients:
    """Who made each payment and when, and ways to draw columns that lean with a client's risk."""

    def __init__(self, rows: int, seed: int, days: int = DAYS) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.rows, self.count = rows, max(rows // 6, 1)
        activity = rng.lognormal(0, 0.8, self.count)
        who = rng.choice(self.count, rows, p=activity / activity.sum())
        arrival = rng.integers(days, size=self.count)
        stayed = rng.exponential(45, rows).astype(np.int64)
        day = 1 + (arrival[who] + stayed) % days  # the overflow stands for clients who came before the start
        seconds = day * DAY + rng.normal(0.75 * DAY, DAY / 5, rows).astype(np.int64) % DAY
        order = np.argsort(seconds, kind="stable")
        self.who, self.day, self.seconds = who[order], day[order], seconds[order]
        self.is_thief = rng.random(self.count) < 0.035
        self.fraud = rng.random(rows) < np.where(self.is_thief[self.who], 0.95, 0.003)
        age_on_arrival = rng.exponential(np.where(self.is_thief, 90, 200)).astype(np.int64)
        self.first_day = self.day - stayed[order] - age_on_arrival[self.who]

    def trait(self, lean: float = 0.0) -> np.ndarray:
        """A standard normal number that stays with the client, higher by `lean` for thieves."""
        return (self.rng.standard_normal(self.count) + lean * self.is_thief)[self.who]

    def level(self, lean: float = 0.0) -> np.ndarray:
        """Like `trait`, but it also varies from payment to payment."""
        return 0.6 * self.trait(lean / 0.6) + 0.8 * self.rng.standard_normal(self.rows)

    def counter(self, lean: float = 0.0) -> np.ndarray:
        return np.floor(np.exp(self.level(lean))).astype(np.float32)

    def code(self, first: int, count: int) -> np.ndarray:
        """One of `count` numbers for each client, the lower ones more often."""
        return first + (count * self.rng.random(self.count) ** 2).astype(np.int64)[self.who]

    def choice(self, levels: list[str], lean: float = 0.0, missing: float = 0.0) -> Any:
        """A level for each client. The first are the commonest, and thieves lean to the last."""
        position = np.searchsorted(np.linspace(0, 2, len(levels) - 1), self.trait(lean))
        position[self.rng.random(self.rows) < missing] = -1
        return pd.array(levels, dtype="str").take(position, allow_fill=True)

    def gaps(self, values: np.ndarray, share: float) -> np.ndarray:
        return np.where(self.rng.random(self.rows) < share, np.nan, values).astype(np.float32)

    def age(self, missing: float) -> np.ndarray:
        """Days since some event in the client's past."""
        return self.gaps(self.day - self.first_day + np.floor(np.abs(self.trait()) * 3), missing)


def transaction_columns(clients: Clients) -> dict[str, Any]:
    card = clients.code(1000, max(clients.count // 12, 1))
    drift = np.where(clients.day < DAYS / 3, 1.0, -1.0) * clients.fraud
    return {
        "TransactionID": FIRST_ID + np.arange(clients.rows),
        "isFraud": clients.fraud.astype(np.int64),
        "TransactionDT": clients.seconds,
        "TransactionAmt": np.round(np.exp(4.3 + 0.9 * clients.level(0.4)), 2),
        "ProductCD": clients.choice(["W", "H", "R", "S", "C"], 0.6),
        "card1": card,
        "card2": clients.gaps(100 + card * 37 % 500, 0.02),
        "card3": np.where(card % 9 == 0, 185.0, 150.0),
        "card4": clients.choice(["visa", "mastercard", "american express", "discover"]),
        "card5": 100.0 + card * 11 % 138,
        "card6": clients.choice(["debit", "credit"], 0.5),
        "addr1": np.where(clients.trait(0.5) > 1.3, np.nan, clients.code(100, 60)),
        "addr2": np.where(clients.trait() > 2.3, 60.0, 87.0),
        "dist1": clients.gaps(10 * clients.counter(0.3), 0.6),
        "P_emaildomain": clients.choice(MAIL, 0.3, missing=0.15),
        "R_emaildomain": clients.choice(MAIL, missing=0.75),
        "C1": clients.counter(0.7),
        "C2": clients.counter(0.4),
        "C3": np.floor(np.exp(clients.level() + drift)).astype(np.float32),
        "C13": clients.counter(-0.6),
        "C14": clients.counter(),
        "D1": (clients.day - clients.first_day).astype(np.float32),
        "D4": clients.age(0.3),
        "D10": clients.age(0.12),
        "D15": clients.age(0.15),
        "M4": clients.choice(["M0", "M1", "M2"], 0.4, missing=0.5),
        "M6": clients.choice(["T", "F"], 0.3, missing=0.3),
    }


def identity_columns(clients: Clients) -> dict[str, Any]:
    device = clients.code(0, max(clients.count // 2, 1))
    ring = clients.code(0, max(clients.count // 200, 1))  # thieves share a few devices
    device = np.where(clients.is_thief[clients.who], clients.count + ring, device)
    names = np.random.default_rng(0).permutation(2 * clients.count + 1)
    return {
        "id_01": -5 * clients.counter(0.4),
        "id_02": np.floor(np.exp(11.5 + clients.level())),
        "id_12": clients.choice(["NotFound", "Found"]),
        "id_31": clients.choice(BROWSERS, 0.4, missing=0.03),
        "DeviceType": clients.choice(["desktop", "mobile"], 0.4),
        "DeviceInfo": ("device " + pd.Series(names[device]).astype("str")).array,
    }


def identity(clients: Clients, columns: dict[str, Any]) -> pd.DataFrame:
    """The identity table, which only about a quarter of payments have."""
    table = pd.DataFrame({"TransactionID": FIRST_ID + np.arange(clients.rows), **columns}, copy=False)
    return table[clients.level(0.5) > 0.7].reset_index(drop=True)
