import json

import numpy as np
import pandas as pd
import pytest

from risk_pipeline_tests.projects import Project, payments


def warnings(project):
    return " ".join(json.loads((project.store / "metrics.json").read_text())["warnings"])


def test_columns_may_be_named_like_the_pipelines_own(tmp_path):
    rows = payments().rename(columns={"card": "score"}).assign(time="19:00", label="x", excluded=1)
    project = Project(tmp_path, rows, ignore=["score"], entities={"card": ["score"]}).run()
    assert project.score(rows.tail(1))["probability"][0] == project.table("scores")["probability"].iloc[-1]
    queue = pd.read_csv(project.store / "queue.csv").merge(rows, on="id")
    assert queue["client_score"].equals(queue["score_y"])


def test_a_derived_label_hides_its_sources_and_survives_scoring_without_them(tmp_path):
    rows = payments()
    rows = rows.assign(status=np.where(rows.pop("fraud"), "back", "ok"))
    derive = {"shout": "upper(status)", "fraud": "case when shout = 'BACK' and amount > 0 then 1 else 0 end"}
    project = Project(tmp_path, rows, derive=derive).run()
    assert {"status", "shout", "fraud", "amount"} & set(project.table("features")) == {"amount"}
    scores = project.score(rows.tail(800).drop(columns="status"))
    assert scores["probability"].tolist() == project.table("scores")["probability"].tail(800).tolist()


def test_a_word_among_labels_means_no_label_and_an_ignored_column_may_hold_anything(tmp_path):
    rows = payments().assign(note=1).astype({"fraud": object})
    rows.loc[5, "fraud"] = "unknown"
    project = Project(tmp_path, rows, ignore=["card", "note"]).run()
    assert project.table("rows")["_label"].isna().tolist() == (rows.index == 5).tolist()
    scores = project.score(rows.tail(1).assign(note="see above"))
    assert scores["probability"][0] == project.table("scores")["probability"].iloc[-1]


def test_an_event_with_only_a_date_is_not_seen_on_its_own_day(tmp_path):
    at = pd.to_datetime(["2024-01-05 09:00", "2024-01-05 17:00", "2024-01-06 09:00"])
    fines = {"table": "data/raw/fines.csv", "key": "card", "as_of": "on", "aggregate": True}
    label = {"reports": {"table": "data/raw/fines.csv", "time": "on", "absent": "good"}}
    project = Project(tmp_path, payments(3).assign(at=at, card=1, fraud=0), join=[fines], label=label)
    project.write(pd.DataFrame({"id": [1000], "card": [1], "on": ["2024-01-05"]}), "fines.csv")
    features = project.run("rows", "features").table("features")
    assert features["fines_rows"].tolist() == features["card_bad_14d"].tolist() == [0, 0, 1]


def test_expressions_read_times_on_the_workflows_clock(tmp_path):
    rows = payments(1).assign(at="2024-01-05T00:30Z")
    project = Project(tmp_path, rows, time={"column": "at", "zone": "Asia/Tokyo"}, derive={"h": 'hour("at")'})
    assert project.run("rows").table("rows")["h"].tolist() == [9]


def test_a_code_keeps_its_spelling_in_a_file_where_it_looks_like_a_number(tmp_path):
    rows = payments(200).assign(version=["2.50", "beta"] * 50 + ["2.50"] * 100)
    project = Project(tmp_path).write(rows[:100], "payments_1.csv").write(rows[100:], "payments_2.csv")
    assert project.run("rows").table("rows")["version"].tolist() == rows["version"].tolist()


def test_joined_columns_can_be_protected_and_codes(tmp_path):
    people = pd.DataFrame({"card": range(150), "sex": ["f", "m"] * 75, "region": [1, 2, 3] * 50})
    join = [{"table": "data/raw/people.csv", "key": "card", "name": "c", "static": True}]
    project = Project(tmp_path, payments(), join=join, protected=["sex"], categories=["c_region"])
    features = project.write(people, "people.csv").run().table("features")
    assert "c_sex" not in features and set(features["c_region"].dropna()) == {"1", "2", "3"}
    assert "c_sex" in json.loads((project.store / "metrics.json").read_text())["protected"]


def test_protecting_a_column_refits_without_its_encoding(tmp_path):
    project = Project(tmp_path, payments(), ignore=["card", "channel"], encode={"frequency": ["channel"]}).run()
    kept = project.set(ignore=["card"], protected=["channel"]).run().results["columns_usable"].blocks[-1].frame
    assert "channel_frequency" not in set(kept["column"])


def test_without_an_id_sorting_the_file_does_not_move_trained_on(tmp_path):
    rows = payments().drop(columns="id")
    project = Project(tmp_path, rows, id=None).run()
    project.write(rows[::-1]).rescore()
    assert project.table("scores")["trained_on"].tolist() == (rows["at"] < "2024-03-16")[::-1].tolist()


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"label": {"bad": [1, "Defualt"]}}, "No row's label is 'Defualt'"),
        ({"join": [{"table": "data/raw/cards.csv", "key": "card", "static": True}]}, "No row meets the table cards"),
    ],
)
def test_a_likely_slip_is_pointed_out(original, tmp_path, settings, text):
    project = Project(tmp_path, payments(), **settings).write(pd.DataFrame({"card": ["A7"], "x": 1}), "cards.csv")
    assert text in warnings(project.run())
    assert not warnings(original)


def test_a_column_that_was_always_empty_may_hold_text_in_new_rows(tmp_path):
    rows = payments().assign(remark=None)
    project = Project(tmp_path, rows).run()
    scores = project.score(rows.tail(3).assign(remark="called back"))
    assert scores["probability"].tolist() == project.table("scores")["probability"].tail(3).tolist()


def test_the_same_rows_saved_in_other_ways_move_no_score(tmp_path):
    rows = payments(3000)
    rows = rows.assign(
        card=rows["card"].map("c{:.0f}".format, na_action="ignore"),
        branch=rows.pop("channel").map({"web": "001", "shop": "020", "phone": "310"}),
        mcc=np.where(rows["amount"] > 20, 5411, 7995),
        signal=(15 + 3 * rows["signal"]).map("{:.2f}%".format),
    )
    project = Project(tmp_path, rows, derive={"shop": "'mcc-' || mcc"}).run()
    before = project.table("scores")["probability"]
    resaved = rows.assign(
        id=rows["id"].astype(float),
        card=rows["card"].str.upper(),
        branch=rows["branch"].astype(int),
        mcc=rows["mcc"].astype(float),
        signal=(rows["signal"].str.rstrip("%").astype(float) / 100).round(4),
    )
    assert project.score(resaved.tail(200))["probability"].tolist() == before.tail(200).tolist()
    assert project.write(resaved).rescore() == []
    project.raw("payments.csv").unlink()
    resaved.to_excel(project.raw("payments.xlsx"), index=False)
    assert project.rescore() == []
