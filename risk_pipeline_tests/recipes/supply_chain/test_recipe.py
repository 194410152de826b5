"""Indicators, labels, parts and rankings, against references written in pandas."""

import json
import sqlite3

import numpy as np
import pandas as pd
import pytest

from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import auc
from risk_pipeline.pipeline.night import stale_months
from risk_pipeline.training.fitting import training
from risk_pipeline.training.split import split
from risk_pipeline.workflow.load import parse
from risk_pipeline_tests import trade
from risk_pipeline_tests.trade import COLUMNS, END, ranking, scores

PARTS = ["base_points", "firm_points", "commodity_points", "trade_points"]
ROLE_POINTS = [f"{role}_points" for role in COLUMNS]


def assert_adds_up(rows):
    assert (rows[PARTS].sum(axis=1) == rows["score"]).all()
    assert (rows[ROLE_POINTS].sum(axis=1) == rows["firm_points"]).all()
    odds = 2 ** ((rows["score"] - 650) / 20) / 20
    np.testing.assert_allclose(rows["probability"], odds / (1 + odds), rtol=1e-12)


def planted_auc(project, made, role):
    firms = ranking(project, "firms").merge(made["planted"], left_on=["role", "firm"], right_on=["role", "Firm ID"])
    firms = firms[firms["role"] == role]
    return auc(firms["risky"].to_numpy(int), firms["probability"].to_numpy())


def stood_listed(made, firms, when):
    listings = made["dishonest"].set_index("Firm ID").reindex(firms)
    return (listings["Listed"].to_numpy() <= when) & ~(listings["Until"].to_numpy() <= when)


@pytest.mark.parametrize("role", COLUMNS)
def test_a_firms_indicators_are_as_of_the_declarations_date(inspected, made, role):
    features = pd.read_parquet(inspected.store / "features").set_index("Declaration ID")
    rows = made["declarations"].merge(made["inspections"], how="left").dropna(subset=COLUMNS[role])
    for _, row in rows.sample(25, random_state=0).iterrows():
        firm, day = row[COLUMNS[role]], row["Date"]
        own = rows[rows[COLUMNS[role]] == firm]
        seen = own[(own["Date"] < day) | (own.index == row.name)]
        known = own.loc[own["Date"] + pd.Timedelta(days=3) <= day, "Outcome"]
        fines = made["penalties"].query("`Firm ID` == @firm and Date < @day")["Fine"]
        states = made["register"].query("`Firm ID` == @firm and Changed <= @day").sort_values("Changed")
        expected = {
            "count_365d": len(seen),
            "Item Price_sum_365d": seen["Item Price"].sum(),
            "Office ID_distinct_365d": seen["Office ID"].nunique(),
            "known_730d": known.count(),
            "bad_730d": (known == "seized").sum(),
            "penalties_rows": len(fines),
            "penalties_Fine_sum": fines.sum(),
            "names_Name_distinct": states.loc[states["Changed"] < day, "Name"].nunique(),
            "years_registered": (day - states["Registered"].iloc[0]).days / 365.25,
        }
        found = features.loc[row["Declaration ID"]]
        assert {name: found[f"{role}_{name}"] for name in expected} == pytest.approx(expected, rel=1e-6)
        assert found[f"{role}_register_Rating"] == states["Rating"].iloc[-1]


def test_a_file_of_new_rows_gets_the_stored_scores_and_flags(inspected, made):
    stored = scores(inspected).tail(150)
    again = inspected.score(made["declarations"].tail(150)).set_index("Declaration ID")
    again = again.drop(columns=["no_rows_in", "history_until", "stored_until"])
    assert stored["listed"].any()
    pd.testing.assert_frame_equal(again, stored[again.columns], check_categorical=False)


def test_only_inspected_declarations_are_learned_from(inspected, made):
    trained = scores(inspected).query("trained_on").index
    assert len(trained) > 2000 and trained.isin(made["inspections"]["Declaration ID"]).all()
    assert len(scores(inspected)) == len(made["declarations"])


