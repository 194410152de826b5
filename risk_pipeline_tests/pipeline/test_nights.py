import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from risk_pipeline.errors import CheckFailed, UserError
from risk_pipeline.store.folder import Store
from risk_pipeline_tests.projects import Project, payments


def new_day(at="2024-06-30 23:30", rows=100):
    return payments(rows, seed=5).assign(id=np.arange(rows) + 50_000, at=pd.Timestamp(at))


def test_nothing_changed_means_nothing_to_do(trained):
    assert trained.stale_months() == []
    trained.write(payments())  # saved again, with the same rows
    assert trained.stale_months() == []


def test_a_new_day_reads_and_rewrites_only_what_it_must(trained, monkeypatch):
    read, read_month = set(), Store.read_month

    def spy(store, table, month, *rest):
        read.add((table, month))
        return read_month(store, table, month, *rest)

    monkeypatch.setattr(Store, "read_month", spy)
    assert trained.write(new_day(), "payments_new.csv").rescore() == ["2024-06"]
    assert {month for table, month in read if table != "monitoring"} == {"2024-05", "2024-06"}
    assert len(list((trained.store / "models").iterdir())) == 1


@pytest.mark.parametrize(("at", "months"), [("2024-03-02", ["2024-03"]), ("2024-03-20", ["2024-03", "2024-04"])])
def test_late_rows_refresh_the_months_that_their_windows_reach(trained, at, months):
    assert trained.write(pd.concat([payments(), new_day(at, 5)])).rescore() == months


def test_a_late_label_refreshes_the_months_that_see_it(original, trained):
    rows = payments()
    late = rows.query("at > '2024-04-28' and card > 0").index[0]
    rows.loc[late, "fraud"] ^= 1
    assert trained.write(rows).rescore() == ["2024-04", "2024-05"]
    assert not trained.table("features").equals(original.table("features"))


def test_a_changed_joined_row_refreshes_its_month_alone(tmp_path):
    rows = payments()
    devices = rows[["id"]].assign(risk=rows["signal"] * 2)
    project = (
        Project(tmp_path, rows, join=[{"table": "data/raw/devices.csv", "key": "id"}])
        .write(devices, "devices.csv")
        .run()
    )
    devices.loc[rows["at"].dt.day_of_year == 40, "risk"] += 0.5
    assert project.write(devices, "devices.csv").rescore() == ["2024-02"]
    day = new_day()
    project.write(pd.concat([devices, day[["id"]].assign(risk=3.0)]), "devices.csv")
    ahead = project.score(day)["probability"].tolist()
    assert project.write(day, "payments_new.csv").rescore() == ["2024-06"]
    assert project.table("scores").loc[day["id"], "probability"].tolist() == ahead


BAD_NIGHTS = {
    r"payments.csv has lost the column 'signal'": lambda p: p.write(
        pd.concat([payments(), new_day()]).drop(columns="signal")
    ),
    r"would lose their bad labels": lambda p: p.write(pd.concat([payments(), new_day()]).assign(fraud=0)),
    r"100 new rows of payments have no time": lambda p: p.write(pd.concat([payments(), new_day().assign(at=pd.NaT)])),
    r"would lose their labels": lambda p: p.write(pd.concat([payments(), new_day()]).assign(fraud=None)),
    r"lost 1,000 rows of 2024-0\S+ .*such as id = 6\d\d\d in data/raw/payments.csv": lambda p: p.write(
        payments()[:5000]
    ),
    r"payments.csv has vanished": lambda p: (
        p.write(new_day(), "payments_new.csv"),
        p.raw("payments.csv").unlink(),
    ),
    r"payments_new.csv has lost the column 'signal'": lambda p: p.write(
        new_day().drop(columns="signal"), "payments_new.csv"
    ),
    r"column 'signal' is empty": lambda p: p.write(pd.concat([payments(), new_day().assign(signal=None)])),
    r"column 'amount' seems to have changed unit": lambda p: p.write(
        new_day().eval("amount = amount * 100"), "payments_new.csv"
    ),
    r"column 'amount' seems to have changed sign": lambda p: p.write(
        new_day().eval("amount = -amount"), "payments_new.csv"
    ),
    r"column 'amount' is nearly always '0": lambda p: p.write(new_day().assign(amount=0), "payments_new.csv"),
    r"column 'card' is nearly always '99'": lambda p: p.write(new_day().assign(card=99), "payments_new.csv"),
    r"column 'signal' is nearly empty": lambda p: p.write(
        new_day().assign(signal=lambda rows: rows["signal"][:3]), "payments_new.csv"
    ),
    r"column 'amount' seems to have changed places with 'signal'": lambda p: p.write(
        new_day().rename(columns={"amount": "signal", "signal": "amount"}), "payments_new.csv"
    ),
    r"50 new rows in \S+again.csv repeat earlier ones under other ids": lambda p: p.write(
        pd.concat([payments()[-50:].eval("id = id + 70000"), new_day()]), "payments_again.csv"
    ),
    r"column 'fraud' calls \d+% of them bad": lambda p: p.write(
        new_day().eval("fraud = 1 - fraud"), "payments_new.csv"
    ),
}


