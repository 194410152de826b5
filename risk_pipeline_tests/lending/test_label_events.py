from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.dataset.recorded_labels import RecordedLabels
from risk_pipeline.errors import UserError
from risk_pipeline.features.label_changes import changes
from risk_pipeline.store.journal import Journal
from risk_pipeline.training.split import labelled
from risk_pipeline_tests.projects import Project, payments

WAIT, DAY = pd.Timedelta(days=7), pd.Timedelta(days=1)
CHARGEBACKS = {"table": "data/raw/chargebacks.csv", "time": "reported", "absent": "good"}
ORDER = ["good", "bad", "reversed"]


def reported(folder, rows, table, **label):
    project = Project(folder, rows.drop(columns="fraud"), label=None)
    return project.set(label={"known_after": "7d", "reports": CHARGEBACKS, **label}).write(table, "chargebacks.csv")


def chargebacks(rows, days=2):
    bad = rows[rows["fraud"] == 1]
    return pd.DataFrame({"id": bad["id"], "reported": bad["at"] + days * DAY})


def standing(reports, matures, now, absent):
    """One row's verdict, from its reports as (time, verdict, priority)."""
    arrived = sorted((each for each in reports if each[0] <= now), key=lambda each: (each[0], ORDER.index(each[1])))
    latest = {priority: verdict for _, verdict, priority in arrived}
    for priority in sorted(latest, reverse=True):
        if latest[priority] != "reversed":
            return ORDER.index(latest[priority])
    return 0 if absent == "good" and now >= matures else -1


@pytest.mark.parametrize("absent", ["good", "unknown"])
def test_labels_history_and_training_follow_a_brute_force_reading_of_the_reports(tmp_path, absent):
    random, rows = np.random.default_rng(1), payments(300).assign(card=lambda each: each["id"] % 4)
    project, sources, by_row = Project(tmp_path, rows.drop(columns="fraud"), label=None), [], {id: [] for id in rows.id}
    for number, priority in enumerate([0, 0, 2, -1]):
        about = rows.sample(150, replace=True, random_state=number)
        at, verdict = about["at"] + random.integers(1, 15, 150) * DAY, random.choice(ORDER, 150)
        project.write(pd.DataFrame({"id": about["id"], "reported": at, "says": verdict}), f"r{number}.csv")
        sources.append(CHARGEBACKS | {"table": f"data/raw/r{number}.csv", "column": "says", "priority": priority})
        for id, *report in zip(about["id"], at, verdict, strict=True):
            by_row[id].append((*report, priority))
    project.set(label={"known_after": "7d", "reports": [each | {"absent": absent} for each in sources]})
    project.set(history={"label_windows": ["30d"]}).run("sources", "rows", "features")

    def verdicts(rows, now):
        return np.array(
            [standing(by_row[id], at + WAIT, now, absent) for id, at in zip(rows.id, rows["at"], strict=True)]
        )

    stored, features = project.table("rows"), project.table("features")
    assert stored["_label"].fillna(-1).tolist() == verdicts(rows, pd.Timestamp("2030")).tolist()
    assert stored["_earlier"].str.count(";").max() >= 1
    for row in rows.itertuples():
        past = rows[(rows["card"] == row.card) & (rows["at"] < row.at) & (rows["at"] > row.at - WAIT - 30 * DAY)]
        seen, own = verdicts(past, row.at), features.loc[row.id]
        assert (own["card_known_30d"], own["card_bad_30d"]) == ((seen >= 0).sum(), (seen == 1).sum())
    instant = pd.Timestamp("2024-04-01")
    early = labelled(project.snapshot()).within((np.datetime64("2024-01-01"), np.datetime64(instant - WAIT)))
    then = verdicts(rows[(rows["at"] < instant - WAIT) & stored["_label"].notna().to_numpy()], instant)
    assert early.as_known_at(np.datetime64(instant)).y.tolist() == then[then >= 0].tolist()


def test_a_won_chargeback_withdraws_a_bad_label_of_the_rows_own_column(tmp_path):
    rows = payments(4).assign(fraud=[1, 1, 1, 0], at=pd.Timestamp("2024-01-01 10:00"))
    won = pd.DataFrame({"id": rows["id"], "reported": ["2024-01-03 09:00", "2024-02-01 09:00", None, None]})
    project = Project(tmp_path, rows, label={"reports": CHARGEBACKS | {"says": "reversed", "absent": "unknown"}})
    stored = project.write(won, "chargebacks.csv").run("sources", "rows").table("rows")
    row, at, verdict = changes(stored)
    found = sorted(zip(row, at.view("datetime64[us]").astype("datetime64[D]").astype(str), verdict, strict=True))
    assert found == [
        (0, "2024-01-08", 0), (1, "2024-01-08", 1), (1, "2024-02-01", 0), (2, "2024-01-08", 1), (3, "2024-01-08", 0),
    ]  # fmt: skip


def test_a_report_after_the_outcome_window_does_not_count(tmp_path):
    rows = payments(3).assign(at=pd.Timestamp("2024-01-01"))
    defaults = pd.DataFrame({"id": rows["id"], "reported": ["2024-06-01", "2024-12-31", "2025-01-01"]})
    project = reported(tmp_path, rows, defaults, known_after=None, window="12 months").set(split=None)
    assert project.run("sources", "rows").table("rows")["_label"].tolist() == [1, 1, 0]
    snapshot = project.snapshot()
    assert snapshot.workflow.label.known_after == timedelta(days=365)
    assert snapshot.manifest.labels.fates == {"reports": {"used": 2, "after the outcome window": 1}}


