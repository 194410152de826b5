"""Back-tests of PDs: were there more defaults than the PD of a grade allows?"""

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Note
from risk_pipeline.workflow.sections.lending import MasterScale

LEVEL = 0.05
PERIODS = {"month": "M", "quarter": "Q", "year": "Y"}
ALL, FAILS = "all", "PD too low"
SHARES = ["mean PD", "default rate"]


def p_values(rows: np.ndarray, defaults: np.ndarray, pds: np.ndarray, test: str) -> np.ndarray:
    """One-sided: a small value says that the PD is too low. Counts need not be whole."""
    from scipy.special import betainc

    if test == "jeffreys":
        return betainc(defaults + 0.5, rows - defaults + 0.5, pds)
    return np.where(defaults > 0, betainc(np.maximum(defaults, 1e-9), rows - defaults + 1, pds), 1.0)


def period_names(local_time: np.ndarray, settings: MasterScale) -> np.ndarray:
    months, place = np.unique(local_time.astype("datetime64[M]"), return_inverse=True)
    return pd.DatetimeIndex(months).to_period(PERIODS[settings.period]).astype(str).to_numpy()[place]


def back_test(rows: pd.DataFrame, by: list[str], settings: MasterScale, counts_rows: bool = False) -> pd.DataFrame:
    """A line for each group of `rows`, which has `probability`, `y` and `weight`.

    Sampling weights set the rates, and the evidence is that of the effective number of rows. A group fails
    by Holm's method, so that right PDs fail anywhere in the table only once in twenty tables.
    """
    weight = rows["weight"]
    terms = rows[by].assign(
        rows=1,
        defaults=rows["y"],
        weight=weight,
        squares=weight**2,
        bad=weight * rows["y"],
        pd=weight * rows["probability"],
    )
    sums = terms.groupby(by, observed=True).sum()
    size = sums["weight"] if counts_rows else sums["weight"] ** 2 / sums["squares"]
    table = sums[["rows", "defaults"]].astype(int)
    table["mean PD"], table["default rate"] = sums["pd"] / sums["weight"], sums["bad"] / sums["weight"]
    table["p-value"] = p = p_values(
        size.to_numpy(), (size * table["default rate"]).to_numpy(), table["mean PD"].to_numpy(), settings.test
    )
    order, fails = np.argsort(p), np.zeros(len(p), bool)
    fails[order] = np.logical_and.accumulate(p[order] < LEVEL / np.arange(len(p), 0, -1))
    table["result"] = np.select([fails, p < LEVEL], [FAILS, "watch"], "pass")
    return table.reset_index()


def explanation(settings: MasterScale) -> str:
    return (
        f"The {'Jeffreys' if settings.test == 'jeffreys' else 'binomial'} test is one-sided, and takes defaults as "
        f"independent. 'Watch' means a p-value under {LEVEL}; 'PD too low' means one that is too small for chance "
        "among all these tests."
    )


def warnings(table: pd.DataFrame, where: str) -> list[Note]:
    """A sentence for each grade that fails."""
    return [
        Note(
            f"{where}, {line['default rate']:.1%} of {line['rows']:,} rows "
            f"{'' if line['grade'] == ALL else 'in grade ' + str(line['grade']) + ' '}defaulted, against a PD of "
            f"{line['mean PD']:.1%}. Review `master_scale.long_run_rate`, or train again.",
            warning=True,
        )
        for line in table[table["result"] == FAILS].to_dict("records")
    ]