def test_no_model_sees_a_firms_id_or_name_or_the_dishonest_list(inspected):
    origins = inspected.snapshot().layout.origins
    assert "owner_register_Rating" in origins
    assert not [c for c in origins if c in COLUMNS.values() or "listing" in c or c.endswith(("_Name", "Outcome"))]


def test_parts_add_up_and_each_holds_its_own_indicators(inspected):
    for rows in (scores(inspected), *(ranking(inspected, kind) for kind in ("declarations", "chains", "firms"))):
        assert_adds_up(rows)
    places = training(inspected.snapshot()).fitted("card").model.places
    assert places["commodity_log_unit_price_excess_365d"] == "trade"
    assert places["owner_bad_rate_730d"] == "owner"
    assert "commodity" in places.values()


def test_the_planted_firms_are_found(inspected, made):
    assert planted_auc(inspected, made, "owner") > 0.93
    assert planted_auc(inspected, made, "overseas") > 0.8


def test_a_listing_sets_the_level_from_its_date_and_leaves_the_probability(inspected, changeable, made):
    rows, found = made["declarations"], scores(inspected)
    listed = np.any([stood_listed(made, rows[column], rows["Date"].to_numpy()) for column in COLUMNS.values()], 0)
    assert listed.any() and (found["listed"] == listed).all()
    assert (found["level"] == found["band"].mask(listed, "very high")).all()

    owner, day = trade.largest_owner(made), pd.Timestamp("2024-11-15")
    changeable.write(pd.concat([made["dishonest"], pd.DataFrame([{"Firm ID": owner, "Listed": day}])]), "dishonest.csv")
    assert changeable.rescore() == ["2024-11", "2024-12"]
    after = scores(changeable)
    assert (after["listed"] == listed | ((rows["Importer ID"] == owner) & (rows["Date"] >= day)).to_numpy()).all()
    assert after["probability"].equals(found["probability"])


def test_undated_first_states_and_repeated_inspections_change_nothing(inspected, changeable, made):
    register, inspections = made["register"], made["inspections"]
    changeable.write(
        register.assign(Changed=register["Changed"].mask(lambda c: c == register["Registered"])), "register.csv"
    )
    twice = pd.concat([inspections.assign(Officer="a"), inspections.head(3).assign(Officer="b")])
    changeable.write(twice, "inspections.csv").rescore()
    assert scores(changeable)["score"].equals(scores(inspected)["score"])


def test_a_listing_stands_though_a_later_one_has_ended(inspected, changeable, made):
    rows, owner = made["declarations"], trade.largest_owner(made)
    dates = {"Listed": ["2024-10-01", "2024-10-01", "2024-10-10"], "Until": [None, "2024-12-01", "2024-10-20"]}
    listings = pd.DataFrame(dates).apply(pd.to_datetime).assign(**{"Firm ID": owner})  # the second line ends the first
    changeable.write(pd.concat([made["dishonest"], listings]), "dishonest.csv").rescore()
    stands = (rows["Importer ID"] == owner) & rows["Date"].between("2024-10-01", "2024-11-30")
    assert (scores(changeable)["listed"] == scores(inspected)["listed"] | stands.to_numpy()).all()
    answer = trade.client(changeable).post("/api/assess", json={"owners": owner, "date": "2024-11-30"}).json()
    assert answer["firms"][0]["listed"]


def test_a_firm_is_flagged_though_it_has_not_declared_since(changeable, made):
    idle = ranking(changeable, "firms").query("not listed").nsmallest(1, "last").iloc[0]
    assert idle["last"] < pd.Timestamp("2024-12-01")
    listing = pd.DataFrame([{"Firm ID": idle["firm"], "Listed": pd.Timestamp("2024-12-30")}])
    assert changeable.write(pd.concat([made["dishonest"], listing]), "dishonest.csv").rescore() == []
    now = ranking(changeable, "firms").set_index("firm").loc[idle["firm"]]
    assert (now["listed"], now["level"], now["score"]) == (True, "very high", idle["score"])


