import json

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.errors import UserError
from risk_pipeline.training.split import split
from risk_pipeline_tests.projects import UNTIMED, Project, payments

DEVICES = {"table": "data/raw/devices*", "key": "id"}


def test_names_that_differ_in_dashes_or_case_are_one_column(tmp_path):
    rows = payments()
    project = Project(tmp_path, rows, join=[DEVICES])
    project.write(pd.DataFrame({"id": rows["id"][:5000], "id_01": 1.5}), "devices_a.csv")
    project.write(pd.DataFrame({"ID": rows["id"][5000:], "id-01": 2.5}), "devices_b.parquet")
    features = project.run("rows", "features").table("features")
    assert features["id_01"].tolist() == [1.5] * 5000 + [2.5] * 1000
    assert "id-01" not in features


@pytest.mark.parametrize("ids", [["007", "08", "9"], [2**62 + 1, 2**62 + 2, 5], ["1" * 25, "2" * 25, "3"]])
def test_ids_keep_their_zeros_and_digits(tmp_path, ids):
    project = Project(tmp_path, payments().head(3).assign(id=ids)).run("rows", "features")
    assert sorted(project.table("features").index) == sorted(ids)


def test_months_read_as_one_table_when_files_differ_in_type(tmp_path):
    rows = payments().head(2000)
    project = Project(tmp_path).write(rows[:1000].assign(extra=1, code=7), "payments_1.csv")
    project.write(rows[1000:].assign(extra=1.5, code="07", late="x"), "payments_2.csv")
    features = project.run("rows", "features").table("features")
    assert features.iloc[[0, -1]][["extra", "code"]].to_numpy().tolist() == [[1.0, "07"], [1.5, "07"]]
    assert features["late"].count() == 1000


@pytest.mark.parametrize("moved", ["1h", "60D"], ids=["in its month", "to another month"])
def test_a_repeated_id_is_an_error_unless_keep_latest_decides(tmp_path, moved):
    rows = payments().assign(edition=1)
    corrected = rows.head(1).assign(edition=2, amount=5.0, at=rows["at"][0] + pd.Timedelta(moved))
    project = Project(tmp_path, pd.concat([corrected, rows]))
    with pytest.raises(UserError, match=r"id = 1000.*keep_latest"):
        project.run("rows")
    features = project.set(keep_latest="edition").run("rows", "features").table("features")
    assert (len(features), features.loc[1000, "amount"]) == (6000, 5.0)
    assert "edition" not in features


def test_without_an_id_rows_are_numbered_in_file_order(tmp_path):
    rows = payments().drop(columns="id").sample(frac=1, random_state=0)
    project = Project(tmp_path, id=None).write(rows[:100], "payments_1.csv").write(rows[100:], "payments_2.csv")
    features = project.run("rows", "features").table("features")
    assert features.index.tolist() == list(range(6000))
    assert features["amount"].tolist() == rows["amount"].tolist()


def test_months_and_hours_follow_the_time_zone_across_daylight_saving(tmp_path):
    at = ["2024-03-31T00:30Z", "2024-03-31T01:30Z", "2024-03-31T22:30Z", "2024-04-01T00:30Z"]
    project = Project(tmp_path, payments().head(4).assign(at=at, card=1), time={"column": "at", "zone": "Europe/Paris"})
    features = project.run("rows", "features").table("features")
    assert features["hour"].tolist() == [1, 3, 0, 2]
    assert features["card_count_1d"].tolist() == [1, 2, 3, 3]
    assert len(pd.read_parquet(project.store / "features" / "2024-04.parquet")) == 2


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ({"bad": ["Late"]}, [1, 1, 0, 0, None]),
        ({"bad": ["Late"], "good": ["Paid"]}, [1, 1, 0, None, None]),
        ({"grades": ["Paid", "Late"]}, [1, 1, 0, None, None]),
        ({}, [None] * 5),
    ],
)
def test_label_lists(tmp_path, label, expected):
    rows = payments().head(5).assign(fraud=["Late", " LATE ", "Paid", "Current", None])
    labels = Project(tmp_path, rows, label=label).run("rows").table("rows")["_label"]
    np.testing.assert_array_equal(labels, np.array(expected, float))


def test_a_label_without_bad_rows_is_explained(tmp_path):
    rows = payments()
    with pytest.raises(UserError, match=r"no row of column 'fraud' is bad.*'clean', 'stolen'.*label\.bad"):
        Project(tmp_path, rows.assign(fraud=rows["fraud"].map({0: "clean", 1: "stolen"}))).run()


