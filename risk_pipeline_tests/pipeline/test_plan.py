"""The past does not move by surprise."""

import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from risk_pipeline.dataset.newest import newest_of
from risk_pipeline.errors import CheckFailed, UserError
from risk_pipeline.pipeline.rehearsal import rehearse
from risk_pipeline_tests.projects import Project, payments

CUSTOMERS = pd.DataFrame({"card": range(150), "updated": "2023-12-01", "tier": [5 * (n % 15 == 0) for n in range(150)]})


def new_rows(at, rows=100, first=50_000):
    return payments(rows, seed=5).assign(id=np.arange(rows) + first, at=pd.Timestamp(at))


def files(project):
    return {path: path.read_bytes() for path in project.store.rglob("*") if path.is_file()}


def by_month(project, rows):
    for month, part in rows.groupby(rows["at"].dt.strftime("%Y-%m")):
        project.write(part, f"payments_{month}.csv")
    return project


def stops(project, message, **options):
    results = {path: data for path, data in files(project).items() if path.parent.name != "sources"}
    with pytest.raises(CheckFailed, match=message):
        project.rescore(**options)
    assert results == {path: data for path, data in files(project).items() if path.parent.name != "sources"}


def test_the_plan_counts_what_the_night_then_does_and_changes_nothing(original, trained):
    rows = payments()
    rows.loc[[100, 4000], "signal"] += 3
    rows.loc[rows.query("card == 15 and fraud == 0 and at > '2024-05-01'").index[:3], "fraud"] = 1
    trained.write(pd.concat([rows, new_rows("2024-06-30 23:30")]))
    before = files(trained)
    found = rehearse(trained.workspace())
    assert files(trained) == before and not found.stops
    trained.rescore()
    old, new = original.table("scores"), trained.table("scores")
    counts = found.table.groupby("cause").sum(numeric_only=True)
    assert counts["new rows"].sum() == 100 and counts.loc["corrected rows", "scores that change"] == 2
    assert counts["scores that change"].sum() == (old["probability"] != new["probability"][old.index]).sum() > 2
    assert counts["decisions that change"].sum() == (old["flagged"] != new["flagged"][old.index]).sum()


def test_the_plan_names_a_new_version_as_the_cause(trained):
    trained.set(seed=1).run("sources", "evaluation")
    assert set(rehearse(trained.set(model_version=2).workspace()).table["cause"]) == {"version 2 takes over"}


def test_an_overwritten_snapshot_stops_the_night_and_a_corrected_line_does_not(tmp_path):
    join = [{"table": "data/raw/customers.csv", "key": "card", "as_of": "updated"}]
    project = Project(tmp_path, payments(), join=join).write(CUSTOMERS, "customers.csv").run()
    stops(
        project.write(CUSTOMERS.assign(updated="2024-06-28"), "customers.csv"), "the joined column '\\w+' would change"
    )
    assert project.write(CUSTOMERS.drop(7).replace({"tier": {0: 0}}), "customers.csv").rescore()


def test_an_edit_does_not_hide_a_lost_file(tmp_path):
    project = by_month(Project(tmp_path), payments()).run()
    project.raw("payments_2024-03.csv").unlink()
    for edit in ({"table": {"path": "data/raw/payments*", "missing": ["", "unknown"]}}, {"categories": ["card"]}):
        stops(project.set(**edit), r"lost 1,0\d\d rows of 2024-03.*payments_2024-03.csv has vanished")


def test_ignoring_a_column_does_not_hide_its_new_unit_from_the_version_that_reads_it(trained):
    trained.write(new_rows("2024-06-30 23:30").eval("signal = signal * 100"), "payments_new.csv")
    stops(trained.set(ignore=[*trained.settings["ignore"], "signal"]), "'signal' seems to have changed unit")


def test_a_won_chargeback_is_a_correction_and_losing_them_all_is_not(tmp_path):
    rows = payments()
    reports = rows.query("fraud == 1")[["id"]].assign(reported=rows["at"] + pd.Timedelta("2D"))
    label = {"column": None, "reports": {"table": "data/raw/reports.csv", "time": "reported", "absent": "good"}}
    project = Project(tmp_path, rows.drop(columns="fraud"), label=None).set(label=label | {"known_after": "7d"})
    project.write(reports, "reports.csv").run()
    assert project.write(reports[1:], "reports.csv").rescore()
    stops(project.write(reports[:20], "reports.csv"), "would lose their bad labels")


def test_accepting_one_change_accepts_no_other(trained):
    trained.write(payments()[:-50])
    stops(trained, "lost 50 rows", accept=True)  # nobody has seen it yet
    trained.write(new_rows("2024-06-30 23:30").eval("amount = amount * 100"), "payments_new.csv")
    with pytest.raises(CheckFailed, match="changed unit") as stopped:
        trained.rescore(accept=True)
    assert "lost" not in str(stopped.value)
    trained.rescore(accept=True)
    assert len(trained.table("scores")) == 6050


@pytest.mark.parametrize("at", ["1970-01-20 10:00", "2024-07-02 09:00"])
def test_a_delivery_outside_the_months_fails_a_night_and_is_counted_by_a_first_run(trained, tmp_path, at):
    stops(
        trained.write(new_rows(at), "payments_new.csv"),
        "100 new rows in .*payments_new.csv are dated (before 2024-01|after 2024-06)",
    )
    first = Project(tmp_path / "first", pd.concat([payments(), new_rows(at)])).run(
        "sources", "rows", "features", "split"
    )
    assert any("100 outside `months`" in getattr(block, "text", "") for block in first.results["split"].blocks)


