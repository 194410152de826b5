import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from risk_pipeline.core.scale import logit
from risk_pipeline.store.folder import Store
from risk_pipeline.training.split import split
from risk_pipeline_tests.projects import UNTIMED, Project, payments

TRAINING = ("sources", "rows", "features", "evaluation")


def test_deleting_later_rows_changes_no_feature_and_no_model(original, tmp_path):
    rows = payments().query("at < '2024-04-20 13:00'")
    shorter = Project(tmp_path, rows).run(*TRAINING)
    assert_frame_equal(shorter.table("features"), original.table("features").loc[rows["id"]], check_exact=True)
    assert shorter.bundle() == original.bundle()


def test_labels_not_yet_known_change_no_feature(original, tmp_path):
    rows, now = payments(), pd.Timestamp("2024-04-20")
    unknown = rows["at"] + pd.Timedelta("7D") > now
    flipped = Project(tmp_path, rows.assign(fraud=rows["fraud"] ^ unknown)).run(*TRAINING)
    before, after = original.table("features"), flipped.table("features")
    assert_frame_equal(after[after["at"] <= now], before[before["at"] <= now], check_exact=True)
    assert not after[after["at"] > now].equals(before[before["at"] > now])
    assert flipped.bundle() == original.bundle()


def test_no_label_is_seen_by_its_own_instant(tmp_path):
    rows = payments().head(3).assign(card=1, fraud=1, at=pd.to_datetime(["2024-01-02", "2024-01-02", "2024-01-03"]))
    project = Project(tmp_path, rows, label={"known_after": "0d"}).run("rows", "features")
    assert project.table("features")["card_bad_14d"].tolist() == [0, 0, 2]


def test_immature_rows_are_not_judged_and_training_ends_a_gap_before_the_test(tmp_path):
    project = Project(tmp_path, payments(), split=None, label={"as_of": "2024-06-01"}).run("rows")
    chosen = split(project.snapshot())
    assert np.datetime64("2024-05-24") < chosen.test.time.max() <= np.datetime64("2024-05-25")
    assert np.timedelta64(7, "D") <= chosen.test.time.min() - chosen.train.time.max() < np.timedelta64(8, "D")


def test_nightly_equals_backfill(original, tmp_path):
    rows = payments()
    project = Project(tmp_path, rows.query("at < '2024-05-28'")).run()
    for night in ("2024-05-30", "2024-06-02", "2024-07-01"):
        project.write(rows[rows["at"] < night]).rescore()
    for table in ("features", "scores"):
        assert_frame_equal(project.table(table), original.table(table), check_exact=True)


def test_months_can_be_made_alone_and_in_any_order(original, trained):
    for table in ("rows", "features", "scores"):
        for path in (trained.store / table).iterdir():
            path.unlink()
    for month in ("2024-05", "2024-01", "2024-06", "2024-03", "2024-02", "2024-04"):
        assert trained.rescore([month]) == [month]
    assert_frame_equal(trained.table("scores"), original.table("scores"), check_exact=True)


@pytest.mark.parametrize("pick", [slice(4500, 4501), slice(10, 11), slice(3000, None, 7)])
def test_score_gives_stored_rows_their_stored_scores(original, pick):
    rows = payments().iloc[pick].drop(columns="fraud").sample(frac=1, random_state=0).iloc[:, ::-1]
    scores = original.score(rows)
    assert scores["id"].tolist() == rows["id"].tolist()
    assert scores["probability"].tolist() == original.table("scores").loc[rows["id"], "probability"].tolist()


def test_score_gives_new_rows_what_the_night_will(original, tmp_path):
    rows = payments()
    project = Project(tmp_path, rows.query("at < '2024-06-10'")).run()
    scores = project.score(rows.query("at >= '2024-06-10'")).set_index("id")
    assert_frame_equal(
        scores[["probability", "score"]],
        original.table("scores").loc[scores.index, ["probability", "score"]],
        check_exact=True,
    )


def test_the_order_and_format_of_the_input_change_nothing(original, tmp_path):
    project = Project(tmp_path).write(payments().sample(frac=1, random_state=1), "payments.parquet").run(*TRAINING)
    assert project.bundle() == original.bundle()


