"""What an officer does on the page, through HTTP: pasting, searching, reading reasons and exporting."""

import html
import io
import re
import shutil
import subprocess

import openpyxl
import pandas as pd
import pytest

from risk_pipeline.recipes.supply_chain.indicators import SENTENCES, TOPICS
from risk_pipeline.scoring.reason_wording import language_file
from risk_pipeline_tests import trade
from risk_pipeline_tests.trade import MARKUP, asked, ranking, scores

LONG_ID = 240_000_000_000_000_000  # a spreadsheet keeps 15 digits of a number


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


@pytest.fixture(scope="module")
def owners(made):
    """Five owners that declare."""
    return made["declarations"]["Importer ID"].value_counts().index[1:6].tolist()


@pytest.fixture(scope="module")
def project(tmp_path_factory, made, owners):
    """With 18-digit ids, two namesakes, a firm that was renamed, and a listed firm that never declared."""
    register = made["register"].copy()
    names = ["Twin Trading", "Twin Trading", "Holmarvik Wholesale", "海通恒贸易有限公司", "瑞丰华贸易有限公司"]
    register["Name"] = register["Firm ID"].map(dict(zip(owners, names, strict=True))).fillna(register["Name"])
    first = register[register["Firm ID"] == owners[2]].head(1)
    former = first.assign(Name="Old Harbour Supply", Changed=first["Changed"] - pd.Timedelta(days=1))
    ghost = first.assign(Name="Ghost Imports", **{"Firm ID": "GH00001"})
    listing = pd.DataFrame({"Firm ID": ["GH00001"], "Listed": [pd.Timestamp("2024-10-01")]})
    long = {"Declaration ID": lambda table: table["Declaration ID"] + LONG_ID}
    tables = made | {name: made[name].assign(**long) for name in ("declarations", "inspections")}
    tables |= {"register": pd.concat([former, register, ghost]), "dishonest": pd.concat([made["dishonest"], listing])}
    return trade.trade(tmp_path_factory.mktemp("jobs"), tables, reasons={"names": {"Net Mass": {"zh": "千克数"}}}).run()


@pytest.fixture
def page(project):
    return trade.client(project)


def test_pasted_text_gives_the_firms_that_it_names_and_no_others(page, owners):
    twin, other_twin, holmarvik, haitong, ruifeng = owners
    pasted = {
        f"Firm ID\tName\r\n{twin}\tTwin Trading\r\n{holmarvik}\tHolmarvik Wholesale\r\nOW99999\tTwin Trading\r\n": (
            [twin, holmarvik, "OW99999"],
            ["Firm ID", "Name", "Twin Trading"],
        ),
        f"{other_twin}\t12,500.00\n{haitong}\t870": ([other_twin, haitong], ["12,500.00", "870"]),
        f"Please look at {twin} and Holmarvik Wholesale Ltd today": ([twin, holmarvik], ["Please look at", "today"]),
        "海通恒贸易有限公司和瑞丰华贸易有限公司": ([haitong, ruifeng], []),
        "old harbour supply": ([holmarvik], []),
    }
    for text, (firms, skipped) in pasted.items():
        answer = page.post("/api/assess", json={"owners": text}).json()
        assert sorted(chain["firms"]["owner"] for chain in answer["chains"]) == sorted(firms)
        assert answer["skipped"].get("owner", []) == skipped
    assert "Holmarvik Wholesale Formerly Old Harbour Supply" in text_of(page.get("/assess?owner=Old+Harbour+Supply"))
    assert "Formerly" not in text_of(page.get("/assess?owner=HOLMARVIK+wholesale+Ltd"))
    refused = page.post("/api/assess", json={"owners": [holmarvik, "Twin Trading"]})
    assert refused.status_code == 422 and ", ".join(sorted(owners[:2])) in refused.json()["detail"]
    [new] = page.post("/api/assess", json={"owners": ["Nobody Trading Ltd"]}).json()["firms"]
    assert (new["id"], new["known"]) == ("Nobody Trading Ltd", False)


def test_swapped_roles_are_said(page, made):
    row = made["declarations"].iloc[-1]
    text = text_of(page.get("/assess", params={"owner": row["Declarant ID"], "declarant": row["Importer ID"]}))
    assert "given as owner, but has declared only as declarant" in text
    assert "swapped" not in text_of(page.get("/assess", params={"owner": row["Importer ID"]}))


def test_search_finds_what_an_assessment_finds(page, made, owners):
    def firms(q):
        return [(row["firm"], row["former_name"]) for row in page.get("/api/firms", params={"q": q}).json()["rows"]]

    assert firms("Holmarvik Wholesale Ltd") == [(owners[2], None)]
    assert firms("old harbour") == [(owners[2], "Old Harbour Supply")]
    assert firms("ghost imports") == firms("gh00001") == [("GH00001", None)]
    assert "GH00001" in {row["firm"] for row in page.get("/api/firms?listed=1").json()["rows"]}
    assert page.get("/api/firms").json()["total"] == made["declarations"][[*trade.COLUMNS.values()]].stack().nunique()
    assert "Ghost Imports No declarations in the ranked period" in text_of(page.get("/declarations?q=Ghost+Ltd"))
    assert "The firm is on the dishonest list" in text_of(page.get("/firm?role=owner&id=GH00001"))
    codes = made["declarations"]["HS6 Code"]
    assert page.get("/api/declarations", params={"q": codes.min()[1:]}).json()["total"] == (codes == codes.min()).sum()


