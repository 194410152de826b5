import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.scale import expit
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.selection import leaks, usable
from risk_pipeline.selection.leaks_settings import Leaks
from risk_pipeline.selection.shared import histograms
from risk_pipeline.selection.usable_settings import Usable
from risk_pipeline.workflow.load import parse

ROWS = 6000
HOURS = np.datetime64("2024-01-01", "us") + np.arange(ROWS) * np.timedelta64(20, "m")


def verdicts(selection):
    return selection.verdicts.set_index("column")


def honest(rate=-2.0, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(ROWS, 6)), columns=list("abcdef"))
    return frame, (random.random(ROWS) < expit(rate + 0.8 * frame.a + 0.5 * frame.b)).astype(int), random


def test_the_declared_amount_is_no_likely_leak():
    frame, y, random = honest()
    frame["paid"] = random.normal(2.5 * y)
    found = (verdicts(leaks.select(Sample.of(frame, y, amount=name), Leaks())) for name in (None, "paid"))
    assert [each.at["paid", "likely_leak"] for each in found] == [True, False]


def test_ids_go_and_their_lookalikes_stay():
    random = np.random.default_rng(0)
    ids = {
        "empty": np.full(ROWS, np.nan),
        "constant": "x",
        "serial": random.permutation(ROWS) + 1000,
        "sampled_serial": random.choice(30 * ROWS, ROWS, replace=False),
        "account": random.integers(10**11, 10**12, ROWS),
        "reference": [f"r{n}" for n in range(ROWS)],
        "reference_twice": [f"r{n // 2}" for n in range(ROWS)],
        "day_number": np.arange(ROWS) // 72,
        "countdown": -np.arange(ROWS) * 0.37,
    }
    useful = {
        "amount": random.lognormal(4, 1, ROWS),
        "whole_amount": random.lognormal(14, 1.5, ROWS).round(),
        "even_whole_amount": random.integers(0, 100 * ROWS, ROWS),
        "card": random.integers(10**15, 10**15 + 900, ROWS),
        "job_title": [f"job {n}" for n in random.zipf(1.15, ROWS)],
        "flag": np.where(random.random(ROWS) < 0.1, 1, np.nan),
        "growing": random.normal(np.arange(ROWS) / 3000),
        "cycle": np.arange(ROWS) % 72,
    }
    sample = Sample.of(pd.DataFrame(ids | useful), np.arange(ROWS) % 2, time=HOURS)
    assert usable.select(sample, Usable()).kept == list(useful)
    assert "serial" in usable.select(sample, Usable(accept=["serial"])).kept


def test_a_file_sorted_by_an_honest_column_keeps_it():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"income": np.sort(random.lognormal(10, 1, ROWS).round()), "n": np.arange(ROWS) * 10})
    assert usable.select(Sample.of(frame, np.arange(ROWS) % 2), Usable()).kept == ["income"]


def test_no_usable_column_stops_the_run():
    assert "No column" in usable.select(Sample.of(pd.DataFrame({"a": [1, 1]}), [0, 1]), Usable()).stop


def test_honest_columns_raise_no_alarm():
    frame, y, random = honest()
    frame["many_levels"] = random.integers(0, 3000, ROWS).astype(str)
    frame["amount"] = np.where((y == 1) & (random.random(ROWS) < 0.2), 500, random.uniform(1, 200, ROWS))
    frame["online"] = np.maximum(y, random.random(ROWS) < 0.7)
    frame["past_bad_rate"] = y + random.normal(0, 0.01, ROWS)
    found = leaks.select(Sample.of(frame, y, origins={"past_bad_rate": Origin("label_history")}), Leaks())
    assert found.stop is None and not found.verdicts["likely_leak"].any()
    assert verdicts(found).auc["many_levels"] == pytest.approx(0.5, abs=0.03)
    assert verdicts(found).auc["a"] == pytest.approx(auc(y, frame.a), abs=0.03)


