"""The page and the API, through HTTP."""

import io
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from risk_pipeline.cli import main
from risk_pipeline.dataset.snapshot import Workspace
from risk_pipeline.recipes.supply_chain.page.rendering import WORDS
from risk_pipeline.server.access import Access
from risk_pipeline.server.app import create_app
from risk_pipeline.workflow.load import load
from risk_pipeline_tests import trade
from risk_pipeline_tests.trade import MARKUP, asked, ranking, scores

SAME = ("score", "probability", "level", "listed", "high_risk", "decision")


def assert_as_the_batch(page, project, rows):
    stored = scores(project)
    for _, row in rows.iterrows():
        answer, batch = page.post("/api/assess", json=asked(row)).json(), stored.loc[row["Declaration ID"]]
        [chain] = answer["chains"]
        assert [chain[name] for name in SAME] == batch[[*SAME]].tolist()
        assert answer["model_version"] == batch["model_version"]
        assert {f"{part}_points": n for part, n in chain["points"].items()} == batch.filter(like="_points").to_dict()
        assert [reason["sentence"] for reason in chain["reasons"]] == batch.filter(like="reason_").dropna().tolist()


def lists(made, owners=5, declarants=5, overseas=4):
    rows = made["declarations"]
    counts = {"owners": ("Importer ID", owners), "declarants": ("Declarant ID", declarants)}
    counts["overseas"] = ("Seller ID", overseas)
    return asked(rows.iloc[-1]) | {k: rows[c].dropna().unique()[:n].tolist() for k, (c, n) in counts.items()}


def test_a_declarations_details_give_the_batchs_score(page, inspected, made):
    rows = made["declarations"]
    listed = rows[scores(inspected)["listed"].to_numpy()]
    odd = [rows.head(2), rows[rows["Seller ID"].isna()].tail(3), listed.tail(2)]
    assert_as_the_batch(page, inspected, pd.concat([rows.sample(20, random_state=0), *odd]))


def test_so_they_do_with_trees_links_short_windows_hours_and_a_zone(tmp_path, made):
    rows = made["declarations"].assign(Date=lambda r: r["Date"] + pd.to_timedelta(r.index % 24, "h"))
    history = {"windows": ["2d", "9d"], "label_windows": ["12d"], "links": [{"between": ["owner", "overseas"]}]}
    changes = {"history": history, "time": {"column": "Date", "zone": "Asia/Shanghai"}, "model": "trees"}
    changes["models"] = {"card": False, "trees": {"kind": "xgboost", "trees": 30, "patience": 0}}
    row = rows.iloc[-5]
    late = pd.DataFrame({"Firm ID": [row["Importer ID"]], "Date": [row["Date"] - pd.Timedelta(hours=6)]})
    penalties = pd.concat([made["penalties"], late])
    project = trade.trade(tmp_path, made | {"declarations": rows, "penalties": penalties}, **changes).run()
    page = trade.client(project)
    assert_as_the_batch(page, project, rows.sample(8, random_state=1))
    [owner] = [f for f in page.post("/api/assess", json=asked(row)).json()["firms"] if f["role"] == "owner"]
    assert {each["topic"]: each["value"] for each in owner["indicators"]}["since_penalty"] == 0.25
    opened = page.get("/declaration", params={"id": row["Declaration ID"]}).text
    assert f"<b>{scores(project)['score'][row['Declaration ID']]:.0f}</b>" in opened
    assert page.get("/").is_success and page.get("/firm", params={"role": "owner", "id": row["Importer ID"]}).is_success


def test_every_combination_is_ranked_and_scores_as_it_would_alone(page, made):
    question = lists(made)
    answer = page.post("/api/assess", json=question).json()
    chains, levels = answer["chains"], page.get("/api/about").json()["levels"]
    assert len({tuple(chain["firms"].values()) for chain in chains}) == 100
    order = [(levels.index(chain["level"]), chain["probability"]) for chain in chains]
    assert order == sorted(order, reverse=True)
    for chain in chains[::33]:
        firms = chain["firms"]
        alone = question | {"owners": firms["owner"], "declarants": firms["declarant"], "overseas": firms["overseas"]}
        assert page.post("/api/assess", json=alone).json()["chains"] == [chain]
    assert len(answer["firms"]) == 15
    for firm in answer["firms"]:
        assert firm["points"] == sum(each["points"] or 0 for each in firm["indicators"])
    for part, readings in answer["indicators"].items():
        assert chains[0]["points"][part] == sum(each["points"] or 0 for each in readings)