@pytest.mark.parametrize(("absent", "known"), [("good", [0, 1, 2, 4, 5]), ("unknown", [0, 1, 1, 1, 2])])
def test_a_report_counts_from_its_own_time_and_a_good_row_after_known_after(tmp_path, absent, known):
    days = pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-10", "2024-01-17", "2024-01-25"])
    days = days.insert(3, pd.Timestamp("2024-01-10 01:00"))[[0, 1, 2, 4, 5]]
    reports = {"table": "data/raw/chargebacks.csv", "time": "reported", "absent": absent}
    project = Project(tmp_path, payments().head(5).assign(at=days, card=1).drop(columns="fraud"), label=None)
    project.set(label={"known_after": "7d", "reports": reports}, history={"label_windows": ["60d"]})
    project.write(pd.DataFrame({"id": [1000, 1001], "reported": ["2024-01-02", "2024-01-20"]}), "chargebacks.csv")
    features = project.run("rows", "features").table("features")
    assert features["card_bad_60d"].tolist() == [0, 1, 1, 1, 2]
    assert features["card_known_60d"].tolist() == ([0, 1, 2, 3, 4] if absent == "good" else known)


def test_ignored_protected_and_label_columns_reach_no_model_under_any_name(tmp_path):
    rows = payments().assign(age=30, note=1)
    derive = {"old": "age > 60", "very_old": "old * 2", "noted": "note + 1", "answer": "fraud * 2"}
    project = Project(
        tmp_path,
        rows,
        join=[DEVICES],
        derive=derive,
        protected=["age"],
        ignore=["note"],
        entities={"peers": ["old"]},
    )
    project.write(rows[["id", "age", "note", "fraud", "signal"]], "devices.csv").run("rows")
    origins = project.snapshot().layout.origins
    own = {name for name, origin in origins.items() if not origin.is_history}
    assert own == {
        "card",
        "amount",
        "signal",
        "channel",
        "devices_signal",
        "cents",
        "noted",
        "hour",
        "weekday",
    }
    assert not any("peers" in name for name in origins)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"amount": "amout"}, "amount: there is no column 'amout'. Did you mean 'amount'"),
        ({"ignore": ["chanel"]}, "ignore: there is no column 'chanel'. Did you mean 'channel'"),
        ({"id": "idd"}, "payments.csv has no column 'idd', which `id` names. Did you mean 'id'"),
        ({"derive": {"x": "signl * 2"}}, "derive.x: there is no column 'signl'. Did you mean 'signal'"),
        ({"amount": "channel"}, "amount: column 'channel' does not hold numbers"),
        ({"selection": [{"leaks": {"accept": "sgnal"}}]}, "leaks.accept: there is no column 'sgnal'"),
    ],
)
def test_a_wrong_column_stops_the_first_step(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        Project(tmp_path, payments(50), **settings).run("sources")


def test_a_column_that_gives_the_label_away_stops_the_run_until_it_is_ignored(tmp_path):
    rows = payments()
    project = Project(tmp_path, rows.assign(refund=rows["fraud"] * rows["amount"]))
    with pytest.raises(UserError, match="refund"):
        project.run()
    assert not (project.store / "models").exists()
    assert json.loads((project.set(ignore=["refund"]).run().store / "metrics.json").read_text())["auc"] < 0.95


def test_without_time_a_stratified_fifth_keeps_clients_and_twins_together(tmp_path):
    rows = payments(3000).assign(card=np.arange(3000) // 3)
    twins = rows.sample(200, random_state=0).assign(id=np.arange(200), card=np.nan)
    project = Project(tmp_path, pd.concat([rows, twins]), **UNTIMED).run("rows")
    snapshot = project.snapshot()
    train, test = (
        side.read(snapshot, [], ["card", "amount", "signal", "fraud"]).to_pandas()
        for side in (split(snapshot).train, split(snapshot).test)
    )
    assert len(test) / 3200 == pytest.approx(0.2, abs=0.01)
    assert test["fraud"].astype(int).mean() == pytest.approx(train["fraud"].astype(int).mean(), abs=0.01)
    assert not set(train["card"].dropna()) & set(test["card"].dropna())
    assert train.merge(test, on=["amount", "signal"]).empty


def test_thinned_training_rows_keep_the_true_rate(tmp_path):
    rows = payments(20_000)
    train = split(Project(tmp_path, rows, split={"max_rows": 2000}).run("rows").snapshot()).train
    whole = rows.query("at < '2024-03-16'")["fraud"]
    assert len(train) == pytest.approx(2000, rel=0.1)
    assert np.average(train.y, weights=train.weight) == pytest.approx(whole.mean(), rel=0.1)


def test_a_warm_up_leaves_out_rows_with_short_history(original, tmp_path):
    rows = payments().query("at < '2024-03-16'")
    share = (rows["at"] < rows["at"].min() + pd.Timedelta("21D")).mean()
    assert json.loads((original.store / "metrics.json").read_text())["short_history_share"] == pytest.approx(
        share, abs=1e-4
    )
    project = Project(tmp_path, payments(), split={"warm_up": "21d"}).run()
    assert json.loads((project.store / "metrics.json").read_text())["short_history_share"] == 0


def test_one_file_of_floats_leaves_the_ids_whole(tmp_path):
    rows = payments(600)
    project = Project(tmp_path, rows[:300]).write(rows[300:].astype({"id": float}), "payments_later.csv")
    ids = project.run("sources", "rows").table("rows").index
    assert ids.dtype == "int64" and ids.tolist() == rows["id"].tolist()