def test_chains_and_firms_are_the_stated_roll_up(inspected, made):
    rows = ranking(inspected, "declarations")
    points = [*ROLE_POINTS, "commodity_points", "trade_points"]
    by_owner = rows.groupby("owner")
    owners = ranking(inspected, "firms").query("role == 'owner'").set_index("firm").sort_index()
    assert (owners[points] == by_owner[points].sum().div(by_owner.size() + 2, axis=0).round()).all(axis=None)
    assert (owners["seizures"] == by_owner["seized"].sum()).all()
    assert (owners["listed"] == stood_listed(made, owners.index, END)).all()
    votes = pd.concat(rows[["owner"]].assign(reason=rows[f"code_{n}"], votes=4 - n) for n in (1, 2, 3))
    view = trade.app(inspected).state.latest()
    part = {view.wording("en").phrase(name).code: f"{at}_points" for name, at in view.bundle.model.places.items()}
    adds = [owners.at[owner, part[code]] > 0 for owner, code in votes.dropna()[["owner", "reason"]].to_numpy()]
    assert 0 < sum(adds) < len(adds)
    votes = votes.dropna()[adds].groupby(["owner", "reason"], observed=True)["votes"].sum()
    first = owners["code_1"].dropna()
    assert [votes[each] for each in first.items()] == votes.groupby("owner").max().tolist()
    said = pd.concat(
        rows[["owner", "time"]].assign(code=rows[f"code_{n}"], text=rows[f"reason_{n}"]) for n in (1, 2, 3)
    )
    latest = said[said["time"] == said.groupby(["owner", "code"], observed=True)["time"].transform("max")]
    assert set(owners["reason_1"].dropna().items()) <= set(zip(latest["owner"], latest["text"], strict=True))
    chains = ranking(inspected, "chains").fillna({"overseas": ""}).set_index([*COLUMNS]).sort_index()
    means = rows.fillna({"overseas": ""}).groupby([*COLUMNS])[points].mean().round()
    assert (chains[points] == means).all(axis=None)
    order = list(zip(rows["level"].cat.codes, rows["probability"], strict=True))
    assert order == sorted(order, reverse=True)


def test_the_window_and_the_roll_up_are_settings(changeable, made):
    changeable.set(supply_chain={"ranked": "20d", "roll_up": "riskiest"}).rescore()
    rows = ranking(changeable, "declarations")
    assert set(rows["Declaration ID"]) == set(made["declarations"].query("Date >= '2024-12-12'")["Declaration ID"])
    owners = ranking(changeable, "firms").query("role == 'owner'").set_index("firm")
    assert owners["score"].to_dict() == rows.groupby("owner")["score"].max().to_dict()


def test_the_users_weights_hold_and_the_probability_stays_calibrated(changeable, made):
    parts, roles = {"firm": 2, "commodity": 3, "trade": 5}, {"owner": 1, "overseas": 3, "declarant": 0, "operator": 0}
    changeable.set(supply_chain={"weights": {"parts": parts, "roles": roles}}).run("evaluation")
    changeable.set(model_version=2).rescore()
    rows = scores(changeable).query("trained_on")
    assert_adds_up(rows)
    for weights in (parts, roles):
        spread = rows[[f"{name}_points" for name in weights]].std().to_numpy()
        assert spread / spread.sum() == pytest.approx(np.divide([*weights.values()], sum(weights.values())), abs=0.03)
    seized = made["inspections"].set_index("Declaration ID")["Outcome"][rows.index] == "seized"
    assert rows["probability"].mean() == pytest.approx(seized.mean(), abs=0.015)