@pytest.mark.parametrize("message", BAD_NIGHTS)
def test_a_bad_night_leaves_the_results_until_it_is_accepted(original, trained, message):
    BAD_NIGHTS[message](trained)
    for _ in range(2):
        with pytest.raises(CheckFailed, match=rf"(?s){message}.*--accept"):
            trained.rescore()
    assert_frame_equal(trained.table("scores"), original.table("scores"))
    trained.run("sources", "rows", accept=True)
    assert len(trained.table("rows")) == sum(pd.read_csv(path)["at"].count() for path in trained.raw("").iterdir())


def test_another_letter_case_and_late_rows_that_are_all_alike_are_no_fault(trained):
    refunds = payments()[100:150].assign(id=lambda rows: rows["id"] + 90_000, amount=-20.0)
    shouted = new_day().assign(channel=lambda rows: rows["channel"].str.upper())
    assert "2024-01" in trained.write(pd.concat([refunds, shouted]), "payments_new.csv").rescore()


def test_a_rate_that_moves_by_the_day_is_no_fault_and_a_lost_namibia_is(tmp_path):
    def with_columns(rows):
        return rows.assign(rate=1 + rows["at"].dt.day_of_year / 1000, country=np.resize(["NA", "DE", "FR"], len(rows)))

    project = Project(tmp_path, with_columns(payments().query("at < '2024-06-30'"))).run()
    project.write(with_columns(new_day()).replace({"country": {"NA": None}}), "payments_new.csv")
    with pytest.raises(CheckFailed, match="'country' has empty cells for the first time, and no 'NA'"):
        project.rescore()
    assert project.write(with_columns(new_day()), "payments_new.csv").rescore() == ["2024-06"]


def test_a_renamed_file_and_rows_without_labels_are_no_fault(trained):
    trained.raw("payments.csv").rename(trained.raw("payments_old.csv"))
    assert trained.write(new_day().drop(columns="fraud"), "payments_new.csv").rescore() == ["2024-06"]


def test_a_stray_word_in_a_new_file_does_not_turn_a_column_into_text(trained):
    with pytest.raises(UserError, match=r"payments_new.csv.*'signal'"):
        trained.write(new_day(rows=1).assign(signal="oops"), "payments_new.csv").rescore()


def test_an_added_column_is_stored_and_changes_no_score(original, trained):
    trained.set(derive={"double": "amount * 2"}).rescore()
    assert "double" in trained.table("features")
    assert_frame_equal(trained.table("scores"), original.table("scores"))


def test_a_night_that_died_before_publishing_is_taken_up_again(trained):
    def published():
        return pd.read_sql("select * from pay_scores", f"sqlite:///{trained.store / 'results.sqlite'}")

    trained.set(publish=True).rescore()
    trained.write(new_day(), "payments_new.csv").run("sources", "rows", "features", "scores", "monitoring")
    assert len(published()) == 6000
    trained.rescore()
    assert published().set_index("id")["probability"].sort_index().equals(trained.table("scores")["probability"])
    assert trained.results["published"].blocks[0].frame["rows written"][0] < 1200
    assert trained.stale_months() == []


def test_drift_is_named_in_its_month_and_stands(original, trained):
    assert not original.results["monitoring"].problems
    rows = payments()
    rows.loc[rows["at"] >= "2024-06-01", "signal"] += 1.5
    shutil.rmtree(trained.store / "scores")
    trained.write(rows).rescore()
    assert "2024-06: Column 'signal'" in trained.results["monitoring"].problems["no_drift"]
    trained.rescore(["2024-06"])
    assert "2024-06: Column 'signal'" in trained.results["monitoring"].problems["no_drift"]


def test_late_labels_on_unusual_rows_are_no_fault(tmp_path):
    probes = new_day(rows=50).assign(amount=0.01, signal=None, fraud=0)
    project = Project(tmp_path, pd.concat([payments(), probes])).run("sources")
    project.write(pd.concat([payments(), probes.assign(fraud=1)])).run("sources", "rows")
    assert project.table("rows").loc[probes["id"], "_label"].all()


def test_a_main_column_cannot_take_a_joined_ones_place_and_score_checks_the_joined_table(tmp_path):
    rows = payments()
    devices = rows[["id"]].assign(risk=rows["signal"] * 2)
    project = Project(tmp_path, rows, join=[{"table": "data/raw/devices.csv", "key": "id"}])
    project.write(devices, "devices.csv").run()
    for broken, lost in ((devices[:10], "5,990 rows"), (devices.rename(columns={"risk": "x"}), "the column 'risk'")):
        with pytest.raises(UserError, match=f"devices has lost {lost}"):
            project.write(broken, "devices.csv").score(rows.tail(1))
    with pytest.raises(CheckFailed, match="'risk' came from a joined table"):
        project.write(devices, "devices.csv").write(rows.assign(risk=1.0)).rescore()


def test_scoring_writes_nothing_even_when_the_store_is_stale(original, trained):
    before = {path: path.stat().st_mtime_ns for path in trained.store.rglob("*")}
    scores = trained.set(exclude="amount > 500").score(payments().tail(1))
    assert scores["probability"][0] == original.table("scores")["probability"].iloc[-1]
    assert before == {path: path.stat().st_mtime_ns for path in trained.store.rglob("*")}
