"""Generated home-equity loan applications, with the columns of the public HMEQ table."""

import numpy as np
import pandas as pd

from risk_pipeline.core.scale import expit

JOBS = {"ProfExe": -0.2, "Office": -0.5, "Mgr": 0.1, "Other": 0.1, "Self": 0.6, "Sales": 0.9}
JOB_SHARES = [0.22, 0.17, 0.14, 0.41, 0.04, 0.02]
MISSING = {
    "MORTDUE": 0.09,
    "VALUE": 0.02,
    "REASON": 0.04,
    "JOB": 0.05,
    "YOJ": 0.09,
    "DEROG": 0.1,
    "NINQ": 0.08,
}


def generate(rows: int = 8000, seed: int = 0) -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(seed)
    strain, wealth, maturity = random.normal(size=(3, rows))
    value = np.round(90_000 * np.exp(0.45 * wealth), -2)
    job = random.choice(len(JOBS), rows, p=JOB_SHARES)
    loans = pd.DataFrame(
        {
            "LOAN": np.round(16_000 * np.exp(0.25 * wealth + random.normal(0, 0.5, rows)) + 1000, -2),
            "MORTDUE": np.round(value * random.beta(7, 3, rows)),
            "VALUE": value,
            "REASON": random.choice(["DebtCon", "HomeImp"], rows, p=[0.7, 0.3]),
            "JOB": np.array(list(JOBS))[job],
            "YOJ": np.round(random.gamma(1.5, 5.5 * np.exp(0.25 * maturity))),
            "DEROG": random.poisson(0.13 * np.exp(strain)),
            "DELINQ": random.poisson(0.28 * np.exp(strain)),
            "CLAGE": np.round(165 * np.exp(0.4 * maturity + random.normal(0, 0.25, rows)), 1),
            "NINQ": random.poisson(np.exp(0.5 * strain)),
            "CLNO": random.poisson(20 * np.exp(0.2 * wealth + 0.25 * maturity)),
            "DEBTINC": np.round(np.maximum(34 + 2 * strain + random.normal(0, 6.5, rows), 1), 2),
        }
    )
    undisclosed = random.random(rows) < expit(-1.8 + 0.5 * strain)
    risk = (
        0.55 * loans["DELINQ"]
        + 0.5 * loans["DEROG"]
        + 0.15 * loans["NINQ"]
        - 0.9 * np.log(loans["CLAGE"] / 165)
        - 0.02 * loans["YOJ"]
        + 1.5 * (loans["LOAN"] + loans["MORTDUE"]) / value
        + 0.035 * (loans["CLNO"] - 22).abs()  # both few and many credit lines are risky
        + np.where(undisclosed, 1.9, 0.25 * np.maximum(loans["DEBTINC"] - 39, 0))
        + np.array(list(JOBS.values()))[job]
    )
    loans.insert(0, "BAD", (random.random(rows) < expit(risk.to_numpy() - 4.6)).astype(int))
    loans["DEBTINC"] = loans["DEBTINC"].mask(undisclosed)
    for name, share in MISSING.items():
        loans[name] = loans[name].mask(random.random(rows) < share)
    return {"loans": loans}
