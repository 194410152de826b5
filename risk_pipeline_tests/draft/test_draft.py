from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.draft.drafting import draft
from risk_pipeline.errors import UserError
from risk_pipeline.workflow.load import parse

ROWS = 3000


@pytest.fixture
def drafted(tmp_path):
    def drafted(columns, **options):
        pd.DataFrame(columns).to_csv(tmp_path / "mine.csv", index=False)
        return parse(draft(tmp_path / "mine.csv", tmp_path, **options))

    return drafted


def numbers(high, seed=0):
    return np.random.default_rng([high, seed]).integers(0, high, ROWS)


def test_payments_get_time_entities_and_their_leaks_ignored(drafted):
    bad = numbers(20) == 0
    workflow = drafted(
        {
            "birth_date": pd.Timestamp("1990-01-01") + pd.to_timedelta(numbers(999), "D"),
            "merchantId": numbers(80),
            "PaymentRef": [f"P{n}" for n in range(ROWS)],
            "created": pd.date_range("2024-01-01", "2024-04-10", ROWS).floor("s"),
            "customer_no": numbers(300),
            "amount": numbers(5000) / 100,
            "mcc": 5000 + numbers(9),
            "is_fraud": bad,
            "refunded": bad * (1 + numbers(50)),
            "settled_sum": numbers(70),
        }
    )
    assert (workflow.recipe, workflow.table[0].path, workflow.id) == ("fraud", "mine.csv", ["PaymentRef"])
    assert (workflow.time.column, workflow.months.first) == ("created", date(2024, 1, 1))
    assert (workflow.label.column, workflow.label.known_after) == ("is_fraud", timedelta(days=30))
    assert list(workflow.entities.values()) == [["customer_no"], ["merchantId"]]
    assert (workflow.amount, workflow.categories) == ("amount", ["mcc"])
    assert workflow.ignore == ["refunded", "settled_sum", "customer_no", "merchantId"]
    assert workflow.models["xgboost"].rate == 0.03


def test_a_weight_that_follows_the_label_is_a_samples_and_a_parcels_is_an_input(drafted):
    bad = numbers(5) == 0
    workflow = drafted({"bad": bad, "parcel_weight": 1 + numbers(30), "wt": np.where(bad, 1, 4.75)})
    assert (workflow.weight, workflow.ignore) == ("wt", [])


def test_loans_get_label_values_special_codes_and_protected_columns(drafted):
    statuses = np.array(["Fully Paid", "Fully Paid", "Current", "Charged Off", "Late (31-120 days)"])
    workflow = drafted(
        {
            "state": statuses[numbers(5)],
            "months_since": np.where(numbers(10) == 0, -9, numbers(60)),
            "income": np.where(numbers(11) == 0, 999999, numbers(9000)),
            "balance": numbers(200) - 100,
            "Gender": np.array(["m", "f"])[numbers(2)],
        }
    )
    assert (workflow.recipe, workflow.time, workflow.protected) == ("scorecard", None, ["Gender"])
    assert (set(workflow.label.bad), workflow.label.good) == (set(statuses[3:]), ["Fully Paid"])
    assert workflow.special_values == {"months_since": [-9], "income": [999999]}


def test_an_unclear_label_lists_candidates_and_can_be_named(drafted):
    columns = {"x": numbers(100), "went_wrong": np.where(numbers(9) == 0, "oops", "fine")}
    with pytest.raises(UserError, match=r"--label. Candidates: went_wrong \(fine / oops\)"):
        drafted(columns)
    assert drafted(columns, label="Went Wrong", recipe="fraud").label.bad == ["oops"]
    with pytest.raises(UserError, match="100 distinct values"):
        drafted(columns, label="x")


@pytest.mark.parametrize("odd", ["a: b # c", "null", "007", "[x], {y}", '"q" \\ \'', "1_000", "😀\x85\x1b!x", "*a &b"])
def test_odd_names_and_values_stay_text(drafted, odd):
    name, value = " ".join(odd.split()), f"{odd}\nrecipe: x"
    label = drafted({"x": numbers(100), name: np.where(numbers(9) == 0, value, "fine")}, label=name).label
    assert (label.column, label.bad) == (name, [value])


def test_a_time_that_leaves_no_test_is_only_suggested(drafted):
    early = np.where(np.arange(ROWS) < 500, numbers(2), 0)
    assert (
        drafted({"date": pd.date_range("2024-01-01", periods=ROWS, freq="h"), "x": numbers(9), "bad": early}).time
        is None
    )