def test_a_list_of_firms_trains_on_one_row_a_firm(tmp_path, made):
    project = trade.trade(tmp_path, made, "supply_chain_firms").run()
    snapshot = project.snapshot()
    assert not [origin for origin in snapshot.layout.origins.values() if origin.kind == "label_history"]

    def firms(rows):
        keys = rows.read(snapshot, [], [*COLUMNS.values()])
        return [keys[COLUMNS[role]][at].as_py() for at, role in enumerate(rows.role)]

    train, test = firms(split(snapshot).train), firms(split(snapshot).test)
    listed = made["firm_list"].set_index("Firm ID")["Risk"]
    active = listed.index.intersection(made["declarations"][[*COLUMNS.values()]].stack())
    assert sorted(train + test) == sorted(active)
    assert (split(snapshot).test.y == (listed[test] == "high")).all()

    ranked = ranking(project, "firms").set_index("firm")
    tested = json.loads((project.store / "metrics.json").read_text())["auc"]
    assert auc(split(snapshot).test.y, ranked["probability"][test].to_numpy()) == pytest.approx(tested)
    unseen = made["planted"].set_index("Firm ID")["risky"][ranked.index.difference(train)]
    assert auc(unseen.to_numpy(int), ranked["probability"][unseen.index].to_numpy()) > 0.85
    for kind in ("declarations", "chains", "firms"):
        assert_adds_up(ranking(project, kind))
    row = made["declarations"].iloc[-1]
    answer = trade.client(project).post("/api/assess", json=trade.asked(row)).json()
    assert answer["chains"][0]["score"] == scores(project)["score"][row["Declaration ID"]]
    with project.running() as run:
        assert stale_months(run) == []

    equal = scores(project)
    roles = {"owner": 2, "overseas": 1, "declarant": 1, "operator": 0}
    project.set(supply_chain={"weights": {"roles": roles}}, validation={"schemes": ["folds"]}).run("evaluation")
    project.set(model_version=2).rescore()
    assert_adds_up(weighted := scores(project))
    assert all((weighted[f"{role}_points"] == n * equal[f"{role}_points"]).all() for role, n in roles.items())


def test_rankings_are_published_and_a_quiet_night_writes_nothing(changeable):
    changeable.set(publish=True).rescore()
    with sqlite3.connect(changeable.store / "results.sqlite") as database:
        for kind in ("declarations", "chains", "firms"):
            rows = ranking(changeable, kind)
            figures = database.execute(f"select count(*), sum(score) from pay_{kind}").fetchone()
            assert figures == (len(rows), rows["score"].sum())
    files = [*(changeable.store / "rankings").iterdir(), *(changeable.store / "officer").rglob("*")]
    before = [path.stat().st_mtime_ns for path in files]
    changeable.rescore(["2024-12"])
    assert [path.stat().st_mtime_ns for path in files] == before
    assert changeable.results["published"].summary.startswith("0 rows")


START = (
    "recipe: supply_chain\ntable: a.csv\nid: id\ntime: day\nmonths: 2024-01..\nlabel: {column: y, known_after: 1d}\n"
)
ENTITIES = "entities: {owner: o, operator: p, commodity: c}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "entities: {owner: o}", "name `commodity`"),
        (START + "entities: {owner: [o, p], commodity: c}", "name one column"),
        (START + ENTITIES + "supply_chain: {weights: {parts: {firm: 1}}}", "each of firm, commodity and trade"),
        (START + ENTITIES + "supply_chain: {weights: {roles: {owner: 1}}}", "each of owner, operator"),
        (START + ENTITIES + "supply_chain: {entities: {comodity: trade}}", "Did you mean 'commodity'"),
        (START + ENTITIES + "history: {whole_table: true}", "cannot see later"),
        (START + ENTITIES + "supply_chain: {firm_list: {table: b.csv, firm: f}}\nweight: w", "a row is a firm"),
        (START + ENTITIES + "supply_chain: {firm_register: {table: b.csv, firm: f}}", "write `static: true`"),
        (START.replace("supply_chain", "fraud") + "supply_chain: {ranked: 9d}", "supply_chain: unknown key"),
    ],
)
def test_mistakes_in_the_file_are_named(text, message):
    with pytest.raises(UserError, match=message):
        parse(text)
