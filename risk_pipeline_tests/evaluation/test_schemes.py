import json
from datetime import timedelta

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from risk_pipeline.core import stored
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation import schemes
from risk_pipeline.workflow.sections.validation import Validation

TIME = np.arange("2024-01-01", "2024-07-01", 6, dtype="datetime64[h]").astype("datetime64[us]")
Y = (np.arange(len(TIME)) % 5 == 0).astype(np.int8)


def spans(scheme, days, time=TIME, **settings):
    found = schemes.folds(scheme, Validation(**settings), time, Y[: len(time)], timedelta(days))
    return [tuple(str(time[rows[end]])[5:10] for rows in (f.train, f.test) for end in (0, -1)) for f in found]


def test_the_published_splits():
    assert spans("train2_skip2_test2", 30) == [("01-01", "02-29", "05-01", "06-30")]
    assert spans("train4_skip1_test1", 30) == [("01-01", "04-30", "06-01", "06-30")]
    assert spans("train4_skip1_test1", 61) == [("01-01", "03-31", "06-01", "06-30")]
    assert spans("last_quarter", 30) == [("01-01", "05-16", "05-16", "06-30")]


def test_the_backtest_waits_for_labels():
    assert spans("backtest", 30) == [
        ("01-01", "03-01", "04-01", "04-30"),
        ("01-01", "03-31", "05-01", "05-31"),
        ("01-01", "05-01", "06-01", "06-30"),
    ]
    assert spans("backtest", 0, min_train_months=2, train_months=1, retrain_every=3) == [
        ("02-01", "02-29", "03-01", "05-31"),
        ("05-01", "05-31", "06-01", "06-30"),
    ]
    without_april = TIME[TIME.astype("datetime64[M]") != np.datetime64("2024-04")]
    assert [fold[2] for fold in spans("backtest", 7, without_april)] == ["03-01", "05-01", "06-01"]


@pytest.mark.parametrize("days", [0, 7, 45])
@pytest.mark.parametrize("scheme", schemes.TITLES)
def test_a_scheme_is_marked_exactly_when_it_uses_labels_not_yet_known(scheme, days):
    found = schemes.folds(scheme, Validation(), TIME, Y, timedelta(days))
    too_soon = [TIME[f.train].max() + np.timedelta64(days, "D") >= TIME[f.test].min() for f in found]
    assert {fold.looks_ahead for fold in found} == {any(too_soon)}
    assert not any(np.intersect1d(fold.train, fold.test).size for fold in found)


@pytest.mark.parametrize("scheme", ["train2_skip2_test2", "train4_skip1_test1", "month_folds", "backtest"])
def test_too_few_months(scheme):
    with pytest.raises(UserError, match=r"needs 6 months .* there are 5 \(2024-01..2024-05\)"):
        spans(scheme, 100, TIME[:600])
    with pytest.raises(UserError, match="needs `time`"):
        schemes.folds(scheme, Validation(), None, Y, timedelta(0))


def test_a_gap_that_leaves_nothing_to_train_on():
    with pytest.raises(UserError, match="gap is 150d"):
        spans("train2_skip2_test2", 150)


def test_plain_folds_keep_groups_whole():
    group = np.arange(len(Y)) // 3
    found = schemes.folds("folds", Validation(), None, Y, timedelta(0), group)
    assert sorted(np.concatenate([fold.test for fold in found])) == list(range(len(Y)))
    assert not any(f.looks_ahead or set(group[f.train]) & set(group[f.test]) for f in found)


def test_the_summary_pools_the_folds():
    random = np.random.default_rng(0)
    score, weight = random.normal(Y), random.random(len(Y))
    found = schemes.folds("month_folds", Validation(), TIME, Y, timedelta(0))
    part = stored.loads(stored.dumps(schemes.summary("month_folds", found, [score[f.test] for f in found], Y, weight)))
    figures, june = json.loads(json.dumps(part.figures)), found[-1].test
    assert figures["auc"] == pytest.approx(roc_auc_score(Y, score, sample_weight=weight))
    assert figures["folds"][-1]["auc"] == pytest.approx(roc_auc_score(Y[june], score[june], sample_weight=weight[june]))
    assert figures["look_ahead"] and part.blocks[-1].warning and "look-ahead" in part.blocks[0].title