def test_what_is_unknown_or_not_given_is_said(page, made):
    owner = trade.largest_owner(made)
    question = {"owners": f"{MARKUP}\n{owner.lower()}，NEW1", "commodity": "0000.00"}
    answer = page.post("/api/assess", json=question).json()
    assert {firm["id"]: firm["known"] for firm in answer["firms"]} == {owner: True, "NEW1": False}
    [new] = [chain for chain in answer["chains"] if chain["firms"]["owner"] == "NEW1"]
    assert new["not_assessed"] == ["declarant", "operator", "overseas", "price", "route"]
    route = [each for each in answer["indicators"]["trade"] if each["column"].startswith("route_")]
    assert {(each["value"], each["points"]) for each in route} == {(None, 0)}  # left out is not the same as new
    text = page.get("/assess", params={"owner": "NEW1", "lang": "en"}).text
    assert "Owner NEW1 is unknown" in text and "price could not be assessed" in text
    assert page.post("/api/assess", json=lists(made)).json()["chains"][0]["not_assessed"] == []


def test_details_are_taken_as_the_declarations_spell_them(page, made):
    row = made["declarations"].query("`HS6 Code` < '1'").iloc[-1]
    exact = asked(row)
    loose = exact | {"commodity": int(row["HS6 Code"])}
    loose["details"] = exact["details"] | {"Country of Origin": row["Country of Origin"].lower()}
    answer = page.post("/api/assess", json=exact).json()
    assert page.post("/api/assess", json=loose).json() == answer and not answer["never_seen"]
    form = {"owner": row["Importer ID"], "d.Country of Origin": "Atlantis", "date": "2024年12月1日", "lang": "en"}
    text = page.get("/assess", params=form).text
    assert "Atlantis&#39; in Country of Origin" in text and "as of 2024-12-01" in text


def test_derived_goods_former_names_and_firms_that_are_only_listed(tmp_path, made):
    row, register = made["declarations"].iloc[-1], made["register"]
    former = register[register["Firm ID"] == row["Importer ID"]].head(1)
    former = former.assign(Name="海通（上海）有限公司", Changed=former["Changed"] - pd.Timedelta(days=1))
    stranger = made["dishonest"].head(1).assign(**{"Firm ID": "GHOST", "Listed": row["Date"], "Until": pd.NaT})
    more = {"register": pd.concat([former, register]), "dishonest": pd.concat([made["dishonest"], stranger])}
    project = trade.trade(tmp_path, made | more, derive={"heading": 'left("HS6 Code", 4)'}, categories=["HS6 Code"])
    project.set(entities={"commodity": ["heading"]}, ignore=["HS6 Code"]).run()
    page = trade.client(project)
    answer = page.post("/api/assess", json=asked(row)).json()
    assert (answer["commodity"], answer["not_given"]) == (row["HS6 Code"][:4], [])
    assert_as_the_batch(page, project, made["declarations"].tail(3))
    assert [each["firm"] for each in page.get("/api/firms?q=海通（上海）").json()["rows"]] == [row["Importer ID"]]
    [ghost] = page.post("/api/assess", json={"owners": "ghost"}).json()["firms"]
    assert (ghost["id"], ghost["known"], ghost["listed"]) == ("GHOST", False, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"owners": [f"X{n}" for n in range(51)]}, "1,020 chains, and the limit is 1,000"),
        ({"owners": "x " * 50_000}, "the limit is 1,000"),
        (dict.fromkeys(["owners", "declarants", "overseas", "operator"]), "at least one firm"),
        ({"date": "2001-01-01"}, "Give a date from 2023-01-02"),
        ({"date": "9999-01-01"}, "Give a date"),
        ({"date": "soon"}, "date"),
        ({"details": {"Item Price": "1,5"}}, "not a number"),
        ({"details": {"Item Price": "1e999"}}, "not a number"),
        ({"details": {"Item Prize": 1}}, "Did you mean 'Item Price'"),
        ({"date": None, "details": {"Date": "2024-12-01"}}, "a field of its own"),
        ({"details": {"Item Price": 0}}, "Item Price must be above 0"),
        ({"details": {"Net Mass": "-5"}}, "Net Mass must be above 0"),
        ({"commodity": "037023 549524"}, "one commodity code at a time. This field has 037023, 549524"),
        ({"commodity": "0370.23和5495.24"}, "one commodity code"),
        ({"owner": "A"}, "owner"),
    ],
)
def test_bad_questions_are_refused(page, made, change, message):
    response = page.post("/api/assess", json=lists(made) | change)
    assert response.status_code == 422 and message in response.json()["detail"]


