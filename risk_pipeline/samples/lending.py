"""A generated lender: three years of loan applications, their bureau accounts, and the loans' monthly arrears.

An older policy declined some applicants. It saw a little that the tables do not hold, as underwriters do, so the
declined are riskier than their columns say. The part `truth` holds what no lender knows: how every applicant
would have paid.
"""

import numpy as np
import pandas as pd

from risk_pipeline.core.scale import expit

FIRST_MONTH, MONTHS = np.datetime64("2021-01"), 42  # performance is known to the end of June 2024
HOUSING = {"own": -0.4, "mortgage": -0.2, "rent": 0.25, "family": 0.4}
PURPOSES = {"car": -0.25, "home": -0.1, "consolidation": 0.3, "other": 0.05}
WRITTEN_OFF = 6  # missed payments


def generate(rows: int = 20_000, seed: int = 0, unseen: float = 0.4) -> dict[str, pd.DataFrame]:
    """`unseen` is the weight, in log-odds, of what the older policy saw and the tables lack."""
    random = np.random.default_rng(seed)
    strain, wealth, maturity, impression = random.normal(size=(4, rows))
    housing = random.choice(len(HOUSING), rows, p=[0.15, 0.35, 0.4, 0.1])
    purpose = random.choice(len(PURPOSES), rows, p=[0.3, 0.2, 0.3, 0.2])
    income = np.round(38_000 * np.exp(0.4 * wealth + 0.1 * maturity), -2)
    applications = pd.DataFrame(
        {
            "application_id": np.arange(rows) + 100_001,
            "applied_on": FIRST_MONTH.astype("datetime64[D]") + np.sort(random.integers(0, 1277, rows)),
            "age": np.clip(np.round(41 + 10 * maturity + random.normal(0, 5, rows)), 18, 85).astype(int),
            "income": np.where(random.random(rows) < expit(-3 + 0.6 * strain), np.nan, income),
            "amount": np.round(income * np.exp(-1.5 + 0.15 * strain + random.normal(0, 0.45, rows)), -2),
            "years_employed": np.round(random.gamma(1.5, 4 * np.exp(0.4 * maturity))),
            "housing": np.array(list(HOUSING))[housing],
            "purpose": np.array(list(PURPOSES))[purpose],
            "searches": random.poisson(np.exp(0.5 * strain)),
            "channel": random.choice(["online", "branch", "broker", "staff"], rows, p=[0.55, 0.3, 0.14, 0.01]),
        }
    )
    bureau = _bureau(applications, strain, random)
    by_applicant = bureau.groupby("application_id").agg({"missed_payments": "max", "utilisation": "mean"})
    missed, utilisation = by_applicant.reindex(applications["application_id"]).fillna(0.5).to_numpy().T
    risk = (
        0.5 * np.minimum(missed, 4)
        + 2.0 * utilisation
        + 0.2 * applications["searches"].to_numpy()
        + 0.9 * np.log(applications["amount"].to_numpy() / income)
        - 0.35 * np.log1p(applications["years_employed"].to_numpy())
        + 0.5 * applications["income"].isna().to_numpy()
        + np.array(list(HOUSING.values()))[housing]
        + np.array(list(PURPOSES.values()))[purpose]
        + unseen * impression
    )
    risk -= risk.mean()
    is_declined = risk + random.logistic(0, 0.45, rows) > 1.05
    is_booked = ~is_declined & (random.random(rows) > 0.06)
    applications["status"] = np.where(is_declined, "declined", np.where(is_booked, "booked", "not taken up"))
    applications["fraud_confirmed"] = (is_booked & (random.random(rows) < 0.003)).astype(int)
    arrears = _arrears(risk + 5 * applications["fraud_confirmed"].to_numpy(), random)
    worst = arrears[:, :13].max(axis=1)
    return {
        "applications": applications,
        "bureau": bureau,
        "performance": _performance(applications[is_booked], arrears[is_booked]),
        "truth": applications[["application_id"]].assign(worst_days_past_due=30 * worst.astype(int)),
    }


def _bureau(applications: pd.DataFrame, strain: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    """A row for each credit account that the applicant had elsewhere."""
    owner = np.repeat(np.arange(len(strain)), random.poisson(2.5, len(strain)))
    return pd.DataFrame(
        {
            "application_id": applications["application_id"].to_numpy()[owner],
            "reported_on": applications["applied_on"].to_numpy()[owner]
            - random.integers(1, 45, len(owner)).astype("m8[D]"),
            "balance": np.round(random.lognormal(7.5, 1, len(owner)), -1),
            "utilisation": np.round(expit(-0.5 + 0.7 * strain[owner] + random.normal(0, 0.9, len(owner))), 2),
            "missed_payments": random.poisson(0.15 * np.exp(0.9 * strain[owner])),
        }
    )


def _arrears(risk: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Missed payments by applicant and month on book, or -1 once the loan is repaid or written off."""
    arrears = np.zeros((len(risk), MONTHS), np.int8)
    for month in range(1, MONTHS):
        before, draw = arrears[:, month - 1], random.random(len(risk))
        seasoning = 0.6 * np.log(month / 6) - 0.1 * (month - 6)  # new arrears peak in the sixth month
        worsens = np.select(
            [before == 0, before == 1, before == 2],
            [expit(-4.3 + 1.05 * risk + seasoning), expit(0.2 + 0.3 * risk), 0.75],
            0.92,
        )
        after = np.where(draw < worsens, before + 1, np.where(draw < (1 + 2 * worsens) / 3, before, 0))
        is_closed = (before < 0) | (before == WRITTEN_OFF) | ((before == 0) & (draw > 0.99))
        arrears[:, month] = np.where(is_closed, -1, after)
    return arrears


def _performance(loans: pd.DataFrame, arrears: np.ndarray) -> pd.DataFrame:
    months = loans["applied_on"].to_numpy("datetime64[M]")[:, None] + np.arange(MONTHS)
    loan, on_book = np.nonzero((arrears >= 0) & (months < FIRST_MONTH + MONTHS))
    return pd.DataFrame(
        {
            "application_id": loans["application_id"].to_numpy()[loan],
            "month": (months[loan, on_book] + 1).astype("datetime64[D]") - np.timedelta64(1, "D"),
            "days_past_due": 30 * arrears[loan, on_book].astype(int),
        }
    )
