from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.dataset.labelling import performance
from risk_pipeline.errors import UserError
from risk_pipeline.features.label_vintages import roll_counts, vintages
from risk_pipeline.training.split import labelled
from risk_pipeline_tests.projects import Project

FIRST, LAST = 2022 * 12, 2023 * 12 + 5  # January 2022 and June 2023
PERFORMANCE = {
    "table": "data/raw/arrears.csv",
    "key": "account",
    "month": "month",
    "days_past_due": "dpd",
    "window": 6,
    "bad": 90,
    "indeterminate": 45,
}
EDGES = [0, 1, 30, 45, 60, 90, 120, 150, 180]
NAMES = ["current", *(f"{low}-{high - 1} days" for low, high in pairwise(EDGES[1:])), "180+ days"]


def as_date(months, day=1):
    return [f"{month // 12}-{month % 12 + 1:02}-{day:02}" for month in months]


def lender(seed=0, rows=400):
    """Some customers apply twice, some have no account, and records are repeated, missing and shuffled."""
    random = np.random.default_rng(seed)
    opened = random.integers(FIRST, LAST + 1, rows)
    account = np.where(random.random(rows) < 0.1, np.nan, random.integers(0, 3 * rows, rows))
    loans = pd.DataFrame({"id": range(rows), "at": as_date(opened, 28), "account": account, "opened": opened})
    records = [
        (account, month, random.choice([0, 10, 44, 45, 89, 90, 200], p=[0.8, 0.05, 0.03, 0.03, 0.03, 0.03, 0.03]))
        for account, first in zip(loans["account"][: rows - 20], opened, strict=False)
        for month in range(first, min(first + random.integers(1, 30), LAST + 1))
        if account == account and random.random() < 0.95
    ]
    return loans, pd.DataFrame(records, columns=["account", "month", "dpd"]).sample(frac=1, random_state=seed)


def by_month_on_book(loan, records, last=LAST):
    own = records[(records["account"] == loan.account) & records["month"].between(loan.opened, last)]
    return own.groupby(own["month"] - loan.opened)["dpd"].max().to_dict()


def expected(loans, records, last=LAST):
    labels = []
    for loan in loans.itertuples():
        worst = max((days for age, days in by_month_on_book(loan, records, last).items() if age <= 6), default=-1)
        labels.append(np.nan if worst < 0 or loan.opened + 6 > last or 45 <= worst < 90 else float(worst >= 90))
    return labels


def project_of(folder, loans, records, as_of=None, **settings):
    project = Project(folder, loans.drop(columns="opened"))
    project.set(**dict.fromkeys(["label", "amount", "derive", "ignore", "entities", "history", "split"]))
    project.set(months="2022-01..2023-06", label={"performance": PERFORMANCE | settings, "as_of": as_of})
    return project.write(records, "arrears.csv")


def labels_of(project):
    return project.run("sources", "rows").table("rows")["_label"]