def test_lists_are_searched_filtered_and_paged(page, inspected, made):
    rows, owner = ranking(inspected, "declarations"), trade.largest_owner(made)

    def ids(**query):
        return [row["Declaration ID"] for row in page.get("/api/declarations", params=query).json()["rows"]]

    def first(mask):
        return rows.loc[mask, "Declaration ID"].tolist()[:50]

    assert ids(page=3, size=7) == rows["Declaration ID"].tolist()[14:21]
    assert ids(level="high", days=7) == first((rows["level"] >= "high") & (rows["time"] >= "2024-12-25"))
    assert ids(listed=True) == first(rows["listed"])
    assert ids(q="SÖHNE") == ids(role="owner", firm=owner) == first(rows["owner"] == owner)
    assert ids(q=rows["commodity"][0], days=30) == first(
        (rows["commodity"] == rows["commodity"][0]) & (rows["time"] >= "2024-12-02")
    )
    assert ids(q=rows["Declaration ID"][5]) == [rows["Declaration ID"][5]]
    assert ids(q="no such firm") == ids(page=10**6) == []
    firms = page.get("/api/firms", params={"role": "operator"}).json()
    assert firms["total"] == made["declarations"]["Courier ID"].nunique()


def test_a_firms_record(page, made):
    owner = trade.largest_owner(made)
    own = made["declarations"].query("`Importer ID` == @owner")
    record = page.get("/api/firm", params={"role": "owner", "id": owner}).json()
    months = {each["month"]: each["declarations"] for each in record["months"] if each["declarations"]}
    assert months == own["Date"].dt.strftime("%Y-%m").value_counts().to_dict()
    partners = {each["firm"]: each["declarations"] for each in record["partners"]["declarant"]}
    assert partners == own["Declarant ID"].value_counts().to_dict()
    assert page.get("/firm", params={"role": "operator", "id": owner}).status_code == 404


def test_names_stay_text_in_pages_and_exports(page, made):
    owner = trade.largest_owner(made)
    queries = {"/firm": {"role": "owner", "id": owner}, "/assess": {"owner": f"{owner}\n</textarea><script>"}}
    queries |= {f"/{kind}": {"q": "<script>"} for kind in ("declarations", "chains", "firms")}
    for path, query in queries.items():
        text = page.get(path, params=query).text
        assert "&lt;script&gt;document.title" in text and "<script" not in text
    for path, query, column in (("/firms.csv", {"q": owner}, "name"), ("/assess.csv", {"owner": owner}, "owner_name")):
        assert pd.read_csv(io.BytesIO(page.get(path, params=query).content))[column].tolist() == ["'" + MARKUP]


def test_both_languages(inspected, made):
    page = trade.client(inspected)
    for english, chinese in WORDS.values():
        assert set(re.findall(r"{(\w+)", chinese)) <= set(re.findall(r"{(\w+)", english))
        assert not re.search(r"[a-z]{3}", re.sub(r"{.*?}|Excel", "", chinese))
    assert "今日重点关注" in page.get("/", headers={"Accept-Language": "zh-CN,en"}).text
    assert "货主的估计查获率为" in page.get("/declarations", params={"lang": "zh"}).text
    assert "请至少填写一家企业" in page.get("/assess", params={"owner": ""}).text  # the choice is remembered
    assert "/api/assess" in page.get("/openapi.json").json()["paths"]


def test_a_new_night_a_pin_and_an_erasure_reach_a_running_page(changeable, made, tmp_path, monkeypatch):
    page, owner = trade.client(changeable), trade.largest_owner(made)
    rows = made["declarations"].tail(60)
    new = rows.assign(Date=pd.Timestamp("2025-01-02"), **{"Declaration ID": rows["Declaration ID"] + 10**6})
    changeable.write(new, "declarations_new.csv").rescore()
    assert page.get("/api/about").json()["last_day"] == "2025-01-02"
    assert page.get("/api/declarations", params={"days": 1}).json()["total"] == 60

    changeable.set(points={"base": 100}).run()
    assert page.get("/api/about").json()["model_version"] == 2
    changeable.set(model_version=1).rescore()
    assert page.get("/api/firms").json()["rows"][0]["model_version"] == 1
    assert_as_the_batch(page, changeable, new.tail(2))

    (tmp_path / "people.csv").write_text(f"Importer ID\n{owner}\n")
    monkeypatch.chdir(changeable.folder)
    erased = CliRunner().invoke(main, ["erase", "pay", str(tmp_path / "people.csv")], catch_exceptions=False)
    assert erased.exit_code == 0, erased.output
    firms = page.post("/api/assess", json={"owners": owner, "declarants": owner}).json()["firms"]
    assert [(firm["known"], firm["name"]) for firm in firms] == [(False, None)] * 2
    assert owner not in set(ranking(changeable, "chains")["owner"])
    files = [path for path in (changeable.store / "officer").rglob("*") if path.is_file()]
    assert files and not [path for path in files if owner.encode() in path.read_bytes()]