@pytest.mark.parametrize("settings", [{}, UNTIMED | {"entities": None}], ids=["timed", "untimed"])
def test_nothing_is_learned_from_test_rows(tmp_path, settings):
    rows, settings = payments(), settings | {"encode": {"frequency": ["channel"]}}
    first = Project(tmp_path / "a", rows, **settings).run()
    in_test = rows["id"].isin(split(first.snapshot()).test.read(first.snapshot(), [], ["id"])["id"].to_pylist())
    rows.loc[in_test, "signal"] *= -50
    rows.loc[in_test, "channel"] = "only in the test"
    rows.loc[in_test, "amount"] += 1000
    second = Project(tmp_path / "b", rows, **settings, model_version=1).run()  # pinned, since it fails such a test
    assert second.bundle() == first.bundle()
    assert not second.table("scores").loc[rows["id"][in_test], "trained_on"].any()


def test_a_missing_key_is_nobody_and_a_partly_missing_one_somebody(tmp_path):
    rows = (
        payments()
        .head(4)
        .assign(card=np.nan, shop=[None, None, "a", "a"], at=pd.date_range("2024-01-01", periods=4, freq="h"))
    )
    project = Project(tmp_path, rows, entities={"card": ["card", "shop"]}).run("rows", "features")
    np.testing.assert_array_equal(project.table("features")["card_count_1d"], [np.nan, np.nan, 1, 2])


def test_points_come_from_the_probability(original):
    scores = original.table("scores")
    doublings = (logit(scores["probability"].to_numpy()) - np.log(1 / 20)) / np.log(2)
    np.testing.assert_allclose(scores["score"], 650 - 20 * doublings)
    assert scores.groupby("band", observed=True)["probability"].mean().is_monotonic_increasing


def test_a_write_that_dies_leaves_the_old_month(original, trained, monkeypatch):
    def dies(table, path, **options):
        path.write_bytes(b"PAR1 half a file")
        raise KeyboardInterrupt

    trained.set(reasons={"count": 1})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pyarrow.parquet.write_table", dies)
        trained.rescore()
    assert_frame_equal(trained.table("scores"), original.table("scores"))
    assert len(trained.rescore()) == 6


def test_a_version_appears_whole_or_not_at_all(tmp_path):
    store = Store(tmp_path, writable=True)
    with pytest.raises(KeyboardInterrupt), store.replacing(store / "models" / "1") as folder:
        folder.mkdir()
        (folder / "bundle.zip").write_text("half")
        raise KeyboardInterrupt
    assert list((store / "models").iterdir()) == []


def test_no_row_vanishes(tmp_path):
    rows = payments()
    strays = pd.concat(
        [
            rows.head(3),
            rows.head(2).assign(id=[1, 2], at=pd.NaT),
            rows.head(4).assign(id=[3, 4, 5, 6], at=pd.Timestamp("2023-12-31")),
            rows.head(1).assign(id=None),
        ]
    )
    project = Project(tmp_path, pd.concat([rows, strays]), exclude="channel = 'phone'").run()
    assert json.loads((project.store / "metrics.json").read_text())["input_rows"] == {
        "read": 6010,
        "kept": 6000,
        "set_aside": {"exact repeat": 3, "no time": 2, "outside `months`": 4, "no id": 1},
    }
    scores, features = project.table("scores"), project.table("features")
    assert scores.index.tolist() == features.index.tolist() == rows["id"].tolist()
    assert "fraud" not in features
    trainable = (rows["at"] < "2024-03-16") & (rows["channel"] != "phone")
    assert scores["trained_on"].tolist() == trainable.tolist()


def test_shuffled_labels_validate_near_chance(tmp_path):
    rows = payments(20_000)
    rows["fraud"] = np.random.default_rng(0).permutation(rows["fraud"])
    project = Project(tmp_path, rows, validation={"schemes": ["backtest"]}).run(*TRAINING)
    metrics = json.loads((project.store / "metrics.json").read_text())
    assert metrics["parts"]["hold-out within training"]["auc"] == pytest.approx(0.5, abs=0.07)
    assert metrics["validation"]["backtest"]["auc"] == pytest.approx(0.5, abs=0.03)