def test_no_stray_row_moves_the_clock(tmp_path):
    now = pd.Timestamp.now("UTC").tz_localize(None)
    rows = payments()
    rows["at"] += (now - pd.Timedelta("20D") - rows["at"].max()).floor("D")
    strays = pd.concat([new_rows(now - pd.Timedelta("1D"), 1), new_rows(now + pd.Timedelta("365D"), 40, 60_000)])
    project = Project(tmp_path, pd.concat([rows, strays]), months=f"{rows['at'].min():%Y-%m}..", split=None)
    assert project.run("sources").snapshot().as_of == rows["at"].max()


def test_a_weekend_is_no_stray():
    days = pd.bdate_range("2024-01-01", "2024-03-04").to_numpy("datetime64[us]")
    assert newest_of(days) == days[-1] and newest_of(np.repeat(days, 3)[:-2]) == days[-1]


def test_a_dead_feed_fails_the_freshness_check_of_a_night_only(tmp_path):
    rows = payments()
    rows["at"] += (pd.Timestamp.now("UTC").tz_localize(None) - pd.Timedelta("5D") - rows["at"].max()).floor("D")
    project = Project(tmp_path, rows, months=f"{rows['at'].min():%Y-%m}..", split=None).run()
    assert not project.results["sources"].problems
    project.rescore()
    assert re.search(r"[56]\.\d days ago, and 2 are allowed", project.results["sources"].problems["inputs_are_fresh"])
    project.set(freshness="7d").rescore()
    assert not project.results["sources"].problems and project.stale_months() == []


def test_retention_moves_no_remaining_score_and_lets_old_files_go(original, tmp_path):
    rows = payments()
    project = by_month(Project(tmp_path, publish=True), rows[rows["at"] < "2024-06-01"]).run()
    project.set(retention="60d").rescore()
    for month in ("01", "02", "03"):
        project.raw(f"payments_2024-{month}.csv").unlink()
    by_month(project, rows[rows["at"] >= "2024-06-01"]).rescore()
    project.raw("payments_2024-04.csv").unlink()
    project.rescore(project.workspace().months, only_stale=False)
    kept = rows.loc[rows["at"] >= "2024-05-01", "id"]
    assert_frame_equal(project.table("scores")[["probability"]], original.table("scores").loc[kept, ["probability"]])
    published = pd.read_sql("select id from pay_scores", f"sqlite:///{project.store / 'results.sqlite'}")
    assert set(project.table("log").index) == set(project.table("features").index) == set(published["id"]) == set(kept)
    copies = pd.concat(map(pd.read_feather, (project.store / "sources").glob("*.arrow")))
    assert copies["at"].min() >= pd.Timestamp("2024-04-01") and project.stale_months() == []


def test_retention_is_refused_where_a_feature_reads_the_whole_past(tmp_path):
    project = Project(tmp_path, payments(), retention="60d", history={"aggregates": [{"by": "card", "over": "all"}]})
    with pytest.raises(UserError, match="whole past"):
        project.run("sources")


def test_narrowing_the_months_deletes_and_moves_nothing(original, trained):
    trained.set(months="2024-03..2024-06").rescore()
    assert_frame_equal(trained.table("scores"), original.table("scores"))


def test_other_code_makes_months_and_fit_steps_again(trained, monkeypatch):
    for module in ("dataset.row_months", "pipeline.reading", "scoring.score_months"):
        monkeypatch.setattr(f"risk_pipeline.{module}.code_digest", lambda: "newer")
    fitted = set((trained.store / "fit").iterdir())
    assert len(trained.rescore()) == 6 and len(trained.table("log")) == 6000
    assert fitted.isdisjoint((trained.run().store / "fit").iterdir())
    assert [path.name for path in (trained.store / "models").iterdir()] == ["1"]


def test_a_copy_of_a_file_stops_a_night_where_rows_have_no_id(tmp_path):
    rows = payments().drop(columns="id")
    project = by_month(Project(tmp_path, id=None), rows).run()
    june = rows[rows["at"] >= "2024-06-01"]
    stops(project.write(june, "payments_2024-06_copy.csv"), f"{len(june):,} new rows in .*copy.csv repeat earlier ones")


def test_late_rows_of_a_coarse_table_are_no_repeats(tmp_path):
    rows = payments().assign(at=lambda rows: rows["at"].dt.floor("D"), signal=lambda rows: rows["signal"] > 1)
    rows = rows.drop(columns=["card", "amount"])
    unused = dict.fromkeys(["amount", "derive", "ignore", "entities", "history"])
    late = rows[-500::5]
    project = Project(tmp_path, rows.drop(late.index), **unused).run()
    assert project.write(late, "payments_late.csv").rescore() == ["2024-06"]


def test_a_further_file_that_replaces_rows_is_compared_with_them(tmp_path):
    rows = payments().assign(edited=1)
    project = Project(tmp_path, rows, keep_latest="edited").run()
    edited = rows[-400:].eval("signal = signal + 0.001").assign(edited=2)
    stops(project.write(edited, "payments_edited.csv"), "'signal' would change in 400 rows")


def test_the_last_files_being_of_another_country_is_no_change_of_unit(tmp_path):
    home = pd.concat([payments(), new_rows("2024-06-20", 5000, 10_000)])
    abroad = new_rows("2024-06-21", 5000, 20_000).eval("amount = amount * 100")
    project = Project(tmp_path, home).write(abroad, "payments_abroad.csv").run()
    assert project.write(new_rows("2024-06-30 23:30"), "payments_new.csv").rescore() == ["2024-06"]