def test_sparse_inputs_with_numbers_for_ids(tmp_path, made):
    """Two roles, one of them always empty; no amount; a register of today only; lists with no line yet."""
    number = {"Firm ID": lambda table: table["Firm ID"].str[2:].astype(int)}
    rows = made["declarations"].assign(
        **{"Courier ID": None, "Importer ID": lambda r: r["Importer ID"].str[2:].astype(int)}
    )
    register = made["register"][made["register"]["Firm ID"].str.startswith("OW")].drop_duplicates("Firm ID")
    empty = {name: made[name].head(0) for name in ("penalties", "dishonest")}
    project = trade.trade(tmp_path, made | empty | {"declarations": rows, "register": register.assign(**number)})
    del project.settings["supply_chain"]["firm_register"]["changed"]
    project.settings["supply_chain"]["firm_register"]["static"] = True
    project.settings["entities"] = {"owner": "Importer ID", "operator": "Courier ID", "commodity": "HS6 Code"}
    project.set(amount=None, derive=None, ignore=["Declarant ID", "Seller ID"], published=True).run()
    page, row = trade.client(project), rows.iloc[-1]
    question = asked(row) | {"declarants": None, "overseas": None}
    answer = page.post("/api/assess", json=question).json()
    assert answer["chains"][0]["score"] == scores(project)["score"][row["Declaration ID"]]
    assert answer["firms"][0]["name"] in set(register["Name"])
    assert "no declarant" in page.post("/api/assess", json=question | {"declarants": "A"}).json()["detail"]
    for path in ("/", "/chains", "/firms?role=operator", f"/firm?role=owner&id={row['Importer ID']}"):
        assert page.get(path).is_success


def test_a_rule_decides_on_the_page_as_in_the_night(changeable, made):
    rule = {"name": "heavy", "when": '"Net Mass" > 3000', "then": "decline"}
    rows = made["declarations"].tail(60)
    new = rows.assign(Date=pd.Timestamp("2025-01-01"), **{"Declaration ID": rows["Declaration ID"] + 10**6})
    changeable.write(new, "declarations_new.csv").set(decisions={"rules": [rule]}, reasons={"language": "zh"}).rescore()
    page, heavy = trade.client(changeable), new.nlargest(1, "Net Mass").iloc[0]
    [chain] = page.post("/api/assess", json=asked(heavy) | {"language": "zh"}).json()["chains"]
    stored = scores(changeable).loc[heavy["Declaration ID"]]
    assert (chain["decision"], chain["rule"]) == (stored["decision"], stored["rule"]) == ("decline", "heavy")
    held = set(new.loc[new["Net Mass"] > 3000, "Declaration ID"])
    assert len(held) > 2 and held <= {row["Declaration ID"] for row in page.get("/api/plan").json()["rows"]}
    assert chain["reasons"][0]["sentence"] == stored["reason_1"]
    text = page.get("/declaration", params={"id": heavy["Declaration ID"], "lang": "en"}).text
    assert "Hold, by the rule heavy" in text and stored["reason_1"] not in text


def test_the_page_opens_on_a_released_store_before_its_next_night(tmp_path):
    archive = Path(__file__).parents[2] / "pipeline" / "stores" / "format_1_supply_chain.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    workspace = Workspace.at(tmp_path, "supply_chain", load(tmp_path / "workflows" / "supply_chain.yaml"))
    page = TestClient(create_app(workspace, Access()), base_url="http://localhost")
    row = pd.read_parquet(workspace.store / "rankings" / "declarations.parquet").iloc[0]
    assert f"<b>{row['score']}</b>" in page.get("/declaration", params={"id": row["Declaration ID"]}).text
    assert page.get("/").is_success and page.get("/api/plan").json()["rows"] == []