@pytest.mark.parametrize(
    ("written", "settings"),
    [
        (lambda months: as_date(months, 28), {}),
        (lambda months: [text[:7] for text in as_date(months)], {}),
        (lambda months: months // 12 * 100 + months % 12 + 1, {}),
        (lambda months: months - LAST, {"month_zero": "2023-06"}),
        (lambda months: months - LAST, {"as_of": "2023-06-30"}),
    ],
)
def test_labels_equal_a_brute_force_reference_however_months_are_written(tmp_path, written, settings):
    loans, records = lender()
    project = project_of(tmp_path, loans, records.assign(month=written(records["month"])), **settings)
    np.testing.assert_array_equal(labels_of(project), wanted := expected(loans, records))
    assert len(labelled(project.snapshot())) == np.isfinite(wanted).sum() > 100
    assert sum(project.snapshot().manifest.labels.fates["performance"].values()) == len(records)


def test_months_on_book_may_be_keyed_by_the_rows_id_under_another_name(tmp_path):
    loans, records = lender()
    aged = records.merge(loans.rename(columns={"id": "loan"})).eval("month = month - opened").query("month >= 0")
    project = project_of(tmp_path, loans, aged[["loan", "month", "dpd"]], key="loan")
    np.testing.assert_array_equal(labels_of(project), expected(loans, records))


@pytest.mark.parametrize(("as_of", "last"), [("2023-02-28", LAST - 4), ("2023-02-27", LAST - 5), ("2025-01-01", LAST)])
def test_a_window_that_is_not_over_gives_no_label_and_a_stray_record_does_not_end_it(tmp_path, as_of, last):
    loans, records = lender(rows=1000)
    stray = pd.concat([records, records[:1].assign(month=LAST + 12)])
    project = project_of(tmp_path, loans, stray.assign(month=as_date(stray["month"])), as_of)
    np.testing.assert_array_equal(labels_of(project), expected(loans, records, last))


def test_without_time_month_0_is_the_accounts_first(tmp_path):
    loans, records = lender()
    loans["opened"] = loans["account"].map(records.groupby("account")["month"].min())
    project = project_of(tmp_path, loans, records.assign(month=records["month"] - LAST)).set(time=None, months=None)
    np.testing.assert_array_equal(labels_of(project), expected(loans, records))
    assert "account" not in project.snapshot().layout.origins


@pytest.mark.parametrize(
    ("words", "buckets"),
    [
        (["Current", "1-29", "30 - 44 days", "45-59", "Late (60-89 days)", "90 to 179", "180+"], {}),
        (["C", 0, 1, 2, 3, 4, 5], {"c": 0, 0: 1, 1: 30, 2: 45, 3: 60, 4: 90, 5: 180}),
        ([None, 10, 44, 45, 89, 90, "Charged off"], {"missing": 0, "charged off": 180}),
    ],
)
def test_arrears_may_be_buckets(tmp_path, words, buckets):
    loans, records = lender()
    dpd = records["dpd"].map(dict(zip([0, 10, 44, 45, 89, 90, 200], words, strict=True)))
    project = project_of(tmp_path, loans, records.assign(month=as_date(records["month"]), dpd=dpd), buckets=buckets)
    np.testing.assert_array_equal(labels_of(project), expected(loans, records))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dpd": lambda each: each["dpd"].replace(0, np.nan)}, "no account as up to date. If an empty cell means that"),
        ({"dpd": "X"}, "holds 'X'. Say under `buckets`"),
        ({"dpd": "31-120"}, "bucket '31-120', of which only a part is 90 days"),
        ({"dpd": lambda each: each["dpd"] // 30}, "No account reaches 90 days past due"),
        ({"month": 202213}, "holds 202213, which is not a month"),
        ({"month": -3}, "Say which month 0 is"),
        ({"account": lambda each: each["account"] + 5000}, "keys in arrears meet no row"),
    ],
)
def test_a_table_that_cannot_give_labels_is_refused(tmp_path, change, message):
    loans, records = lender()
    with pytest.raises(UserError, match=message):
        project = project_of(tmp_path, loans, records.assign(month=as_date(records["month"])).assign(**change))
        labelled(project.run("sources").snapshot())


def test_a_new_month_of_performance_rewrites_only_the_month_whose_window_it_ends(tmp_path):
    loans, records = lender()
    dated = records.assign(month=as_date(records["month"]))
    project = project_of(tmp_path, loans, dated[records["month"] < LAST]).run("sources", "rows")
    months = project.write(dated, "arrears.csv").run("sources", "rows").results["rows"].months
    assert [month for month, figures in months.items() if figures["rewritten"]] == ["2022-12"]


@pytest.mark.parametrize("seed", [0, 1])
def test_vintages_and_roll_rates_equal_a_brute_force_reference(tmp_path, seed):
    loans, records = lender(seed)
    project = project_of(tmp_path, loans, records.assign(month=as_date(records["month"]))).run("sources")
    book, observed, bad, rolls = performance(project.snapshot()), Counter(), Counter(), Counter()
    for loan in loans.drop_duplicates(["account", "opened"]).itertuples():
        arrears, ages = by_month_on_book(loan, records), range(LAST - loan.opened + 1)
        for age in ages if arrears else ():
            observed[loan.opened - 1970 * 12, age] += 1
            bad[loan.opened - 1970 * 12, age] += any(arrears.get(month, 0) >= 90 for month in range(age + 1))
        buckets = {age: NAMES[np.searchsorted(EDGES, days, "right") - 1] for age, days in arrears.items()}
        rolls.update((buckets[a], buckets.get(b, "no record")) for a, b in pairwise(ages) if a in buckets)
    everyone = np.ones(len(book.opened), bool)
    curves = vintages(book, everyone, 90).set_index(["opened", "month on book"])
    assert curves["accounts"].to_dict() == dict(observed) and curves["bad"].to_dict() == dict(bad)
    assert +Counter(roll_counts(book, everyone).stack().to_dict()) == rolls


def test_a_month_that_the_table_lacks_is_named(tmp_path):
    loans, records = lender()
    kept = records[records["month"] != FIRST + 7]
    project = project_of(tmp_path, loans, kept.assign(month=as_date(kept["month"]))).run("sources", "bad_definition")
    assert any(
        "no record for 2022-08" in getattr(each, "text", "") for each in project.results["bad_definition"].blocks
    )