def test_the_labelled_sheet_of_a_workbook_is_found(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"id": range(50), "x": 1}).to_excel(book, sheet_name="firms", index=False)
        pd.DataFrame({"id": range(50), "default": [0, 1] * 25}).to_excel(book, sheet_name="loans", index=False)
    text = draft(tmp_path / "book.xlsx", tmp_path)
    assert parse(text).table[0].sheet == "loans"
    assert parse(text).join[0].table[0].sheet == "firms"


@pytest.mark.parametrize(("spelling", "day_first"), [("%d/%m/%Y", True), ("%m/%d/%Y", False), ("%Y/%m/%d", None)])
def test_the_order_that_dates_show_is_written_down(drafted, spelling, day_first):
    days = pd.date_range("2024-01-01", "2024-04-10", ROWS).strftime(spelling)
    workflow = drafted({"date": days, "amount": numbers(500), "is_fraud": numbers(20) == 0})
    assert workflow.table[0].day_first is day_first


def test_what_follows_a_loan_is_ignored_and_what_the_bureau_knew_is_kept(drafted):
    bad = numbers(5) == 0
    after = ["last_pymnt_amnt", "last_pymnt_amnt.1", "hardship_flag", "total_rec_int"]
    before = ["inq_last_6mths", "NumInqLast6M", "pub_rec", "chargeoff_within_12_mths", "prior_disputes_paid"]
    columns = {name: numbers(9, seed) for seed, name in enumerate(after + before)}
    columns["hardship_flag"] = np.where(numbers(50) == 0, "Y", "")
    assert drafted({"default": bad, "recoveries": bad * (1 + numbers(50))} | columns).ignore == ["recoveries", *after]


@pytest.mark.parametrize(
    ("label", "clients", "recipe", "days"),
    [("default", 300, "scorecard", 365), ("isFraud", 2, "fraud", 30), ("target", 300, "fraud", 30)],
)
def test_the_labels_words_choose_the_recipe_and_the_wait(drafted, label, clients, recipe, days):
    dates = pd.date_range("2010-01-01", "2022-01-01", ROWS).floor("D")
    workflow = drafted({"date": dates, "customer_id": numbers(clients), "x": numbers(9), label: numbers(4) == 0})
    assert (workflow.recipe, workflow.label.known_after.days) == (recipe, days)
    assert ("no_history" in workflow.models) == (label == "target")  # the one with history to compare


@pytest.mark.parametrize("date_format", ["serial", None])
def test_excels_day_counts_and_months_as_digits_are_times(drafted, date_format):
    days = pd.date_range("2024-01-01", "2024-12-31", ROWS)
    digits = (days - pd.Timestamp("1899-12-30")).days if date_format else days.strftime("%Y%m")
    workflow = drafted({"applied_amount": 40_000 + numbers(999), "applied": digits, "bad": numbers(4) == 0})
    assert (workflow.time.column, workflow.months) == ("applied", (date(2024, 1, 1), date(2024, 12, 1)))
    assert workflow.table[0].date_format == date_format


@pytest.mark.parametrize(
    ("name", "bad", "good", "unknown"),
    [
        ("repaid", "0", "1", None),
        ("not_fraud", "0", "1", None),
        ("good_bad", "0", "1", None),
        ("fully_paid", "no", "yes", None),
        ("not.fully.paid", "1", "0", None),
        ("target", "1", "0", "-1"),
        ("fraud", "Y", "N", "pending"),
        ("status", "Not Paid", "Paid", None),
        ("status", "Default", "Never late", "Current"),
        ("status", "Non-performing", "Performing", None),
    ],
)
def test_which_value_is_bad(drafted, name, bad, good, unknown):
    values = np.array([bad, bad, unknown or good, *[good] * 17])[numbers(20)]
    label = drafted({"x": numbers(100), name: values}, label=name).label
    assert (label.bad or ["1"], label.good or ["0"]) == ([bad], [good])


def test_an_exact_repeat_does_not_cost_the_id(drafted):
    rows = pd.DataFrame({"loan_id": range(ROWS), "x": numbers(100), "bad": numbers(5) == 0})
    assert drafted(pd.concat([rows, rows[:1]])).id == ["loan_id"]
    assert drafted(pd.concat([rows, rows[:1].assign(x=-1)])).id == []