def test_without_a_gap_training_rows_keep_the_labels_that_they_mature_with(tmp_path):
    rows = payments()
    snapshot = reported(tmp_path, rows, chargebacks(rows, 5)).run("sources", "rows").snapshot()
    train = labelled(snapshot).within((np.datetime64("2024-01-01"), np.datetime64("2024-04-01")))
    assert train.as_known_at(np.datetime64("2024-04-01")).y.sum() == rows[rows["at"] < "2024-04"]["fraud"].sum()


def test_a_few_unmatched_reports_are_counted_and_many_are_refused(tmp_path):
    rows = payments().assign(id=lambda each: "tx-" + each["id"].astype(str))
    reports = chargebacks(rows)

    def read(every, change, **settings):
        ids = reports["id"].mask(np.arange(len(reports)) % every == 0, change(reports["id"]))
        project = reported(tmp_path / str(every), rows, reports.assign(id=ids), reports=CHARGEBACKS | settings)
        return project.run("sources").snapshot().manifest.labels.fates["reports"]

    assert read(100, lambda ids: "old" + ids)["meets no row"] == -(-len(reports) // 100)
    with pytest.raises(UserError, match=r"keys in chargebacks meet no row.*max_unmatched: 0.25"):
        read(5, lambda ids: "old" + ids)
    assert sum(read(5, lambda ids: "old" + ids, max_unmatched=0.25).values()) == len(reports)
    with pytest.raises(UserError, match=r"only spelled differently: it has id = tx\d+ where the rows have id = tx-"):
        read(20, lambda ids: ids.str.replace("-", ""))


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"kind": "pending"}, {"column": "kind", "bad": "fraud"}, "holds 'pending'. List each value"),
        ({"reported": None}, {}, "have no 'reported', so their rows would pass for good"),
    ],
)
def test_reports_that_cannot_be_read_are_refused(tmp_path, change, settings, message):
    rows = payments()
    with pytest.raises(UserError, match=message):
        reported(tmp_path, rows, chargebacks(rows).assign(**change), reports=CHARGEBACKS | settings).run("sources")


def test_a_recorded_label_reaches_the_next_night_and_moves_nothing_before_its_time(tmp_path):
    project = Project(tmp_path, rows := payments()).run()
    before, row = project.table("features"), rows[(rows["fraud"] == 0) & (rows["card"] == 7)].iloc[8]
    labels, at = RecordedLabels(project.workspace()), row["at"] + 9 * DAY
    labels.record({"id": float(row["id"])}, "bad", at=at, by="Wang")
    assert project.rescore()[0] == f"{row['at']:%Y-%m}"
    assert project.table("rows").loc[row["id"], "_label"] == 1
    moved = rows.set_index("id").loc[before.compare(project.table("features")).index]
    assert len(moved) and (moved["at"] >= at).all() and (moved["card"] == 7).all()
    labels.record({"id": str(row["id"])}, "reversed")
    project.rescore()
    assert project.table("rows").loc[row["id"], "_label"] == 0
    first, second = labels.of({"id": row["id"]})
    assert (first.verdict, first.by, first.at, second.verdict) == ("bad", "Wang", at.tz_localize(UTC), "reversed")
    labels.erase(lambda table: np.array(table["id"]) == str(row["id"]))
    assert b"Wang" not in (project.store / "recorded" / "labels.sqlite").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"id": 1}, "fraud"), "not a verdict"),
        (({"di": 1}, "bad"), "needs the row's 'id'"),
        (({"id": 1}, "bad", "yesterday"), "not a time"),
        (({"id": 1}, "bad", datetime.now(UTC) + timedelta(days=2)), "still to come"),
    ],
)
def test_a_label_that_cannot_be_recorded_is_refused(tmp_path, arguments, message):
    labels = RecordedLabels(Project(tmp_path).workspace())
    with pytest.raises(UserError, match=message):
        labels.record(*arguments)
    assert labels.count() == 0


def _append_some(path):
    for number in range(20):
        Journal(path).append([{"number": number}])


def test_writers_that_append_at_once_lose_nothing(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(_append_some, [tmp_path / "journal"] * 3))
    assert sorted(each["number"] for each in Journal(tmp_path / "journal").read().values()) == sorted([*range(20)] * 3)


def test_a_table_that_has_no_report_yet_changes_nothing(tmp_path):
    rows = payments(200)
    project = Project(tmp_path, rows, label={"reports": CHARGEBACKS}).write(chargebacks(rows)[:0], "chargebacks.csv")
    assert project.run("sources", "rows").table("rows")["_label"].tolist() == rows["fraud"].tolist()


def test_reports_may_reach_years_further_back_than_the_rows(tmp_path):
    rows = payments()
    old = chargebacks(rows).assign(
        id=lambda each: each["id"] + 10**6, reported=lambda each: each["reported"] - 400 * DAY
    )
    snapshot = reported(tmp_path, rows, pd.concat([old, chargebacks(rows)])).run("sources").snapshot()
    assert snapshot.manifest.labels.fates["reports"] == {"used": len(old), "meets no row": len(old)}
