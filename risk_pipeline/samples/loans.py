"""Generated consumer loans, with LendingClub's column names and its status as text."""

import numpy as np
import pandas as pd

from risk_pipeline.core.scale import expit

PURPOSES = {  # share of loans, and what it adds to the log-odds of going bad
    "debt_consolidation": (0.52, 0.0),
    "credit_card": (0.22, -0.2),
    "home_improvement": (0.08, -0.1),
    "other": (0.08, 0.2),
    "major_purchase": (0.04, 0.1),
    "medical": (0.03, 0.3),
    "small_business": (0.03, 0.9),
}
BAD = {"Charged Off": 0.55, "Late (31-120 days)": 0.33, "Late (16-30 days)": 0.1, "Default": 0.02}
GOOD = {"Fully Paid": 0.94, "In Grace Period": 0.06}
YEARS_EMPLOYED = ["< 1 year", "1 year", *(f"{years} years" for years in range(2, 10)), "10+ years"]
STATES = ["CA", "TX", "NY", "FL", "IL", "NJ", "GA", "PA", "OH", "NC"]


def generate(rows: int = 6000, seed: int = 0) -> dict[str, pd.DataFrame]:
    """Three in ten loans are `Current`. Among the others there are about three good ones to each bad."""
    rng = np.random.default_rng(seed)

    def sometimes(values: np.ndarray, share: float | np.ndarray) -> pd.Series:
        return pd.Series(values).where(rng.random(rows) < share)

    def one_of(shares: dict[str, float]) -> np.ndarray:
        return rng.choice(list(shares), rows, p=list(shares.values()))

    strain = rng.normal(size=rows)  # how hard-pressed the borrower is; many columns hint at it
    home = one_of({"MORTGAGE": 0.5, "RENT": 0.38, "OWN": 0.12})
    mortgaged = home == "MORTGAGE"
    income = np.round(rng.lognormal(11 + 0.35 * mortgaged - 0.1 * strain, 0.45), -2)
    amount = np.clip(np.round(income * rng.lognormal(-1.7, 0.6, rows) / 25) * 25, 1000, 40_000)
    months = np.where(rng.random(rows) < expit((amount - 22_000) / 7000), 60, 36)
    fico = np.clip(np.round(rng.normal(705 - 20 * strain, 24) / 5) * 5, 660, 845)
    step = np.clip(rng.normal(10 - (fico - 705) / 9 + 2 * strain + 4 * (months == 60), 3), 0, 34).astype(int)
    grade = np.array(list("ABCDEFG"))[step // 5]
    rate = np.round(6 + 0.72 * step, 2)
    installment = np.round(amount * rate / 1200 / (1 - (1 + rate / 1200) ** -months), 2)
    dti = np.round(rng.gamma(5, 3.6 * np.exp(0.15 * strain)), 2)
    use = np.round(100 * expit(rng.normal(0.6 * strain - 0.3, 0.9)), 1)
    inquiries = rng.poisson(0.5 * np.exp(0.4 * strain))
    accounts = 2 + rng.poisson(8 + 3 * mortgaged)
    purpose = one_of({name: share for name, (share, _) in PURPOSES.items()})

    log_odds = -1.6 + 0.75 * strain + 0.4 * (months == 60) + 0.35 * (home == "RENT") + 0.15 * inquiries
    log_odds += np.array([PURPOSES[name][1] for name in purpose])
    log_odds += 0.8 * ((installment * 12 > 0.1 * income) & (dti > 22))
    bad, current = rng.random(rows) < expit(log_odds), rng.random(rows) < 0.3
    status = np.where(current, "Current", np.where(bad, one_of(BAD), one_of(GOOD)))
    repaid = np.where(status == "Fully Paid", rng.uniform(1, 1.15, rows), rng.uniform(0.02, 0.4, rows))
    last_fico = np.clip(np.round(rng.normal(fico + np.where(bad & ~current, -130, 5), 35) / 5) * 5, 500, 845)

    loans = {
        "id": 130_000_000 + rng.choice(20 * rows, rows, replace=False),
        "loan_amnt": amount,
        "funded_amnt": amount,
        "term": [f" {each} months" for each in months],
        "int_rate": rate,
        "installment": installment,
        "grade": grade,
        "sub_grade": np.char.add(grade, (step % 5 + 1).astype(str)),
        "emp_length": sometimes(np.array(YEARS_EMPLOYED)[np.minimum(rng.geometric(0.12, rows) - 1, 10)], 0.92),
        "home_ownership": home,
        "annual_inc": income,
        "verification_status": one_of({"Not Verified": 0.4, "Source Verified": 0.38, "Verified": 0.22}),
        "issue_d": pd.date_range("2018-01", periods=12, freq="MS").strftime("%b-%Y")[rng.integers(12, size=rows)],
        "loan_status": status,
        "purpose": purpose,
        "addr_state": rng.choice(STATES, rows),
        "dti": sometimes(dti, 0.995),
        "delinq_2yrs": rng.poisson(0.2 * np.exp(0.4 * strain)),
        "fico_range_low": fico,
        "fico_range_high": fico + 4,
        "inq_last_6mths": inquiries,
        "mths_since_last_delinq": sometimes(rng.integers(1, 84, rows), expit(0.4 * strain)),
        "mths_since_last_record": sometimes(rng.integers(12, 120, rows), 0.14),
        "open_acc": accounts,
        "revol_bal": np.round(use * income * rng.lognormal(-5.5, 0.6, rows)),
        "revol_util": use,
        "total_acc": accounts + rng.poisson(11, rows),
        "mort_acc": rng.poisson(0.3 + 2 * mortgaged),
        "tot_cur_bal": np.round(income * rng.lognormal(-0.8 + 1.8 * mortgaged, 0.5)),
        "policy_code": 1,
        "annual_inc_joint": sometimes(np.round(income * rng.uniform(1.2, 2.2, rows), -2), 0.03),
        "total_pymnt": np.round(amount * repaid, 2),
        "recoveries": np.round(amount * rng.uniform(0, 0.1, rows) * (status == "Charged Off"), 2),
        "last_fico_range_high": last_fico + 4,
        "last_fico_range_low": last_fico,
    }
    return {"loans": pd.DataFrame(loans)}