@pytest.mark.parametrize("rate", [-5.5, -2, 0])
@pytest.mark.parametrize("form", ["copy", "gap", "text", "threshold", "reversed"])
def test_a_giveaway_stops_the_run_until_accepted(form, rate):
    frame, y, random = honest(rate)
    frame["after"] = {
        "copy": y,
        "gap": np.where(y, np.nan, frame.c),
        "text": np.where(y, "refunded", random.choice(["paid", "open"], ROWS)),
        "threshold": y + random.random(ROWS),
        "reversed": -y - random.random(ROWS),
    }[form]
    sample = Sample.of(frame, y)
    stop = leaks.select(sample, Leaks()).stop
    assert "'after'" in stop and "`ignore`" in stop
    remedy = parse(f"recipe: fraud\ntable: t.csv\nlabel: y\n{stop.split('`')[-2]}").selection["leaks"]
    accepted = leaks.select(sample, remedy)
    assert accepted.stop is None and not accepted.verdicts["likely_leak"].any()


@pytest.mark.parametrize("usual", [0, np.nan])
def test_a_field_filled_for_a_few_bad_rows_stops_the_run(usual):
    frame, y, random = honest()
    frame["recovered"] = np.where((y == 1) & (random.random(ROWS) < 0.05), random.random(ROWS), usual)
    found = leaks.select(Sample.of(frame, y), Leaks())
    assert verdicts(found).auc["recovered"] < 0.6 and "'recovered'" in found.stop


def test_a_column_far_above_the_rest_is_named_and_kept():
    frame, y, random = honest()
    frame["paid"] = frame["paid_again"] = random.normal(-2.2 * y)
    found = leaks.select(Sample.of(frame, y), Leaks())
    assert found.stop is None and found.kept == list(frame)
    assert found.verdicts.query("likely_leak")["column"].tolist() == ["paid", "paid_again"]
    assert found.blocks[0].warning and "'paid'" in found.blocks[0].text


def test_one_strong_column_among_fair_ones_is_no_suspect():
    _, y, random = honest()
    frame = pd.DataFrame({f"fair_{at}": random.normal(0.45 * y) for at in range(8)})
    sample = Sample.of(frame.assign(income=random.normal(-1.45 * y)), y)
    assert not leaks.select(sample, Leaks()).verdicts["likely_leak"].any()
    assert leaks.select(sample, Leaks(reach=0)).verdicts.query("likely_leak")["column"].tolist() == ["income"]


def test_the_grade_under_another_name_stops_the_run():
    frame, _, random = honest()
    grade = random.choice(5, ROWS, p=[0.3, 0.3, 0.3, 0.07, 0.03])
    frame["limit"] = np.array([9000, 5000, 2000, 500, 500])[grade]  # the two worst grades look alike
    assert leaks.select(Sample.of(frame, grade == 4), Leaks()).stop is None
    assert "grades" in leaks.select(Sample.of(frame, grade == 4, grade=grade), Leaks()).stop


def test_histogram_auc_equals_that_of_the_rows():
    frame, y, random = honest()
    codes, weight = histograms.binned(frame.a.where(frame.b < 1)), random.random(ROWS)
    counts = histograms.histogram(codes, y, weight, 33)
    scores = histograms.lifts(counts).round(2)
    assert histograms.binned_auc(scores, counts) == pytest.approx(auc(y, scores[codes], weight))


def test_the_steps_of_every_run_import_nothing_slow():
    code = (
        "import sys; from risk_pipeline.selection import usable, leaks, time_consistency;"
        "print({'sklearn', 'xgboost', 'numba', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_real_leaks(outside_data):
    loans = pd.read_csv(outside_data / "lending_club/loans_2018.csv.gz")
    found = leaks.select(Sample.of(loans.drop(columns="loan_status"), loans.loan_status), Leaks())
    assert found.verdicts.query("likely_leak")["column"].tolist() == ["last_pymnt_amnt", "last_pymnt_amnt.1"]
    payments = pd.read_parquet(min(outside_data.glob("handbook/*.parquet")))
    sample = Sample.of(payments[["TX_AMOUNT", "TX_FRAUD_SCENARIO"]], payments.TX_FRAUD)
    stop = leaks.select(sample, Leaks()).stop
    assert "TX_FRAUD_SCENARIO" in stop and "TX_AMOUNT" not in stop
