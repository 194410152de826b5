"""Labels, vintage curves and roll rates from 10 million account-months, against pandas.

Both start from tables in memory, and must give the same answers.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from risk_pipeline.features.label_performance import BUCKETS, book
from risk_pipeline.features.label_vintages import roll_counts, vintages
from risk_pipeline.inputs.clock import Clock
from risk_pipeline.samples.lending import generate
from risk_pipeline.workflow.sections.label import Label

WINDOW, BAD, INDETERMINATE = 12, 90, 60
RECORDS_PER_APPLICANT = 13.3
Answers = tuple[np.ndarray, np.ndarray, np.ndarray]  # labels; accounts and bad by vintage and age; roll counts


def ours(loans: pa.Table, records: pa.Table) -> Answers:
    settings = {"table": "-", "month": "month", "days_past_due": "days_past_due", "window": WINDOW}
    label = Label.model_validate({"performance": settings | {"bad": BAD, "indeterminate": INDETERMINATE}})
    arrears = book(loans.select([0]), loans["applied_on"].to_numpy(), records, label, "performance", Clock())
    everyone = np.ones(len(arrears.opened), bool)
    curves = vintages(arrears, everyone, BAD)[["accounts", "bad"]].to_numpy()
    return arrears.labels, curves, roll_counts(arrears, everyone).to_numpy()[:, :-1]


def with_pandas(loans: pd.DataFrame, records: pd.DataFrame) -> Answers:
    def months(dates: pd.Series) -> np.ndarray:
        return dates.to_numpy().astype("datetime64[M]").astype(np.int32)

    opened = pd.Series(months(loans["applied_on"]), loans["application_id"], name="opened")
    month, account = months(records["month"]), records["application_id"]
    frame = pd.DataFrame({"account": account, "age": month - account.map(opened), "days": records["days_past_due"]})
    worst = frame[frame["age"] <= WINDOW].groupby("account", sort=False)["days"].max().reindex(opened.index)
    is_clear = worst.notna() & (opened + WINDOW <= month.max()) & ~worst.between(INDETERMINATE, BAD - 1)
    labels = (worst >= BAD).where(is_clear).to_numpy(float)

    first_bad = frame[frame["days"] >= BAD].groupby("account", sort=False)["age"].min()
    ages = range(month.max() - opened.min() + 1)
    sizes = opened[worst.notna()].value_counts().sort_index()
    new = pd.crosstab(opened[first_bad.index], first_bad).reindex(index=sizes.index, columns=ages, fill_value=0)
    curves = new.cumsum(axis=1).stack().rename("bad").rename_axis(["opened", "age"]).reset_index()
    curves = curves[curves["opened"] + curves["age"] <= month.max()].assign(
        accounts=lambda each: each["opened"].map(sizes)
    )

    key = frame["account"] * 1024 + frame["age"]  # one sort key is faster than two, and is skipped if in order
    order = slice(None) if key.is_monotonic_increasing else key.argsort().to_numpy()
    key, bucket = key.to_numpy()[order], np.searchsorted(BUCKETS, frame["days"].to_numpy()[order], "right") - 1
    moves = (bucket[:-1] * len(BUCKETS) + bucket[1:])[np.diff(key) == 1]
    rolls = np.bincount(moves, minlength=len(BUCKETS) ** 2).reshape(len(BUCKETS), -1)
    return labels, curves[["accounts", "bad"]].to_numpy(), rolls


def timed(work: Callable[..., Answers], *tables: Any) -> tuple[float, float, Answers]:
    """The least wall time and processor time of three runs."""
    runs = []
    for _ in range(3):
        wall, processor, answers = time.perf_counter(), time.process_time(), work(*tables)
        runs.append((time.perf_counter() - wall, time.process_time() - processor))
    return min(wall for wall, _ in runs), min(processor for _, processor in runs), answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000_000)
    tables = generate(round(parser.parse_args().records / RECORDS_PER_APPLICANT))
    loans, by_account = tables["applications"][["application_id", "applied_on"]], tables["performance"]
    by_account["month"] = by_account["month"].astype("datetime64[us]")
    loans = loans.astype({"applied_on": "datetime64[us]"})
    print(f"{len(by_account):,} account-months of {len(loans):,} applications")
    by_month = by_account.sort_values("month", kind="stable", ignore_index=True)
    for order, records in (("account", by_account), ("month", by_month)):
        *own, found = timed(ours, *(pa.Table.from_pandas(each) for each in (loans, records)))
        *theirs, wanted = timed(with_pandas, loans, records)
        for pair in zip(found, wanted, strict=True):
            np.testing.assert_array_equal(*pair)
        for clock, a, b in zip(("wall", "processor"), own, theirs, strict=True):
            print(f"in order of {order}, {clock} time: ours {a:.2f} s, pandas {b:.2f} s, {b / a:.1f} times as fast")


if __name__ == "__main__":
    main()
