"""Searched, filtered and role features on every route."""

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.core.keys import to_frame
from risk_pipeline.dataset.feature_months import FEATURES, features_of_new, features_of_stored
from risk_pipeline.dataset.join_counts import join_counts
from risk_pipeline.dataset.past import stored_rows
from risk_pipeline.errors import UserError
from risk_pipeline.training.feature_search import search
from risk_pipeline.training.split import split
from risk_pipeline_tests.projects import Project, payments

HISTORY = {
    "roles": [["card", "payee"]],
    "search": {"over": ["2d", "20d", "all"]},
    "aggregates": [{"by": "card", "of": "amount", "statistics": ["count", "trend"], "where": "channel = 'web'"}],
    "derive": {"web_share": "card_channel_web_amount_count_10d / card_count_10d + 0 * signal"},
}
SETTINGS = {"entities": {"payee": ["payee"]}, "ignore": ["card", "payee"], "history": HISTORY}


def transfers(rows=4000):
    """What makes a row bad is in no automatic feature: its `signal` is far above the card's own usual one."""
    table, random = payments(rows), np.random.default_rng(1)
    usual = random.normal(0, 5, 150)[table["card"].fillna(0).astype(int)]
    is_bad = table["signal"] + random.normal(0, 0.3, rows) > 1.4
    return table.assign(payee=random.integers(0, 150, rows), signal=table["signal"] + usual, fraud=is_bad * 1)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("search"), transfers(), **SETTINGS).run()


def test_the_planted_feature_is_kept_and_scores_but_is_not_stored(project):
    snapshot = project.snapshot()
    found = search(snapshot, split(snapshot).train)
    assert found.verdicts.nlargest(1, "gain")["column"].item() == "card_signal_excess_all"
    assert len(found.kept) < len(found.verdicts) / 5
    assert "card_signal_excess_all" not in project.table("features")
    assert pd.read_json(project.store / "metrics.json", typ="series")["auc"] > 0.85


def test_new_rows_score_as_they_did_at_night(project):
    rows = transfers().drop(columns="fraud").iloc[[2500, -2, -1]]
    np.testing.assert_array_equal(
        project.score(rows)["probability"], project.table("scores")["probability"][rows["id"]]
    )


def test_every_candidate_has_the_same_bits_alone_in_a_month_and_in_a_range(project):
    snapshot = project.snapshot()
    names = [*snapshot.layout.origins, *snapshot.layout.candidates.by_name]
    whole = to_frame(features_of_stored(snapshot, snapshot.months, names))
    assert whole.notna().any().all() and all(snapshot.layout.every_origin[name].words for name in names[-50:])
    month = to_frame(FEATURES.read(snapshot, snapshot.months[-1], names))
    pd.testing.assert_frame_equal(month, whole[-len(month) :].reset_index(drop=True), check_exact=True)
    rows = stored_rows(snapshot, snapshot.months, snapshot.layout.schema.names)
    for some in ([3000], [900, 3998, 3999]):
        alone = to_frame(features_of_new(snapshot, rows.take(some), names))
        pd.testing.assert_frame_equal(
            alone, whole.iloc[some].reset_index(drop=True), check_exact=True, check_dtype=False
        )


def test_a_formula_over_filtered_history_matches_a_loop(project):
    rows, found = transfers(), project.table("features")["web_share"]
    for row in rows.dropna().iloc[::200].itertuples():
        in_window = (rows["at"] < row.at) & (rows["at"] > row.at - pd.Timedelta(days=10))
        seen = rows[(rows["card"] == row.card) & (in_window | (rows["id"] == row.id))]
        assert found[row.id] == pytest.approx((seen["channel"] == "web").mean())


def test_the_choice_does_not_depend_on_test_rows(project, tmp_path):
    rows = transfers()
    rows.loc[rows["at"] >= "2024-04-01", ["fraud", "signal"]] = (
        rows[["fraud", "signal"]].sample(frac=1).to_numpy()[: (rows["at"] >= "2024-04-01").sum()]
    )
    other = Project(tmp_path, rows, **SETTINGS).run("rows")
    first, second = (search(s, split(s).train).verdicts for s in (project.snapshot(), other.snapshot()))
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ({"aggregates": [{"by": "card", "where": "fraud = 1"}]}, "'fraud' gives the label away"),
        ({"derive": {"x": "card_count_1d * fraud"}}, "'fraud' gives the label away"),
        ({"derive": {"x": "card_count_2d"}}, "no column 'card_count_2d'. Did you mean 'card_count_1d'"),
        ({"derive": {"x": "channel"}}, "must give a number"),
        ({"roles": [["card", "shop"]]}, "no entity 'shop'"),
    ],
)
def test_mistakes_in_history_are_named(tmp_path, history, message):
    with pytest.raises(UserError, match=message):
        Project(tmp_path, payments(300), history=history).run("rows", "features")


def test_nothing_is_searched_that_is_made_from_a_protected_column(tmp_path):
    project = Project(tmp_path, transfers(300), protected=["channel", "payee"], **SETTINGS).run("rows")
    origins = project.snapshot().layout.every_origin
    assert len(origins) > 50 and not any({"channel", "payee", "fraud"} & set(each.inputs) for each in origins.values())
    assert "web_share" not in origins


def test_a_label_from_a_join_hides_all_of_it_and_both_sides_are_counted(tmp_path):
    months = {"table": "data/raw/months.csv", "key": "id", "static": True, "aggregate": {"late": "max"}}
    project = Project(
        tmp_path, payments(300).drop(columns="fraud"), join=[months], derive={"fraud": "months_late_max > 0"}
    )
    project.write(pd.DataFrame({"id": [1000, 1000, 1001, 7], "late": [0, 1, 0, 1]}), "months.csv")
    snapshot = project.run("rows").snapshot()
    assert not [name for name in snapshot.layout.every_origin if name.startswith("months")]
    assert join_counts(snapshot).iloc[0].tolist() == ["months", 2, 298, 3, 1]


def test_with_time_a_join_says_when_it_was_known(tmp_path):
    with pytest.raises(UserError, match=r"as_of: COLUMN.*static: true"):
        Project(tmp_path, join=[{"table": "a.csv", "key": "card"}]).workspace()
    assert Project(tmp_path, join=[{"table": "a.csv", "key": "id"}]).workspace()


def test_a_version_runs_its_own_copy_of_a_python_column(tmp_path):
    code = tmp_path / "mine.py"
    project = Project(tmp_path, payments(2000), derive={"mine": {"python": "mine:f", "inputs": ["signal"]}})
    code.write_text("def f(rows):\n    return rows['signal'] * 2\n")
    before = project.set(ignore=["card", "signal"]).run().table("scores")["probability"]
    code.write_text("def f(rows):\n    return -rows['signal']\n")
    rows = payments(2000).tail(50)
    np.testing.assert_array_equal(project.score(rows)["probability"], before[rows["id"]])
    np.testing.assert_allclose(project.run("rows", "features").table("features")["mine"][rows["id"]], -rows["signal"])