def test_what_is_not_assessed_gives_no_points_and_no_reasons(page, project, made):
    for firm in ranking(project, "firms").query("high_risk").groupby("role", observed=True).head(2).itertuples():
        field = firm.role + "s" * (firm.role in ("owner", "declarant"))
        [chain] = page.post("/api/assess", json={field: firm.firm}).json()["chains"]
        assert {part for part, points in chain["points"].items() if points} <= {"base", "firm", firm.role}
        assert chain["score"] == chain["points"]["base"] + chain["points"][firm.role]
        assert all(reason["column"].startswith(firm.role) for reason in chain["reasons"])
    row = made["declarations"].iloc[-1]
    [whole], [partial] = (
        page.post("/api/assess", json=question).json()["chains"]
        for question in (asked(row), {key: value for key, value in asked(row).items() if key != "operator"})
    )
    assert partial["not_assessed"] == ["operator"] and partial["points"]["operator"] == 0
    assert all(partial["points"][part] == whole["points"][part] for part in ("owner", "commodity", "trade"))


def test_reasons_are_sentences_with_the_value_and_what_is_usual(page, project):
    stored, features = scores(project), pd.read_parquet(project.store / "features").set_index("Declaration ID")
    cheap = stored[stored["code_1"] == "Trade: price against the commodity's norm"].index[-1]
    times = float(f"{2.718281828 ** features['commodity_log_unit_price_excess_365d'][cheap]:.3g}")
    assert stored["reason_1"][cheap] == f"The price is {times:g} times the norm for these goods"
    assert f"价格是该商品常规水平的 {times:g} 倍" in text_of(page.get(f"/declaration?id={cheap}&lang=zh"))
    seized = stored[stored["code_1"] == "Owner: estimated seizure rate"].index[-1]
    said = r"The owner's estimated seizure rate is (\d+)%; usually [\d.]+%"
    rate = float(re.fullmatch(said, stored["reason_1"][seized])[1])
    assert rate == pytest.approx(100 * features["owner_bad_rate_730d"][seized], abs=0.6)


def test_chinese_leaves_no_english(page, made):
    row = made["declarations"].iloc[-1]
    for kind in ("declarations", "chains", "firms"):
        sheet = pd.read_excel(io.BytesIO(page.get(f"/{kind}.xlsx?lang=zh").content))
        assert sheet.filter(like="原因").stack().dropna().str.contains(r"[\u4e00-\u9fff]").all()
    form = text_of(page.get("/assess?lang=zh"))
    assert all(name in form for name in ("千克数", "申报货值", "原产地")) and "Net Mass" not in form
    assert "千克数必须大于 0" in text_of(page.get("/assess", params={"owner": row["Importer ID"], "d.Net Mass": 0}))
    assert "只能取以下值" in text_of(page.get("/firms?level=worst"))
    assert "页面不存在" in text_of(page.get("/declaration?id=1"))


def test_every_sentence_has_its_chinese():
    english, chinese = language_file("en"), language_file("zh")
    pairs = [
        (text, chinese["phrases"][name]["says"]) for name, each in english["phrases"].items() for text in [each["says"]]
    ]
    pairs += [words for topic in TOPICS.values() for key, words in topic.items() if key != "unit"]
    pairs += [*SENTENCES["subjects"].values(), SENTENCES["among"], SENTENCES["missing"]]
    for text, translation in pairs:
        assert re.search(r"[\u4e00-\u9fff：]", translation) and ("{value}" in text) == ("{value}" in translation)


def test_a_listing_and_the_percentage_are_explained(page, project):
    row = ranking(project, "declarations").query("owner_listed").iloc[-1]
    text = text_of(page.get("/declarations", params={"q": row["Declaration ID"]}))
    assert "The owner is on the dishonest list, which gives the highest level whatever the score" in text
    assert "% chance of seizure" in text


def test_all_of_a_firms_partners_can_be_reached(page, made):
    rows = made["declarations"]
    operator = rows["Courier ID"].mode()[0]
    owners, own = set(rows.loc[rows["Courier ID"] == operator, "Importer ID"]), {"role": "operator", "id": operator}
    assert f"5 of {len(owners)}" in text_of(page.get("/firm", params=own))
    pages = (page.get("/partners", params=own | {"other": "owner", "page": n}) for n in range(1, len(owners) // 25 + 2))
    assert {id for each in pages for id in re.findall(r"role=owner&amp;id=(\w+)", each.text)} == owners


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_a_workbook_survives_libreoffice(page, project, made, tmp_path):
    rows = ranking(project, "declarations").query("time >= '2024-12-02'")
    (tmp_path / "list.xlsx").write_bytes(page.get("/declarations.xlsx?days=30&lang=zh").content)
    question = {"owner": trade.largest_owner(made), "commodity": rows["commodity"].min(), "lang": "en"}
    (tmp_path / "chains.xlsx").write_bytes(page.get("/assess.xlsx", params=question).content)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [
        "soffice",
        profile,
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        "saved",
        "list.xlsx",
        "chains.xlsx",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)

    def columns(name):
        return {
            each[0]: list(each[1:])
            for each in zip(*openpyxl.load_workbook(tmp_path / "saved" / name).active.values, strict=True)
        }

    saved = columns("list.xlsx")
    assert saved["报关单号"] == [str(id) for id in rows["Declaration ID"]] and len(saved["报关单号"][0]) == 18
    assert saved["商品编码"] == rows["commodity"].tolist() and rows["commodity"].min().startswith("0")
    assert saved["分数"] == rows["score"].tolist() and saved["申报日期"] == rows["time"].tolist()
    assert saved["风险等级"][0] == "极高" and MARKUP in saved["货主名称"]
    saved = columns("chains.xlsx")
    assert (saved["Owner: name"], saved["Commodity code"]) == ([MARKUP], [rows["commodity"].min()])
